"""`logs`: print the output of a job's ranks, interleaved."""

import argparse
import contextlib
from collections.abc import Iterable, Sequence

from trainop.cli import parsing
from trainop.cli.session import connect, execute
from trainop.client.logs import RankLogs
from trainop.jobs import ResolvedJob
from trainop.views.changes import job_changes
from trainop.views.console import PlainConsole
from trainop.views.rank_log import Line, Since
from trainop.views.report import Report
from trainop.views.tracker import Tracker


def main(arguments: Sequence[str]) -> int:
    parser = parsing.job_parser(
        "logs",
        "Print the logs of a job's ranks, interleaved in time.",
        "gpt2 --follow",
        "gpt2 --rank 2 --tail 20",
    )
    add, count = parser.add_argument, parsing.count
    add(
        "-f",
        "--follow",
        action="store_true",
        help="go on across restarts until the job ends; exit 0 if it succeeded, else 1",
    )
    add("--rank", type=count, action="append", metavar="N", help="only this rank; repeatable")
    add("-c", "--container", metavar="NAME", help="by default, the main one")
    add("--tail", type=count, metavar="N", help="only each rank's last N lines")
    add(
        "--since",
        type=parsing.seconds,
        metavar="DURATION",
        help="only lines newer than this, such as 30s, 5m or 1h30m",
    )
    add("--timestamps", action="store_true", help="show each line's time, in UTC")
    return execute(_logs(parser.parse_args(arguments)))


async def _logs(options: argparse.Namespace) -> int:
    async with connect(options) as jobs:
        job = await jobs.resolve(options.job)
        since = Since(options.since) if options.since else None
        logs = RankLogs(jobs.cluster, jobs.warn, options.rank or (), options.container, since)
        return await print_logs(
            logs, job, follow=options.follow, tail=options.tail, timestamps=options.timestamps
        )


async def print_logs(
    logs: RankLogs,
    job: ResolvedJob,
    *,
    follow: bool,
    tail: int | None = None,
    timestamps: bool = False,
) -> int:
    """Print the logs, and return the command's exit code."""
    out = PlainConsole()

    def write(lines: Iterable[Line]) -> None:
        for line in lines:
            out.write_log_line(line.rank, line.text, line.time if timestamps else None)

    async with contextlib.aclosing(logs.so_far(job, tail, will_follow=follow)) as lines:
        async for line in lines:
            write([line])
    out.file.flush()
    if not follow:
        return 0 if logs.is_complete else 1
    async with Tracker.watch(logs.client, job) as tracker:
        changes = _ChangePrinter(tracker)

        def deliver(lines: list[Line]) -> None:
            write(lines)
            out.file.flush()
            if not tracker.ended:  # the outcome comes after all output
                changes.print()

        await logs.follow(tracker, deliver)
        changes.print()
        return 0 if tracker.succeeded else 1


class _ChangePrinter:
    """Prints the changes of a job's state on standard error."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._console = tracker, PlainConsole(stderr=True)
        self._last_report: Report | None = None
        self._last_version = "", False

    def print(self) -> None:
        version = self._tracker.job.stored.metadata.resource_version, self._tracker.deleted
        if version != self._last_version:
            report = self._tracker.report()
            self._console.print_status(*job_changes(self._last_report, report))
            self._last_report, self._last_version = report, version
