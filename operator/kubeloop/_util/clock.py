"""The time that a manager's controllers and tasks go by."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import Protocol


class Cancellable(Protocol):
    """A timer that has been set."""

    def cancel(self) -> None:
        """Keep it from firing, unless it has fired already."""


class Clock(Protocol):
    """What `Manager(clock=...)` takes in place of the system's time, such as a `FakeClock`."""

    def now(self) -> datetime:
        """Return the time, with a time zone."""
        ...

    def call_later(self, seconds: float, callback: Callable[[], object], /) -> Cancellable:
        """Call `callback` on the event loop once `now` has advanced by this much."""
        ...


def remaining(clock: Clock, since: datetime, seconds: float) -> float:
    """Return how much is left of a delay that began at `since`.

    A test moves its clock as soon as it sees a result, which can be before the code that gave the
    result has returned and set its next timer. Counting from that code's start loses no time.
    """
    return max(0.0, seconds - (clock.now() - since).total_seconds())


async def sleep(clock: Clock, seconds: float) -> None:
    """Like `asyncio.sleep`, on a clock."""
    due = asyncio.Event()
    timer = clock.call_later(seconds, due.set)
    try:
        await due.wait()
    finally:
        timer.cancel()
