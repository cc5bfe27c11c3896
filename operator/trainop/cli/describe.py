"""`describe`: show a job's state, why it is waiting, its ranks, first failure and timeline."""

import argparse
import asyncio
import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from rich.console import RenderableType
from rich.live import Live

from trainop.cli.session import execute, job_parser, open_job
from trainop.views import screen
from trainop.views.console import PlainConsole
from trainop.views.report import Report
from trainop.views.tracker import Tracker, snapshot

_REFRESH_SECONDS = 0.5


def main(arguments: Sequence[str]) -> int:
    parser = job_parser("describe", "Show a job's state, ranks, first failure and timeline.")
    parser.add_argument("-w", "--watch", action="store_true", help="update it until the job ends")
    parser.add_argument("-o", "--output", choices=["json"], help="with --watch, one line a change")
    parser.add_argument("--all", action="store_true", help="list every rank and every event")
    return execute(_describe(parser.parse_args(arguments)))


async def _describe(options: argparse.Namespace) -> int:
    console = PlainConsole()
    async with open_job(options) as (client, job):
        if options.watch:
            async with Tracker.watch(client, job, for_report=True) as tracker:
                await _watch(tracker, options, console)
        else:
            _print(await snapshot(client, job), options, console)
    return 0


async def _watch(tracker: Tracker, options: argparse.Namespace, console: PlainConsole) -> None:
    with _display(options, console) as show:
        async with asyncio.TaskGroup() as tasks:
            finished = tasks.create_task(tracker.wait_until_finished())
            while not finished.done():
                show(tracker.report())
                await asyncio.wait([finished], timeout=_REFRESH_SECONDS)
        show(tracker.report())


@contextlib.contextmanager
def _display(
    options: argparse.Namespace, console: PlainConsole
) -> Iterator[Callable[[Report], None]]:
    """Yield a function that redraws the report in place, or else prints it if it has changed."""
    if console.is_interactive and not options.output:
        with Live(console=console, auto_refresh=False) as live:
            yield lambda report: live.update(
                _render(report, options, console, fit=True), refresh=True
            )
        return
    last: Report | None = None

    def print_if_changed(report: Report) -> None:
        nonlocal last
        if report != last:
            if last and not options.output:
                console.line()
            _print(report, options, console)
        last = report

    yield print_if_changed


def _print(report: Report, options: argparse.Namespace, console: PlainConsole) -> None:
    if options.output:
        print(json.dumps(report.to_wire(), indent=None if options.watch else 2), flush=True)
    else:
        is_large = len(report.ranks) > screen.DEFAULT_DETAIL.ranks
        console.print(_render(report, options, console, fit=is_large))


def _render(
    report: Report, options: argparse.Namespace, console: PlainConsole, *, fit: bool
) -> RenderableType:
    now = datetime.now(UTC)
    if fit and not options.all:
        return screen.one_screen(report, now, console)
    detail = screen.FULL_DETAIL if options.all else screen.DEFAULT_DETAIL
    return screen.description(report, now, detail)
