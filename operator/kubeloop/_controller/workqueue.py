"""A priority queue of keys, which removes duplicates and gives a key to one worker at a time."""

import asyncio
from collections import deque
from dataclasses import dataclass
from functools import partial

from kubeloop._controller.ready_keys import ReadyKeys
from kubeloop._model.resource import Key
from kubeloop._util.backoff import backoff
from kubeloop._util.clock import Cancellable, Clock
from kubeloop._util.fair_share import FairShare

NORMAL = 0
BACKLOG = -100
"""The priority of objects that have not changed, as after a restart. Real changes go first."""

MAX_RETRY_SECONDS = 1000.0
"""The default cap on the backoff, as in client-go."""


@dataclass(frozen=True, slots=True)
class WorkItem:
    """A key that a worker holds until it calls `done`."""

    key: Key
    priority: int
    due: float
    started: float


@dataclass(slots=True)
class _Timer:
    """Makes a key due later."""

    due: tuple[bool, float]
    """Whether it is on the queue's `clock`, and its time. A timer in real time counts as sooner."""
    priority: int
    handle: Cancellable


class WorkQueue:
    """Holds the keys to reconcile, each at most once, like client-go's rate-limiting queue.

    Adding a key that is already waiting keeps the earlier time and the higher priority. Adding one
    that a worker holds causes exactly one more reconcile after `done`. With a `share`, the workers
    are shared fairly among namespaces, and each must say when it is `free` again. With a `clock`,
    delays go by that, but the backoff after a failure stays in real time.
    """

    def __init__(
        self,
        max_retry_seconds: float = MAX_RETRY_SECONDS,
        share: FairShare | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._max_retry_seconds, self._share = max_retry_seconds, share
        self.clock = clock
        self.active: dict[Key, WorkItem] = {}
        self.adds = 0
        self.retries = 0
        self._ready: dict[int, ReadyKeys] = {}
        self._dirty: dict[Key, int] = {}  # The priority of each key added while it is active.
        self._timers: dict[Key, _Timer] = {}
        self._failures: dict[Key, int] = {}
        self._idle_workers: deque[asyncio.Future[None]] = deque()
        self._closed = False

    def add(
        self, key: Key, *, after: float = 0.0, priority: int = NORMAL, real_time: bool = False
    ) -> None:
        """Make a key due in `after` seconds, unless it is already due sooner."""
        if self._closed:
            return
        if key in self._dirty:
            self._dirty[key] = max(priority, self._dirty[key])
        elif not self._promote(key, priority):
            self._schedule(key, after, priority, None if real_time else self.clock)

    def retry(self, key: Key, *, priority: int = NORMAL) -> None:
        """Add a key that failed, after 5 ms doubled for each failure in a row, up to the cap."""
        failures = self._failures.get(key, 0)
        self._failures[key] = failures + 1
        self.retries += 1
        delay = backoff(failures, first=0.005, longest=self._max_retry_seconds)
        self.add(key, after=delay, priority=priority, real_time=True)

    def forget(self, key: Key) -> None:
        """Drop a key's count of failures."""
        self._failures.pop(key, None)

    def discard(self, key: Key) -> None:
        """Drop a key's count of failures and its timer, because its object is gone."""
        self.forget(key)
        if timer := self._timers.pop(key, None):
            timer.handle.cancel()

    async def get(self) -> WorkItem | None:
        """Wait for the most urgent key. Return `None` once the queue is closed."""
        loop = asyncio.get_running_loop()
        while not self._closed:
            for priority in sorted(self._ready, reverse=True):
                if taken := self._ready[priority].take():
                    key, due = taken
                    if self._share:
                        self._share.take(key[0])
                    work = self.active[key] = WorkItem(key, priority, due, loop.time())
                    return work
            self._idle_workers.append(wake_up := loop.create_future())
            try:
                await wake_up
            except asyncio.CancelledError:
                self._wake_one()
                raise
        return None

    def free(self, key: Key) -> None:
        """Note that a key's worker has finished with it, which may be some time before `done`."""
        if self._share:
            self._share.give_back(key[0])
            if any(self._ready.values()):  # The shares of the others may have grown.
                self._wake_one()

    def done(self, key: Key) -> None:
        """Give back a key that `get` returned."""
        del self.active[key]
        if key in self._dirty:
            self._make_ready(key, self._dirty.pop(key))

    def close(self) -> None:
        """Hand out no more work, and end every waiting `get`."""
        self._closed = True
        for key in list(self._timers):
            self.discard(key)
        while self._idle_workers:
            self._wake_one()

    def depths(self) -> dict[int, int]:
        """Return how many keys are due, by priority."""
        return {NORMAL: 0} | {priority: len(keys) for priority, keys in self._ready.items()}

    def ages(self) -> list[float]:
        """Return how many seconds ago each active key was given to a worker."""
        return [asyncio.get_running_loop().time() - work.started for work in self.active.values()]

    def remembered(self) -> set[Key]:
        """Return every key that the queue has any state for. Tests use it to find leaks."""
        due = (key for keys in self._ready.values() for key in keys)
        return {*due, *self.active, *self._dirty, *self._timers, *self._failures}

    def _promote(self, key: Key, priority: int) -> bool:
        """Raise the priority of a key that is due already. Return whether it is."""
        for current, keys in self._ready.items():
            if key in keys:
                if priority > current:
                    self._ready_at(priority).add(key, keys.remove(key))
                return True
        return False

    def _schedule(self, key: Key, after: float, priority: int, clock: Clock | None) -> None:
        loop = asyncio.get_running_loop()
        due = (True, clock.now().timestamp() + after) if clock else (False, loop.time() + after)
        if timer := self._timers.pop(key, None):
            priority = max(priority, timer.priority)
            if after > 0 and timer.due <= due:
                timer.priority = priority
                self._timers[key] = timer
                return
            timer.handle.cancel()
        if after > 0:
            handle = (clock or loop).call_later(after, partial(self._on_timer, key))
            self._timers[key] = _Timer(due, priority, handle)
            return
        self.adds += 1
        if key in self.active:
            self._dirty[key] = priority
        else:
            self._make_ready(key, priority)

    def _on_timer(self, key: Key) -> None:
        self.add(key, priority=self._timers.pop(key).priority)

    def _make_ready(self, key: Key, priority: int) -> None:
        self._ready_at(priority).add(key, asyncio.get_running_loop().time())
        if self._share is None or self._share.allows(key[0]):
            self._wake_one()

    def _ready_at(self, priority: int) -> ReadyKeys:
        if priority not in self._ready:
            self._ready[priority] = ReadyKeys(self._share)
        return self._ready[priority]

    def _wake_one(self) -> None:
        while self._idle_workers:
            if not (wake_up := self._idle_workers.popleft()).done():
                wake_up.set_result(None)
                return
