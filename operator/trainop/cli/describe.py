"""`describe`: a job's state, what holds it back, its ranks, its first failure and its timeline."""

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
from trainop.views.report import Report
from trainop.views.terminal import Terminal
from trainop.views.tracker import Tracker, snapshot

_REFRESH_SECONDS = 0.5


def main(arguments: Sequence[str]) -> int:
    parser = job_parser("describe", "Show a job's state, ranks, first failure and timeline.")
    parser.add_argument("-w", "--watch", action="store_true", help="update it until the job ends")
    parser.add_argument("-o", "--output", choices=["json"], help="with --watch, one line a change")
    parser.add_argument("--all", action="store_true", help="list every rank and every event")
    return execute(_describe(parser.parse_args(arguments)))


async def _describe(options: argparse.Namespace) -> int:
    terminal = Terminal()
    async with open_job(options) as (client, job):
        if options.watch:
            async with Tracker.watch(client, job, all_readable=True) as tracker:
                await _watch(tracker, options, terminal)
        else:
            _print(await snapshot(client, job), options, terminal)
    return 0


async def _watch(tracker: Tracker, options: argparse.Namespace, terminal: Terminal) -> None:
    with _display(options, terminal) as show:
        async with asyncio.TaskGroup() as tasks:
            settled = tasks.create_task(tracker.settle())
            while not settled.done():
                show(tracker.report())
                await asyncio.wait([settled], timeout=_REFRESH_SECONDS)
        show(tracker.report())


@contextlib.contextmanager
def _display(options: argparse.Namespace, terminal: Terminal) -> Iterator[Callable[[Report], None]]:
    """Yield a function that redraws the report in place, or else prints it if it has changed."""
    if terminal.is_interactive and not options.output:
        with Live(console=terminal, auto_refresh=False) as live:
            yield lambda now: live.update(_drawn(now, options, terminal, fit=True), refresh=True)
        return
    last: Report | None = None

    def print_if_changed(now: Report) -> None:
        nonlocal last
        if now != last:
            if last and not options.output:
                terminal.line()
            _print(now, options, terminal)
        last = now

    yield print_if_changed


def _print(now: Report, options: argparse.Namespace, terminal: Terminal) -> None:
    if options.output:
        print(json.dumps(now.to_wire(), indent=None if options.watch else 2), flush=True)
    else:
        terminal.print(_drawn(now, options, terminal, fit=len(now.ranks) > screen.USUAL.ranks))


def _drawn(
    now: Report, options: argparse.Namespace, terminal: Terminal, *, fit: bool
) -> RenderableType:
    time = datetime.now(UTC)
    if fit and not options.all:
        return screen.one_screen(now, time, terminal)
    return screen.description(now, time, screen.EVERYTHING if options.all else screen.USUAL)
