"""Workers take keys from the queue, reconcile them, and requeue them as the outcome asks."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TypeAlias

from kubeloop._cache.read_your_writes import PendingWrites
from kubeloop._client.context import ReconcileScope, current_scope
from kubeloop._controller.events import Event
from kubeloop._controller.failures import LastFailure, Terminal, failure_warning
from kubeloop._controller.metrics import ControllerMetrics
from kubeloop._controller.workqueue import BACKLOG, NORMAL, WorkItem, WorkQueue
from kubeloop._model.errors import Conflict, KubeError, NotLeader
from kubeloop._model.resource import Key
from kubeloop._util.callbacks import call_logged, is_interruption, to_seconds
from kubeloop._util.clock import remaining
from kubeloop._util.exception_groups import sole_cause
from kubeloop._util.tasks import run_in_own_task

log = logging.getLogger("kubeloop.controller")

_MUST_RETURN = "a reconciler or finalizer must return None or a Requeue"

_Hold: TypeAlias = Callable[[WorkItem, PendingWrites], None]


@dataclass(frozen=True, slots=True)
class Requeue:
    """Return this from a reconciler to run again after some seconds, or a `timedelta`.

    With no delay, or a negative one, it runs again with the backoff of a failed reconcile.
    A change that comes first cancels the timer, so each reconcile must ask for its deadline again.
    """

    after: float | timedelta = 0.0
    urgent: bool = True
    """If false, the object is reconciled only when no urgent work is due."""


@dataclass(frozen=True, kw_only=True)
class Workers:
    """A controller's pool of workers.

    After a reconcile its key is held, so that no worker can take it, until the caches show that
    reconcile's writes. The worker itself is free for the next key at once.
    """

    name: str
    count: int
    timeout: float | None
    queue: WorkQueue
    metrics: ControllerMetrics
    reconcile: Callable[[Key], Awaitable[object]]
    new_pending_writes: Callable[[], PendingWrites]
    on_release: Callable[[Key], None]
    on_failure: Callable[[Key, Event], None]
    last_failure: LastFailure

    async def run(self) -> None:
        """Work until the queue is closed and the running reconciles have ended."""
        holds: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:

            def hold(work: WorkItem, writes: PendingWrites) -> None:
                holds.add(task := group.create_task(self._hold(work, writes)))
                task.add_done_callback(holds.discard)

            LastFailure.running.add(self.last_failure)
            try:
                await self._dispatch(hold)
            finally:
                LastFailure.running.discard(self.last_failure)
            for task in holds:
                task.cancel()

    async def _dispatch(self, hold: _Hold) -> None:
        """Start a worker for each key, up to `count` at once. An idle controller has none."""
        free = asyncio.Semaphore(self.count)
        async with asyncio.TaskGroup() as workers:
            while await free.acquire() and (work := await self.queue.get()):
                worker = workers.create_task(self._work(work, hold))
                worker.add_done_callback(lambda _: free.release())

    async def _work(self, work: WorkItem, hold: _Hold) -> None:
        writes = self.new_pending_writes()
        token = current_scope.set(ReconcileScope(self.name, work.key, writes))
        try:
            if not await run_in_own_task(partial(self._reconcile_with_metrics, work)):
                error = RuntimeError("the reconcile's task was cancelled")
                self.metrics.results[self._handle_error(work, error, timed_out=False)].inc()
        finally:
            current_scope.reset(token)
            self.queue.free(work.key)
        if self._must_hold(writes):
            hold(work, writes)
        else:
            self._release(work)

    def _must_hold(self, writes: PendingWrites) -> bool:
        return not writes.visible()

    async def _hold(self, work: WorkItem, writes: PendingWrites) -> None:
        await writes.catch_up()
        self._release(work)

    def _release(self, work: WorkItem) -> None:
        self.metrics.work_duration.observe(asyncio.get_running_loop().time() - work.started)
        self.queue.done(work.key)
        self.on_release(work.key)

    async def _reconcile_with_metrics(self, work: WorkItem) -> None:
        self.metrics.queue_duration.observe(work.started - work.due)
        self.metrics.active_workers.inc()
        started = time.perf_counter()
        try:
            self.metrics.results[await self._reconcile_and_requeue(work)].inc()
        finally:
            self.metrics.active_workers.dec()
            self.metrics.reconcile_time.observe(time.perf_counter() - started)

    async def _reconcile_and_requeue(self, work: WorkItem) -> str:
        """Reconcile a key, requeue it if needed, and return the metrics' `result` label."""
        clock = self.queue.clock
        started = clock.now() if clock else None
        try:
            async with asyncio.timeout(self.timeout) as limit:
                result = await self.reconcile(work.key)
                requeue = None if result is None else parse_requeue(result, _MUST_RETURN)
        except BaseException as error:
            if is_interruption(error):
                raise
            return self._handle_error(work, sole_cause(error), timed_out=limit.expired())
        self.last_failure.clear(work.key)
        if requeue is None:
            self.queue.forget(work.key)
            return "success"
        delay, priority = requeue
        if delay <= 0:
            self.queue.retry(work.key, priority=priority)
            return "requeue"
        self.queue.forget(work.key)
        if delay < math.inf:
            delay = remaining(clock, started, delay) if clock and started else delay
            self.queue.add(work.key, after=delay, priority=priority)
        return "requeue_after"

    def _handle_error(self, work: WorkItem, error: BaseException, *, timed_out: bool) -> str:
        """Report an error, retry the key unless that cannot help, and return the `result` label."""
        if isinstance(error, Terminal):
            self.queue.forget(work.key)
        else:
            self.queue.retry(work.key, priority=work.priority)
        if isinstance(error, Conflict | NotLeader):
            log.debug("Reconcile will be retried: %s", error)
            return "requeue"
        self.metrics.errors.inc()
        if isinstance(error, Terminal):
            log.error("Reconcile failed, and will not be retried: %s", error)
            self.metrics.terminal_errors.inc()
        elif timed_out:
            log.error("Reconcile was cancelled after %s s", self.timeout)
            self.metrics.timeouts.inc()
        elif isinstance(error, KubeError):
            log.error("Reconcile failed: %s", error)
        else:
            log.error("Reconcile failed", exc_info=error)
            self.metrics.panics.inc()
        self.last_failure.set(work.key, error)
        call_logged("Reporting a failure", self._warn, work.key, error, timed_out)
        return "error"

    def _warn(self, key: Key, error: BaseException, timed_out: bool) -> None:
        self.on_failure(key, failure_warning(error, self.timeout if timed_out else None))


def parse_requeue(result: object, expectation: str) -> tuple[float, int]:
    """Return the delay in seconds and the queue priority that a `Requeue` asks for.

    For anything else, raise a `TypeError` whose message starts with `expectation`.
    """
    if not isinstance(result, Requeue):
        raise TypeError(f"{expectation}, not {type(result).__name__}")
    return to_seconds(result.after, "Requeue's after"), NORMAL if result.urgent else BACKLOG
