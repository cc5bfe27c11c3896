"""Keeps our own requests from filling the API server's queue, where a Lease renewal would wait.

API Priority and Fairness gives a client some seats and queues the rest of its requests. A slow
admission webhook keeps a seat busy, so a burst of creates can become a queue many seconds long.
"""

import asyncio
import itertools
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from kubeloop.limits import FairSlots

_INITIAL_WINDOW = 4
_HORIZON_SECONDS = 2.0
_PROMPT_SECONDS = 0.25


class Window:
    """Limits the writes in flight of one verb and resource to what the server gets through.

    It allows four, plus as many as were answered in the last two seconds. The server's queue then
    stays about two seconds long. Each reply makes room for two more requests, so on a healthy
    server the window is wide open within a few round trips.
    """

    def __init__(self, largest: int) -> None:
        self.slots = FairSlots(_INITIAL_WINDOW)
        self.answered: deque[float] = deque(maxlen=largest)
        self.sent: dict[object, float] = {}
        """When each request in flight was sent, earliest first."""

    def resize(self, now: float, overtaken_before: float) -> None:
        """Set the size. A request that a later one has overtaken is in no queue, and is free."""
        while self.answered and self.answered[0] < now - _HORIZON_SECONDS:
            self.answered.popleft()
        overtaken = itertools.takewhile(lambda sent: sent < overtaken_before, self.sent.values())
        self.slots.resize(_INITIAL_WINDOW + len(self.answered) + sum(1 for _ in overtaken))


class Windows:
    """A `Window` for each kind of write, since a webhook slows one and leaves the others fast."""

    def __init__(self, largest: int) -> None:
        self._windows: defaultdict[Hashable, Window] = defaultdict(lambda: Window(largest))
        self._overtaken_before = 0.0
        self._now = asyncio.get_running_loop().time

    async def enter(self, kind: Hashable, flow: Hashable) -> Window:
        """Wait for room. The caller must `leave` the window that is returned."""
        window = self._windows[kind]
        window.resize(self._now(), self._overtaken_before)
        await window.slots.acquire(flow)
        return window

    def sending(self, window: Window | None, ticket: object) -> float:
        """Note that a request goes out, and return the time. A read has no window."""
        now = self._now()
        if window:
            window.sent.pop(ticket, None)
            window.sent[ticket] = now
        return now

    def answered(self, window: Window | None, sent: float) -> None:
        """Note that the server has handled a request. A prompt reply shows that it has no queue."""
        now = self._now()
        if window:
            window.answered.append(now)
        if now - sent < _PROMPT_SECONDS and sent > self._overtaken_before:
            self._overtaken_before = sent
            for other in self._windows.values():
                if other.slots.has_waiters:
                    other.resize(now, sent)

    def leave(self, window: Window, ticket: object) -> None:
        """Give up a request's place, however it ended."""
        window.sent.pop(ticket, None)
        window.resize(self._now(), self._overtaken_before)
        window.slots.release()


class RightOfWay:
    """Gets a Lease renewal through when the server has queued it behind our other requests."""

    def __init__(self) -> None:
        self._holds: set[object] = set()
        self.clear = asyncio.Event()
        """Set while other requests may be sent."""
        self.clear.set()
        self.in_flight: set[asyncio.Timeout] = set()
        """The time limits of those that are under way. An abandoned one is taken out."""

    @contextmanager
    def claim(self, *, hold_after: float, abandon_after: float) -> Iterator[None]:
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
