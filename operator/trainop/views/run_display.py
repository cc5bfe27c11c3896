"""What `run` shows while it works: progress, then the ranks' output above a live table."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from kubeloop import Resource
from trainop.views import screen
from trainop.views.narration import job_news, rank_news
from trainop.views.ranks import main_container, rank_of
from trainop.views.report import Report
from trainop.views.terminal import Terminal, log_line, remark
from trainop.views.tracker import Tracker

_REFRESH_SECONDS = 0.1
_TABLE_ROWS = 8
_LINES_A_WRITE = 500


class RunDisplay:
    """On a terminal the last lines are redrawn. Elsewhere, each change is a line of its own."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._live = Live(console=terminal, auto_refresh=False, transient=True)
        self._spinner = Spinner("dots")
        self._step = self._step_told = ""
        self._trackers: dict[str, Tracker] = {}
        self._told: dict[str, Report] = {}
        self._output: list[tuple[Resource, str, bytes]] = []

    def progress(self, step: str) -> None:
        """Say what start-up is doing. What follows a colon may change without a new line."""
        self._step = step

    def track(self, trackers: list[Tracker]) -> None:
        self._trackers = {tracker.job.stored.metadata.uid: tracker for tracker in trackers}

    def output(self, pod: Resource, container: str, line: bytes) -> None:
        """Take a line. A rank that writes faster than we can print is made to wait."""
        self._output.append((pod, container, line))
        if len(self._output) % _LINES_A_WRITE == 0:
            self.refresh()

    @contextlib.asynccontextmanager
    async def showing(self) -> AsyncIterator[None]:
        with self._live if self._terminal.is_interactive else contextlib.nullcontext():
            async with asyncio.TaskGroup() as tasks:
                refreshing = tasks.create_task(self._keep_refreshing())
                try:
                    yield
                finally:
                    refreshing.cancel()
                    self.refresh()

    def conclude(self) -> None:
        """Replace the live table with each job's description, for good."""
        self.refresh()
        self._live.stop()
        trackers, self._trackers = self._trackers, {}
        for tracker in trackers.values():
            final = tracker.report()
            # Advice on an ended job names commands for a cluster that is about to go.
            final = final if final.waiting else final.model_copy(update={"advice": None})
            detail = screen.USUAL._replace(timeline=0)
            detail = detail._replace(traceback=0) if tracker.succeeded else detail
            self._terminal.line()
            self._terminal.print(screen.description(final, datetime.now(UTC), detail))

    def refresh(self) -> None:
        if not self._trackers:
            self._show_step()
            return
        reports = {uid: tracker.report() for uid, tracker in self._trackers.items()}
        output, self._output = self._output, []
        lines = [line for each in output if (line := self._marked(*each))]
        for uid, now in reports.items():
            if not self._terminal.is_interactive:
                lines += map(remark, rank_news(self._told.get(uid), now))
            lines += map(remark, job_news(self._told.get(uid), now))
        self._told = reports
        if self._terminal.is_interactive:
            self._live.update(Group(*map(_table, reports.values())), refresh=not lines)
        self._terminal.lines(*lines)

    async def _keep_refreshing(self) -> None:
        while True:
            self.refresh()
            await asyncio.sleep(_REFRESH_SECONDS)

    def _show_step(self) -> None:
        if self._told:
            self._output.clear()
        elif self._terminal.is_interactive:
            self._spinner.update(text=Text(self._step))
            self._live.update(self._spinner, refresh=True)
        elif (step := self._step.partition(":")[0]) != self._step_told:
            self._terminal.say(step)
            self._step_told = step

    def _marked(self, pod: Resource, container: str, line: bytes) -> Text | None:
        owner = pod.metadata.controller
        if not owner or owner.uid not in self._trackers:
            return None
        job = self._trackers[owner.uid].job
        return log_line(
            rank_of(job, pod.metadata.name),
            line,
            job=job.name if len(self._trackers) > 1 else "",
            container="" if container == main_container(job, pod) else container,
        )


def _table(report: Report) -> RenderableType:
    headline = screen.headline(report, datetime.now(UTC))
    return Group(Text(), headline, screen.rank_table(report.ranks, _TABLE_ROWS))
