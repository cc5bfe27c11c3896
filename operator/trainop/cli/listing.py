"""`list`: show the jobs of every kind in one table."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from trainop.cli import parsing
from trainop.cli.session import connect, execute
from trainop.client import JobSummary
from trainop.views.job_table import JobTable
from trainop.views.text import duration

_HEADINGS = ("NAME", "KIND", "STATE", "READY", "RESTARTS", "GPUS", "AGE", "REASON")


def main(arguments: Sequence[str]) -> int:
    parser = parsing.command_parser(
        "list",
        "List the jobs of every kind, the oldest first.",
        "",
        "-A -l team=vision --state running,restarting --watch",
    )
    add = parser.add_argument
    add("-A", "--all-namespaces", action="store_true", help="not only one namespace's")
    add("-l", "--selector", default="", help="a label selector, such as team=vision,tier!=test")
    add("--state", action="append", default=[], help="only these, such as failed; repeatable")
    add("-w", "--watch", action="store_true", help="then print a line for each change")
    add("-o", "--output", choices=["json", "name"], help="with --watch, JSON has a line a job")
    parsing.add_cluster_options(parser)
    return execute(_list(parser.parse_args(arguments)))


async def _list(options: argparse.Namespace) -> int:
    states = [state for given in options.state for state in given.split(",")]
    everywhere, show = options.all_namespaces, _printer(options)
    async with connect(options) as jobs:
        if options.watch:
            await jobs.watch(show, options.selector, states=states, all_namespaces=everywhere)
        rows = await jobs.list(options.selector, states=states, all_namespaces=everywhere)
    if rows or options.output:
        show(rows)
    else:
        where = "any namespace" if everywhere else f"the namespace {jobs.namespace}"
        print(f"No jobs found in {where}.", file=sys.stderr)
    return 0


def _printer(options: argparse.Namespace) -> Callable[[list[JobSummary]], None]:
    first = 0 if options.all_namespaces else 1
    table = JobTable(("NAMESPACE", *_HEADINGS)[first:])

    def text(rows: list[JobSummary]) -> str:
        if options.output == "name":
            return "".join(f"{row.kind.lower()}/{row.name}\n" for row in rows)
        if options.output == "json" and options.watch:
            return "".join(json.dumps(_as_json(row)) + "\n" for row in rows)
        if options.output == "json":
            return json.dumps([_as_json(row) for row in rows], indent=2) + "\n"
        now = datetime.now(UTC)
        return table.lines([_cells(row, now)[first:] for row in rows])

    return lambda rows: print(text(rows), end="", flush=True)


def _cells(row: JobSummary, now: datetime) -> tuple[str, ...]:
    return (
        row.namespace,
        row.name,
        row.kind,
        row.state,
        f"{row.ready_replicas}/{row.wanted_replicas}",
        str(row.restarts),
        str(row.gpus),
        duration(now - (row.created_at or now)),
        row.reason or "",
    )


def _as_json(row: JobSummary) -> dict[str, Any]:
    return {
        "kind": row.kind,
        "namespace": row.namespace,
        "name": row.name,
        "state": row.state,
        "readyReplicas": row.ready_replicas,
        "wantedReplicas": row.wanted_replicas,
        "restarts": row.restarts,
        "gpus": row.gpus,
        "createdAt": row.created_at and f"{row.created_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "reason": row.reason,
    }
