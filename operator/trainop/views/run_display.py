"""What `run` shows while it works: progress, then the ranks' output above a live table."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from kubeloop import Resource
from kubeloop.envtest import StepUpdate
from trainop.views import screen
from trainop.views.advice import advice
from trainop.views.changes import job_changes, rank_changes
from trainop.views.console import PlainConsole, log_line, status_line
from trainop.views.rank_tables import rank_table
from trainop.views.ranks import main_container, rank_of
from trainop.views.report import Report
from trainop.views.tracker import Tracker

_REFRESH_SECONDS = 0.1
_TABLE_ROWS = 8
_LINES_PER_WRITE = 500


class RunDisplay:
    """Redraws a live table on a terminal. On other outputs, prints a line for each change."""

    def __init__(
        self, console: PlainConsole, keep: Callable[[Resource, str, bytes], None] | None = None
    ) -> None:
        """`keep` gets each line of output too, with its pod and a name such as `rank-2`."""
        self._console, self._keep = console, keep
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._spinner = Spinner("dots")
        self._step = self._logged_step = self._printed_step = ""
        self._trackers: dict[str, Tracker] = {}
        self._last_reports: dict[str, Report] = {}
        self._output: list[tuple[Resource, str, bytes]] = []

    def progress(self, step: str) -> None:
        """Set the current start-up step, which a terminal updates in place and a log gets once."""
        self._step = step
        self._logged_step = step.step if isinstance(step, StepUpdate) else step

    def track(self, trackers: list[Tracker]) -> None:
        """Start showing these jobs in place of the start-up steps."""
        self._trackers = {tracker.job.stored.metadata.uid: tracker for tracker in trackers}

    def output(self, pod: Resource, container: str, line: bytes) -> None:
        """Buffer a line of output. A full buffer is printed at once, which slows a chatty rank."""
        self._output.append((pod, container, line))
        if len(self._output) % _LINES_PER_WRITE == 0:
            self.refresh()

    @contextlib.asynccontextmanager
    async def showing(self) -> AsyncIterator[None]:
        """Keep the display refreshed for the length of a block."""
        with self._live if self._console.is_interactive else contextlib.nullcontext():
            async with asyncio.TaskGroup() as tasks:
                refreshing = tasks.create_task(self._keep_refreshing())
                try:
                    yield
                finally:
                    refreshing.cancel()
                    self.refresh()

    def print_summary(self) -> None:
        """Replace the live table with each job's final description, the failures last.

        Among several jobs, one that succeeded gets only a line.
        """
        self.refresh()
        self._live.stop()
        trackers, self._trackers = self._trackers, {}
        succeeded = [each for each in trackers.values() if each.succeeded]
        others = [each for each in trackers.values() if not each.succeeded]
        if is_many := len(trackers) > 1:
            self._console.line(bool(succeeded))
            now = datetime.now(UTC)
            self._console.print_lines(*(screen.headline(each.report(), now) for each in succeeded))
        for tracker in others if is_many else trackers.values():
            # The cluster is about to stop, so the advice must not be a command to read a log.
            suggestion = advice(tracker.job, failed_rank=None)
            final = tracker.report().model_copy(update={"advice": suggestion})
            detail = screen.DEFAULT_DETAIL._replace(timeline=0)
            detail = detail._replace(traceback=0) if tracker.succeeded else detail
            self._console.line()
            self._console.print(screen.description(final, datetime.now(UTC), detail))
        if is_many:
            failed = f". Not {', '.join(each.job.name for each in others)}" * bool(others)
            self._console.line()
            self._console.print_status(
                f"{len(succeeded)} of {len(trackers)} jobs succeeded{failed}."
            )

    def refresh(self) -> None:
        """Print the buffered output and any changes of state, and redraw the table."""
        if not self._trackers:
            self._show_step()
            return
        reports = {uid: tracker.report() for uid, tracker in self._trackers.items()}
        output, self._output = self._output, []
        lines = [line for each in output if (line := self._format_output(*each))]
        for uid, report in reports.items():
            if not self._console.is_interactive:
                lines += map(status_line, rank_changes(self._last_reports.get(uid), report))
            lines += map(status_line, job_changes(self._last_reports.get(uid), report))
        self._last_reports = reports
        if self._console.is_interactive:
            self._live.update(Group(*map(_table, reports.values())), refresh=not lines)
        self._console.print_lines(*lines)

    async def _keep_refreshing(self) -> None:
        while True:
            self.refresh()
            await asyncio.sleep(_REFRESH_SECONDS)

    def _show_step(self) -> None:
        if self._last_reports:
            self._output.clear()
        elif self._console.is_interactive:
            self._spinner.update(text=Text(self._step))
            self._live.update(self._spinner, refresh=True)
        elif self._logged_step != self._printed_step:
            self._console.print_status(self._logged_step)
            self._printed_step = self._logged_step

    def _format_output(self, pod: Resource, container: str, line: bytes) -> Text | None:
        owner = pod.metadata.controller
        if not owner or owner.uid not in self._trackers:
            return None
        job = self._trackers[owner.uid].job
        rank = rank_of(job, pod.metadata.name)
        container = "" if container == main_container(job, pod) else container
        if self._keep:
            self._keep(pod, ".".join(filter(None, (f"rank-{rank}", container))), line)
        return log_line(rank, line, job=job.name * (len(self._trackers) > 1), container=container)


def _table(report: Report) -> RenderableType:
    headline = screen.headline(report, datetime.now(UTC))
    return Group(Text(), headline, rank_table(report.ranks, _TABLE_ROWS))
