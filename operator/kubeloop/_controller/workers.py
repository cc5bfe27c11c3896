"""Takes keys from a queue to a function, and turns each outcome into what happens next."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from kubeloop._cache.read_your_writes import PendingWrites
from kubeloop._client.context import Scope, current_scope
from kubeloop._controller.metrics import ControllerMetrics
from kubeloop._controller.workqueue import BACKLOG, NORMAL, Work, WorkQueue
from kubeloop._model.errors import Conflict, KubeError, NotLeader
from kubeloop._model.resource import Key
from kubeloop._util.callbacks import is_interruption, to_seconds
from kubeloop._util.exception_groups import sole_cause
from kubeloop._util.tasks import run_in_own_task

log = logging.getLogger("kubeloop.controller")

_MUST_RETURN = "a reconciler or finalizer must return None or a Requeue"


@dataclass(frozen=True, slots=True)
class Requeue:
    """Return this from a reconciler to run again after some seconds, or a `timedelta`.

    With no delay, or a negative one, it runs again with the back-off of a failed reconcile.
    A change that comes first replaces the timer, so every run must ask for its deadline anew.
    """

    after: float | timedelta = 0.0
    urgent: bool = True
    """If false, the object is reconciled only when no urgent work is due."""


class Terminal(Exception):
    """Raise this from a reconciler when retrying cannot help. The next change still wakes it."""


@dataclass(frozen=True)
class Workers:
    """The running half of a controller."""

    name: str
    count: int
    timeout: float | None
    queue: WorkQueue
    metrics: ControllerMetrics
    handle: Callable[[Key], Awaitable[object]]
    new_log: Callable[[], PendingWrites]
    released: Callable[[Key], None]

    async def run(self) -> None:
        """Work until the queue is closed and the running reconciles have ended."""
        holds: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:

            def hold(work: Work, writes: PendingWrites) -> None:
                holds.add(task := group.create_task(self._hold(work, writes)))
                task.add_done_callback(holds.discard)

            await asyncio.wait([group.create_task(self._work(hold)) for _ in range(self.count)])
            for task in holds:
                task.cancel()

    async def _work(self, hold: Callable[[Work, PendingWrites], None]) -> None:
        while work := await self.queue.get():
            writes = self.new_log()
            token = current_scope.set(Scope(self.name, work.key, writes))
            try:
                if not await run_in_own_task(partial(self._measure, work)):
                    error = RuntimeError("the reconcile's task was cancelled")
                    self.metrics.results[self._failed(work, error, False)].inc()
            finally:
                current_scope.reset(token)
            if self._must_hold(writes):
                hold(work, writes)  # The key waits, but the worker is free.
            else:
                self._release(work)

    def _must_hold(self, writes: PendingWrites) -> bool:
        return not writes.visible()

    async def _hold(self, work: Work, writes: PendingWrites) -> None:
        await writes.catch_up()
        self._release(work)

    def _release(self, work: Work) -> None:
        self.metrics.held.observe(asyncio.get_running_loop().time() - work.started)
        self.queue.done(work.key)
        self.released(work.key)

    async def _measure(self, work: Work) -> None:
        self.metrics.waited.observe(work.started - work.due)
        self.metrics.busy.inc()
        started = time.perf_counter()
        try:
            self.metrics.results[await self._reconcile(work)].inc()
        finally:
            self.metrics.busy.dec()
            self.metrics.seconds.observe(time.perf_counter() - started)

    async def _reconcile(self, work: Work) -> str:
        try:
            async with asyncio.timeout(self.timeout) as limit:
                result = await self.handle(work.key)
                requeue = None if result is None else parse_requeue(result, _MUST_RETURN)
        except BaseException as error:
            if is_interruption(error):
                raise
            return self._failed(work, sole_cause(error), limit.expired())
        if requeue is None:
            self.queue.forget(work.key)
            return "success"
        delay, priority = requeue
        if delay <= 0:
            self.queue.retry(work.key, priority=priority)
            return "requeue"
        self.queue.forget(work.key)
        if delay < math.inf:
            self.queue.add(work.key, after=delay, priority=priority)
        return "requeue_after"

    def _failed(self, work: Work, error: BaseException, timed_out: bool) -> str:
        if isinstance(error, Terminal):
            log.error("Reconcile failed, and will not be retried: %s", error)
            self.metrics.errors.inc()
            self.metrics.terminal.inc()
            self.queue.forget(work.key)
            return "error"
        self.queue.retry(work.key, priority=work.priority)
        if isinstance(error, Conflict | NotLeader):
            log.debug("Reconcile was overtaken: %s", error)
            return "requeue"
        self.metrics.errors.inc()
        if timed_out:
            log.error("Reconcile was cancelled after %s s", self.timeout)
            self.metrics.timeouts.inc()
        elif isinstance(error, KubeError):
            log.error("Reconcile failed: %s", error)
        else:
            log.error("Reconcile failed", exc_info=error)
            self.metrics.panics.inc()
        return "error"


def parse_requeue(result: object, expectation: str) -> tuple[float, int]:
    """Return the delay in seconds and the queue priority that a `Requeue` asks for.

    For anything else, raise a `TypeError` whose message starts with `expectation`.
    """
    if not isinstance(result, Requeue):
        raise TypeError(f"{expectation}, not {type(result).__name__}")
    return to_seconds(result.after, "Requeue's after"), NORMAL if result.urgent else BACKLOG
