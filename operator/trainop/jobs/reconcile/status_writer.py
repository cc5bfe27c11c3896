"""Saves a job's status, and spares the API server the writes that can wait."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from kubeloop import Conflict, Controller, Event, KubeError
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.planner.plan import SaveStatus
from trainop.jobs.reconcile.companion import Companion
from trainop.jobs.reconcile.context import ReconcileContext
from trainop.jobs.reconcile.crd_guard import CrdGuard
from trainop.jobs.render.events import spec_warnings
from trainop_api import Job, Waiting

PROGRESS_INTERVAL_SECONDS = 1.0
"""The least time between two writes that only update a job's counts of pods."""

BURST = 8
"""When this many jobs are queued or reconciling, a job's pods are created first, and its status is
written `DEFERRED_SECONDS` later. That is done only for a status that records no decision."""
DEFERRED_SECONDS = 2.0


class StatusWriter:
    def __init__(
        self, jobs: Controller[Any], guard: CrdGuard, companions: Sequence[Companion]
    ) -> None:
        self._jobs, self._guard, self._companions = jobs, guard, companions

    async def save(self, context: ReconcileContext, job: ResolvedJob, action: SaveStatus) -> None:
        """Write the status and emit its events, or have a later reconcile do that.

        Raise `Conflict` if the job has changed since it was read.
        """
        if action.deferrable and self._jobs.load >= BURST:
            context.run_again_in(DEFERRED_SECONDS, urgent=False)
            context.is_deferred = True
        elif action.progress_only and (seconds := _throttled_for(context)) > 0:
            context.run_again_in(seconds)
        else:
            await self._write(context, job, action)

    async def _write(self, context: ReconcileContext, job: ResolvedJob, action: SaveStatus) -> None:
        started = context.now()
        before = job.stored.status
        # Until a job starts, the object that it refers to can change what it runs.
        spec_is_new = before.observed_generation != job.generation or before.start_time is None
        warnings = list(self._spec_warnings(job)) if spec_is_new else []
        context.runtime.expected_status = None if action.needs_replan else action.status
        saved = await self._jobs.set_status(job.stored, action.status)
        if saved.status.observed_generation is None:
            self._guard.record_pruned_write()
            raise Conflict(f"the CRD {self._guard.crd} changed during the reconcile")
        context.warn_once(warnings)
        context.emit(*action.events)
        context.runtime.saved_at = started

    def _spec_warnings(self, job: ResolvedJob) -> Iterator[Event]:
        yield from spec_warnings(job)
        for companion in self._companions:
            yield from companion.warnings(job)


async def save_waiting(context: ReconcileContext, stored: Job, waiting: Waiting) -> None:
    """Try to show why a job waits while no plan can. The next plan's status replaces it."""
    update = {"waiting": waiting, "current_reason": waiting.reason}
    with suppress(KubeError):
        await context.jobs.set_status(stored, stored.status.model_copy(update=update))


def _throttled_for(context: ReconcileContext) -> float:
    """Return the seconds until progress may be written again, even if the clock was set back."""
    if (saved_at := context.runtime.saved_at) is None:
        return 0
    return PROGRESS_INTERVAL_SECONDS - max((context.now() - saved_at).total_seconds(), 0)
