"""What the steps of one reconcile share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from kubeloop import Controller, Event
from trainop.jobs.reconcile.runtime_state import JobRuntimeState
from trainop_api import Job

DEBOUNCE_SECONDS_PER_POD = 0.0002


def debounce_seconds(pods: int) -> float:
    """Return how long to gather changes. A reconcile takes time in proportion to the job's size."""
    return min(pods * DEBOUNCE_SECONDS_PER_POD, 1)


@dataclass(slots=True)
class ReconcileContext:
    """Emits the job's events, and collects the one time at which it is next reconciled.

    The job is enqueued for that time when the `with` block ends, even by an exception. A returned
    `Requeue` would be lost to the error, and its back-off could then outlast a deadline.
    """

    jobs: Controller[Any]
    cached: Job
    runtime: JobRuntimeState
    now: Callable[[], datetime]
    is_deferred: bool = False
    """The status has been left to a later reconcile, and so have the events about new pods."""
    _next_run: datetime | None = None
    _urgent: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._next_run:
            seconds = (self._next_run - self.now()).total_seconds()
            self.jobs.enqueue(self.cached.key, after=seconds, urgent=self._urgent)

    def run_again_at(self, moment: datetime | None, *, urgent: bool = True) -> None:
        """Reconcile the job again at `moment`, or sooner if another step asks for that."""
        if moment:
            self._next_run = min(moment, self._next_run or moment)
            self._urgent |= urgent

    def run_again_in(self, seconds: float, *, urgent: bool = True) -> None:
        self.run_again_at(self.now() + timedelta(seconds=seconds), urgent=urgent)

    def emit(self, *events: Event) -> None:
        for event in events:
            self.jobs.record(self.cached, event)

    def warn_once(self, events: Iterable[Event]) -> bool:
        """Emit the events that this process has not emitted for the job yet. Tell if any were."""
        new = self.runtime.events.first_occurrences(events)
        self.emit(*new)
        return bool(new)
