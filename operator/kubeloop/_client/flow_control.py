"""Limits writes in flight, so that they cannot delay a Lease renewal in the API server's queue.

API Priority and Fairness gives a client some seats and queues the rest of its requests. A slow
admission webhook keeps a seat busy, so a burst of creates can become a queue many seconds long.
`WriteLimiter` keeps that queue short, and `LeasePriority` steps in if a renewal is late anyway.
"""

import asyncio
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile

from kubeloop._model.errors import Unreachable
from kubeloop._util.ratelimit import FairSlots

_NAMESPACE_WINDOW = 4
_CLUSTER_WINDOW = 6
_HORIZON_SECONDS = 2.0
_PROMPT_SECONDS = 0.25
_STUCK_FLOWS = 8
_PATIENCE_SECONDS = 5.0


class Window:
    """Limits one group of writes to the server's recent throughput, like TCP's congestion window.

    It allows `smallest` writes in flight, plus as many as were answered in the last two seconds.
    The server's queue then stays about two seconds long. Each reply frees a slot and adds one, so
    on a healthy server the window doubles with every round trip.

    One that `sheds` keeps a webhook that hangs from holding up every reconcile of its namespace.
    It makes no room for more once eight are stuck. When nothing has been answered for five seconds,
    the writes that would have to wait fail instead, so that their reconciles can say why.
    """

    def __init__(self, smallest: int, largest: int, *, sheds: bool = False) -> None:
        self._smallest, self.sheds = smallest, sheds
        self._last_answer = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self.slots = FairSlots(smallest)
        self.answered: deque[float] = deque(maxlen=largest)
        self.sent: dict[Ticket, float] = {}
        """When each request in flight was sent, earliest first."""

    def resize(self, now: float, overtaken_before: float) -> None:
        """Recompute the size from the recent replies.

        Requests sent before `overtaken_before` each get an extra slot. A later request has had a
        prompt reply, so these are not in the server's queue but stuck elsewhere, as in a webhook.
        """
        while self.answered and self.answered[0] <= now - _HORIZON_SECONDS:
            self.answered.popleft()
        size = self._smallest + len(self.answered)
        stuck = [*takewhile(lambda ticket: self.sent[ticket] < overtaken_before, self.sent)]
        if not (self.sheds and self._has_too_many(stuck)):
            size += len(stuck)
        self.slots.resize(size)

    def record_answer(self, now: float) -> None:
        self.answered.append(now)
        self._last_answer = now

    async def wait_or_shed(self, flow: Hashable) -> None:
        """Wait for a slot of a full window, or raise `Unreachable` if its writes hang."""
        if self._patience_left() <= 0:
            raise _no_answer()
        if self._timer is None:
            self._check_later()
        await self.slots.acquire(flow)

    def _has_too_many(self, stuck: Sequence["Ticket"]) -> bool:
        return not self.answered and len({ticket.flow for ticket in stuck}) >= _STUCK_FLOWS

    def _patience_left(self) -> float:
        now = asyncio.get_running_loop().time()
        oldest = next(iter(self.sent.values()), now)
        return max(oldest, self._last_answer) + _PATIENCE_SECONDS - now

    def _check_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._patience_left(), self._check)

    def _check(self) -> None:
        self._timer = None
        if self._patience_left() <= 0:
            self.slots.turn_away(_no_answer)
        elif self.slots.has_waiters:
            self._check_later()

    def is_idle(self, now: float) -> bool:
        """Tell whether the window has no writes in flight and no recent replies."""
        recent = self.answered and self.answered[-1] > now - _HORIZON_SECONDS
        return not (recent or self.slots.in_use)


def _no_answer() -> Unreachable:
    return Unreachable(
        f"the API server has answered no such write in this namespace for {_PATIENCE_SECONDS:g} s: "
        "look for an admission webhook that hangs"
    )


class Ticket:
    """The windows in which one request holds a slot. A read holds none."""

    __slots__ = ("flow", "windows")

    def __init__(self) -> None:
        self.windows: list[Window] = []
        self.flow: Hashable = None


class WriteLimiter:
    """Keeps a `Window` for each verb and resource, since a webhook slows only those it matches.

    A write needs a slot in its namespace's window, and then in a cluster-wide one. That is a little
    larger, so a namespace whose webhook hangs leaves room for the others.
    """

    def __init__(self, largest: int, *, fair: bool = False) -> None:
        self._largest, self._fair = largest, fair
        self._windows: dict[tuple[Hashable, str | None], Window] = {}
        self._crowded: set[Window] = set()
        """The windows that may have requests waiting."""
        self._overtaken_before = self._pruned_at = 0.0
        self._now = asyncio.get_running_loop().time

    async def enter(self, ticket: Ticket, kind: Hashable, namespace: str, flow: Hashable) -> None:
        """Wait for a slot in both windows. The caller must `leave`, even if this is cancelled."""
        ticket.flow = flow
        for scope, turn in ((namespace, flow), (None, namespace)):
            window = self._windows.get((kind, scope)) or self._add(kind, scope)
            if window.slots.in_use >= _NAMESPACE_WINDOW:
                window.resize(self._now(), self._overtaken_before)
                self._crowded.add(window)
            if window.sheds and window.slots.in_use >= window.slots.size:
                await window.wait_or_shed(turn)
            else:
                await window.slots.acquire(turn)
            ticket.windows.append(window)

    def sending(self, ticket: Ticket) -> float:
        """Record that a request is being sent, and return the time."""
        now = self._now()
        for window in ticket.windows:
            window.sent.pop(ticket, None)
            window.sent[ticket] = now
        return now

    def answered(self, ticket: Ticket, sent: float) -> None:
        """Record a reply. A prompt one shows that the server has no queue, so windows can grow."""
        now = self._now()
        for window in ticket.windows:
            window.record_answer(now)
        if now - sent < _PROMPT_SECONDS and sent > self._overtaken_before:
            self._overtaken_before = sent
            self._crowded = {window for window in self._crowded if window.slots.has_waiters}
            for window in self._crowded:
                window.resize(now, sent)

    def leave(self, ticket: Ticket) -> None:
        """Release a request's slots, however it ended."""
        for window in ticket.windows:
            window.sent.pop(ticket, None)
            if window.slots.has_waiters:
                window.resize(self._now(), self._overtaken_before)
            window.slots.release()

    def _add(self, kind: Hashable, namespace: str | None) -> Window:
        now = self._now()
        if now > self._pruned_at + _HORIZON_SECONDS:  # Namespaces come and go.
            self._windows = {key: w for key, w in self._windows.items() if not w.is_idle(now)}
            self._pruned_at = now
        smallest = _CLUSTER_WINDOW if namespace is None else _NAMESPACE_WINDOW
        sheds = self._fair and namespace is not None
        window = self._windows[kind, namespace] = Window(smallest, self._largest, sheds=sheds)
        return window


class LeasePriority:
    """Pauses and then aborts other requests while a Lease renewal is queued behind them."""

    def __init__(self) -> None:
        self._holds: set[object] = set()
        self.may_send = asyncio.Event()
        """Set while other requests may be sent."""
        self.may_send.set()
        self.in_flight: set[asyncio.Timeout] = set()
        """The timeouts of the requests in flight. To abandon one, it is removed and expired."""

    @contextmanager
    def renewing(self, *, hold_after: float, abandon_after: float) -> Iterator[None]:
        """Give priority to the renewal that the block makes.

        After `hold_after` seconds, new requests wait until the block ends. After `abandon_after`
        seconds, the requests in flight are abandoned, which frees their seats on the server.
        """
        loop, renewal = asyncio.get_running_loop(), object()
        hold = loop.call_later(hold_after, self._hold, renewal)
        abandon = loop.call_later(abandon_after, self._abandon)
        try:
            yield
        finally:
            hold.cancel()
            abandon.cancel()
            self._holds.discard(renewal)
            if not self._holds:
                self.may_send.set()

    def _hold(self, renewal: object) -> None:
        self._holds.add(renewal)
        self.may_send.clear()

    def _abandon(self) -> None:
        while self.in_flight:
            if not (limit := self.in_flight.pop()).expired():
                limit.reschedule(0)
