"""`describe`: show a job's state, why it is waiting, its ranks, last failure and timeline."""

import argparse
import asyncio
import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from rich.console import RenderableType
from rich.live import Live

from trainop.cli.parsing import job_parser
from trainop.cli.session import connect, execute
from trainop.views import screen
from trainop.views.console import PlainConsole
from trainop.views.fit import one_screen
from trainop.views.last_lines import EVERY_RANK, LastLineReader, Limits
from trainop.views.report import Report
from trainop.views.stack_reader import StackReader
from trainop.views.tracker import Tracker, snapshot

_REFRESH_SECONDS = 0.5
_READ_LOGS_SECONDS = 5


def main(arguments: Sequence[str]) -> int:
    parser = job_parser(
        "describe",
        "Show a job's state, ranks, last failure and timeline.",
        "gpt2",
        "pytorchjob/gpt2 --watch",
    )
    parser.add_argument("-w", "--watch", action="store_true", help="update it until the job ends")
    parser.add_argument("-o", "--output", choices=["json"], help="with --watch, one line a change")
    parser.add_argument("--all", action="store_true", help="show everything, not one screen")
    return execute(_describe(parser.parse_args(arguments)))


async def _describe(options: argparse.Namespace) -> int:
    console = PlainConsole()
    async with connect(options) as jobs:
        client, job = jobs.cluster, await jobs.resolve(options.job)
        limits = EVERY_RANK if options.all else Limits()
        logs, stacks = LastLineReader(client, limits), StackReader(client, limits)
        if options.watch:
            async with Tracker.watch(client, job, for_report=True) as tracker:
                await _watch(tracker, logs, stacks, options, console)
        else:
            _print(await snapshot(client, job, logs, stacks), options, console)
    return 0


async def _watch(
    tracker: Tracker,
    logs: LastLineReader,
    stacks: StackReader,
    options: argparse.Namespace,
    console: PlainConsole,
) -> None:
    async def keep_reading() -> None:
        while True:
            await logs.read(tracker.job, tracker.pods.values())
            await stacks.read(tracker.job, tracker.pods.values())
            await asyncio.sleep(_READ_LOGS_SECONDS)

    with _display(options, console) as show:
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(keep_reading())
            finished = tasks.create_task(tracker.wait_until_finished())
            while not finished.done():
                show(tracker.report(logs, stacks))
                await asyncio.wait([finished], timeout=_REFRESH_SECONDS)
            reading.cancel()
        await stacks.read(tracker.job, tracker.pods.values())
        show(tracker.report(logs, stacks))


@contextlib.contextmanager
def _display(
    options: argparse.Namespace, console: PlainConsole
) -> Iterator[Callable[[Report], None]]:
    """Yield a function that redraws the report in place, or else prints it if it has changed."""
    if console.is_interactive and not options.output:
        with Live(console=console, auto_refresh=False) as live:
            yield lambda report: live.update(_render(report, options, console), refresh=True)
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
        console.print(_render(report, options, console))


def _render(report: Report, options: argparse.Namespace, console: PlainConsole) -> RenderableType:
    now = datetime.now(UTC)
    if options.all:
        return screen.description(report, now, screen.FULL_DETAIL)
    return one_screen(report, now, console)
