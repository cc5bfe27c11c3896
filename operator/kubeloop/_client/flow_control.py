"""Keeps our own requests from filling the API server's queue, where a Lease renewal would wait.

API Priority and Fairness gives a client some seats and queues the rest of its requests. A slow
admission webhook keeps a seat busy, so a burst of creates can become a queue many seconds long.
"""

import asyncio
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from kubeloop._util.ratelimit import FairSlots

_NAMESPACE_WINDOW = 4
_CLUSTER_WINDOW = 6
_HORIZON_SECONDS = 2.0
_PROMPT_SECONDS = 0.25


class Window:
    """Limits some writes in flight to what the server gets through.

    It allows `smallest`, plus as many as were answered in the last two seconds. The server's queue
    then stays about two seconds long. Each reply makes room for two more requests, so on a healthy
    server the window is wide open within a few round trips.
    """

    def __init__(self, smallest: int, largest: int) -> None:
        self._smallest = smallest
        self.slots = FairSlots(smallest)
        self.answered: deque[float] = deque(maxlen=largest)
        self.sent: dict[Place, float] = {}
        """When each request in flight was sent, earliest first."""

    def resize(self, now: float, overtaken_before: float) -> None:
        """Set the size. A request that a later one has overtaken is in no queue, and is free."""
        while self.answered and self.answered[0] <= now - _HORIZON_SECONDS:
            self.answered.popleft()
        size = self._smallest + len(self.answered)
        for sent in self.sent.values():
            if sent >= overtaken_before:
                break
            size += 1
        self.slots.resize(size)

    def is_idle(self, now: float) -> bool:
        """Tell whether a new window would do as well."""
        recent = self.answered and self.answered[-1] > now - _HORIZON_SECONDS
        return not (recent or self.slots.in_use)


class Place:
    """The windows that one request has a slot in. A read has none."""

    __slots__ = ("windows",)

    def __init__(self) -> None:
        self.windows: list[Window] = []


class Windows:
    """A `Window` for each kind of write, since a webhook slows one and leaves the others fast.

    A write passes its namespace's window, and then the whole cluster's. That one is a little
    wider, so a namespace whose webhook hangs leaves room for the others.
    """

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._windows: dict[tuple[Hashable, str | None], Window] = {}
        self._crowded: set[Window] = set()
        """Those that requests may be waiting for."""
        self._overtaken_before = self._pruned_at = 0.0
        self._now = asyncio.get_running_loop().time

    async def enter(self, place: Place, kind: Hashable, namespace: str, flow: Hashable) -> None:
        """Wait for room. The caller must `leave`, even if this is cancelled."""
        for scope, turn in ((namespace, flow), (None, namespace)):
            window = self._windows.get((kind, scope)) or self._add(kind, scope)
            if window.slots.in_use >= _NAMESPACE_WINDOW:
                window.resize(self._now(), self._overtaken_before)
                self._crowded.add(window)
            await window.slots.acquire(turn)
            place.windows.append(window)

    def sending(self, place: Place) -> float:
        """Note that a request goes out, and return the time."""
        now = self._now()
        for window in place.windows:
            window.sent.pop(place, None)
            window.sent[place] = now
        return now

    def answered(self, place: Place, sent: float) -> None:
        """Note that the server has handled a request. A prompt reply shows that it has no queue."""
        now = self._now()
        for window in place.windows:
            window.answered.append(now)
        if now - sent < _PROMPT_SECONDS and sent > self._overtaken_before:
            self._overtaken_before = sent
            self._crowded = {window for window in self._crowded if window.slots.has_waiters}
            for window in self._crowded:
                window.resize(now, sent)

    def leave(self, place: Place) -> None:
        """Give up a request's slots, however it ended."""
        for window in place.windows:
            window.sent.pop(place, None)
            if window.slots.has_waiters:
                window.resize(self._now(), self._overtaken_before)
            window.slots.release()

    def _add(self, kind: Hashable, namespace: str | None) -> Window:
        now = self._now()
        if now > self._pruned_at + _HORIZON_SECONDS:  # Namespaces come and go.
            self._windows = {key: w for key, w in self._windows.items() if not w.is_idle(now)}
            self._pruned_at = now
        smallest = _CLUSTER_WINDOW if namespace is None else _NAMESPACE_WINDOW
        window = self._windows[kind, namespace] = Window(smallest, self._largest)
        return window


class LeasePriority:
    """Gets a Lease renewal through when the server has queued it behind our other requests."""

    def __init__(self) -> None:
        self._holds: set[object] = set()
        self.clear = asyncio.Event()
        """Set while other requests may be sent."""
        self.clear.set()
        self.in_flight: set[asyncio.Timeout] = set()
        """The time limits of those that are under way. An abandoned one is taken out."""

    @contextmanager
    def renewing(self, *, hold_after: float, abandon_after: float) -> Iterator[None]:
        """If the block is slow, hold back new requests, and later abandon those in flight."""
        loop, claimant = asyncio.get_running_loop(), object()
        hold = loop.call_later(hold_after, self._hold, claimant)
        abandon = loop.call_later(abandon_after, self._abandon)
        try:
            yield
        finally:
            hold.cancel()
            abandon.cancel()
            self._holds.discard(claimant)
            if not self._holds:
                self.clear.set()

    def _hold(self, claimant: object) -> None:
        self._holds.add(claimant)
        self.clear.clear()

    def _abandon(self) -> None:
        while self.in_flight:
            if not (limit := self.in_flight.pop()).expired():
                limit.reschedule(0)
