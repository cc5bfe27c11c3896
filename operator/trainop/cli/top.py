"""`top`: show who holds accelerators and who wastes them, by namespace and by job."""

import argparse
import json
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from trainop.cli import parsing
from trainop.cli.session import connect, covers_all_namespaces, execute
from trainop.views.job_table import JobTable
from trainop.views.usage import (
    JobUsage,
    NamespaceUsage,
    Usage,
    accelerator_time,
    by_job,
    by_namespace,
)
from trainop_api import AcceleratorUse

_DEFAULT_LIMIT = 20


def main(arguments: Sequence[str]) -> int:
    parser = parsing.command_parser(
        "top",
        "Show the GPUs and other accelerators that jobs hold, by namespace and by job, the most "
        "wasteful first. WASTING is held now without training. TIME is the amount times how long "
        "it was held, and WASTED the part of that without training.",
        "",
        "-n vision --resource nvidia.com/gpu -o wide",
    )
    add = parser.add_argument
    add("-l", "--selector", default="", help="a label selector, such as team=vision")
    add("--resource", metavar="NAME", help="only this one, such as nvidia.com/gpu")
    add(
        "--limit",
        type=parsing.count,
        default=_DEFAULT_LIMIT,
        metavar="N",
        help=f"rows of jobs in the table; 0 for all (default: {_DEFAULT_LIMIT})",
    )
    add("-o", "--output", choices=["json", "wide"], help="both split the time by activity")
    parsing.add_overview_options(parser)
    return execute(_top(parser.parse_args(arguments)))


async def _top(options: argparse.Namespace) -> int:
    async with connect(options) as client:
        everywhere = await covers_all_namespaces(client, options)
        stored = await client.listing(options.selector, all_namespaces=everywhere).jobs()
    used = by_job(stored, datetime.now(UTC))
    jobs = [row for row in used if options.resource in (None, row.resource)]
    namespaces = by_namespace(jobs)
    if options.output == "json":
        found = {"namespaces": [*map(_as_json, namespaces)], "jobs": [*map(_as_json, jobs)]}
        print(json.dumps(found, indent=2))
    elif jobs:
        print(_tables(namespaces, jobs, options.limit, wide=options.output == "wide"), end="")
    else:
        where = "any namespace" if everywhere else f"the namespace {client.namespace}"
        print(f"No job in {where} has held {options.resource or 'accelerators'}.", file=sys.stderr)
    return 0


def _tables(
    namespaces: Sequence[NamespaceUsage], jobs: Sequence[JobUsage], limit: int, *, wide: bool
) -> str:
    uses = list(AcceleratorUse) if wide else []
    headings = ("RESOURCE", "HELD", "WASTING", "TIME", "WASTED", *(use.upper() for use in uses))

    def cells(row: Usage) -> tuple[str, ...]:
        return (
            *(row.resource, str(row.held), str(row.wasting), accelerator_time(row.total_seconds)),
            f"{accelerator_time(row.wasted_seconds)} ({row.wasted_percent}%)",
            *(accelerator_time(row.seconds[use]) for use in uses),
        )

    shown = jobs[: limit or None]
    first = JobTable(("NAMESPACE", "JOBS", *headings)).lines(
        [(row.namespace, str(row.jobs), *cells(row)) for row in namespaces]
    )
    second = JobTable(("NAMESPACE", "JOB", *headings, "NOW")).lines(
        [
            (
                row.namespace,
                f"{row.kind.lower()}/{row.name}",
                *cells(row),
                row.activity or row.state,
            )
            for row in shown
        ]
    )
    hidden = len(jobs) - len(shown)
    return f"{first}\n{second}" + f"and {hidden} more with --limit 0\n" * bool(hidden)


def _as_json(row: Usage) -> dict[str, Any]:
    return {
        **vars(row),
        "seconds": {use.lower(): seconds for use, seconds in row.seconds.items()},
        "totalSeconds": row.total_seconds,
        "wastedSeconds": row.wasted_seconds,
    }
