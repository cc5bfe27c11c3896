"""Concurrency and rate limiters."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager


class FairSlots:
    """A semaphore that serves its waiting flows round-robin.

    A flow is any hashable key, and the client uses one for each reconcile. A flow with thousands of
    waiting requests then gets no more of the freed slots than one with four.
    """

    def __init__(self, size: int) -> None:
        if size < 1:
            raise ValueError("at least one request must be allowed in flight")
        self._size = self._free = size
        self._waiting: OrderedDict[Hashable, deque[asyncio.Future[None]]] = OrderedDict()

    @property
    def size(self) -> int:
        """The number of slots."""
        return self._size

    @property
    def in_use(self) -> int:
        """The number of slots taken. After a `resize`, it can exceed `size`."""
        return self._size - self._free

    @property
    def has_waiters(self) -> bool:
        """Whether some flow is waiting for a slot."""
        return bool(self._waiting)

    def resize(self, size: int) -> None:
        """Change the number of slots. Those in use beyond it go away as they are released."""
        self._free += size - self._size
        self._size = size
        self._hand_out()

    async def acquire(self, flow: Hashable) -> None:
        """Take a slot, once it is this flow's turn."""
        if self._free > 0:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(flow, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not (turn.cancelled() or turn.exception()):
                self.release()
            raise

    def release(self) -> None:
        """Hand a slot to the flow that has gone longest without one."""
        self._free += 1
        self._hand_out()

    def turn_away(self, error: Callable[[], Exception]) -> None:
        """Have every `acquire` that is waiting raise an error."""
        for turn in (turn for turns in self._waiting.values() for turn in turns):
            if not turn.cancelled():
                turn.set_exception(error())
        self._waiting.clear()

    def _hand_out(self) -> None:
        while self._waiting and self._free > 0:
            flow, turns = self._waiting.popitem(last=False)
            turn = turns.popleft()
            if turns:
                self._waiting[flow] = turns
            if not turn.cancelled():
                turn.set_result(None)
                self._free -= 1


class TokenBucket:
    """Allows `burst` operations at once, and `rate` per second on average."""

    __slots__ = ("_burst", "_rate", "_tokens", "_updated")

    def __init__(self, rate: float, burst: int) -> None:
        if rate <= 0 or burst < 1:
            raise ValueError("a rate limit needs a positive rate and a burst of at least 1")
        self._rate, self._burst = rate, burst
        self._tokens, self._updated = float(burst), asyncio.get_running_loop().time()

    def try_take(self) -> bool:
        """Take a token if there is one."""
        self._refill()
        if allowed := self._tokens >= 1:
            self._tokens -= 1
        return allowed

    async def take(self) -> None:
        """Take a token, waiting in line for it."""
        self._refill()
        self._tokens -= 1
        if self._tokens < 0:
            await asyncio.sleep(-self._tokens / self._rate)

    def _refill(self) -> None:
        now = asyncio.get_running_loop().time()
        self._tokens = min(self._burst, self._tokens + (now - self._updated) * self._rate)
        self._updated = now


class ExpiringSemaphore:
    """A semaphore whose slots free themselves after `seconds`, so a hung task blocks no others."""

    def __init__(self, size: int, seconds: float) -> None:
        self._slots, self._seconds = asyncio.Semaphore(size), seconds

    def slot(self) -> AbstractAsyncContextManager[None]:
        """Wait for a slot, and hold it until the block ends or the slot expires."""
        return _ExpiringSlot(self._slots, self._seconds)


class _ExpiringSlot:
    def __init__(self, slots: asyncio.Semaphore, seconds: float) -> None:
        self._slots, self._seconds = slots, seconds
        self._expiry: asyncio.TimerHandle | None = None
        """Set while the slot is held."""

    async def __aenter__(self) -> None:
        await self._slots.acquire()
        self._expiry = asyncio.get_running_loop().call_later(self._seconds, self._release)

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        if self._expiry is not None:
            self._expiry.cancel()
            self._expiry = None
            self._slots.release()
