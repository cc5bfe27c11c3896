"""Starts the log reads that a job needs, and reconciles it again when they are done."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from kubeloop import Manager
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.settings import Settings
from trainop.jobs.planner.inputs import FailedRun, LogActivity
from trainop.jobs.reconcile.background import Background
from trainop.jobs.reconcile.context import ReconcileContext
from trainop.jobs.reconcile.failure_logs import read_failure_logs
from trainop.jobs.reconcile.log_reader import NO_PERMISSION, READ_SECONDS, LogReader
from trainop.jobs.reconcile.progress import has_progressed, logs_of
from trainop.jobs.reconcile.runtime_state import ProgressCheck
from trainop.jobs.reconcile.stall_probe import StallProbe

PROGRESS_HOLDS_FOR = timedelta(seconds=10)
"""How long the answer to `check_progress` is good."""


class JobLogs:
    """One for each kind. Every method returns at once, and leaves its result in the job's state."""

    def __init__(self, manager: Manager, reader: LogReader, settings: Settings) -> None:
        self._keep_text, self._background = settings.failure_logs, Background()
        self._reader = reader
        manager.needs(Pod, "get", subresource="log")
        manager.task(self._background.run)

    def read_failures(self, context: ReconcileContext, runs: Mapping[FailedRun, bool]) -> None:
        """Read the logs of failed containers, except those that are being read already."""
        state, reader = context.runtime.failure_logs, self._reader
        state.waiting_since = state.waiting_since or context.now()
        context.run_again_at(state.waiting_since + timedelta(seconds=READ_SECONDS))
        new = {run: previous for run, previous in runs.items() if run not in state.reading}
        state.reading |= new.keys()

        async def read() -> None:
            namespace = context.cached.metadata.namespace
            state.record(await read_failure_logs(reader, namespace, new, keep_text=self._keep_text))
            self._finish(context)

        if new:
            self._background.start(read)

    def check_progress(
        self, context: ReconcileContext, job: ResolvedJob, pods: Sequence[Pod], seconds: int
    ) -> None:
        """Find out whether the job has logged progress in the last `seconds`."""
        runtime = context.runtime
        if check := runtime.progress:
            context.run_again_at(check.good_until)
            return
        check = runtime.progress = ProgressCheck()

        async def read() -> None:
            try:
                logs = logs_of(job, pods)
                check.found = await has_progressed(self._reader, job, logs, seconds)
            finally:
                check.good_until = context.now() + PROGRESS_HOLDS_FOR
                self._finish(context)

        self._background.start(read)

    def probe(
        self, context: ReconcileContext, job: ResolvedJob, pods: Sequence[Pod]
    ) -> LogActivity:
        """Return what the last probe for a hang found, once, and start the next if it is due."""
        runtime, now = context.runtime, context.now()
        probe = runtime.stall_probe = runtime.stall_probe or StallProbe(self._reader, now)
        if probe.is_reading:
            return LogActivity()
        found, probe.found = probe.found, LogActivity()
        if found != LogActivity() and probe.is_about(job, pods):
            context.run_again_at(probe.next_read)
            return found

        async def read() -> None:
            try:
                probe.found = await probe.check(job, pods, now)
            finally:
                probe.is_reading = False
                wait = (probe.next_read - context.now()).total_seconds()
                self._finish(context, wait if probe.found == LogActivity() else 0)

        if now >= probe.next_read:
            probe.is_reading = True
            self._background.start(read)
        else:
            context.run_again_at(probe.next_read)
        return LogActivity()

    def _finish(self, context: ReconcileContext, after: float = 0) -> None:
        key = context.cached.key
        if key.namespace in self._reader.forbidden and context.jobs.cache.get(key):
            context.warn_once([NO_PERMISSION])
        context.jobs.enqueue(key, after=after)
