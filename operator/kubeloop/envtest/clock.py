"""A clock that a test moves."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kubeloop._util.callbacks import to_seconds


@dataclass(eq=False)
class _Timer:
    due: float
    callback: Callable[[], object]
    pending: "dict[_Timer, None]"

    def cancel(self) -> None:
        self.pending.pop(self, None)


class FakeClock:
    """A `Clock` that stands still until `advance` is called. Pass it as `Manager(clock=...)`.

    It starts at `start`, or else at the real time, since the API server stamps objects with that.
    """

    def __init__(self, start: datetime | None = None) -> None:
        if start is not None and start.tzinfo is None:
            raise ValueError("the start needs a time zone, such as tzinfo=UTC")
        self._start, self._elapsed = (start or datetime.now(UTC)).astimezone(UTC), 0.0
        self._pending: dict[_Timer, None] = {}

    def now(self) -> datetime:
        """Return the time in UTC."""
        return self._start + timedelta(seconds=self._elapsed)

    def advance(self, by: float | timedelta) -> None:
        """Move forward, and fire the timers that are due. Their reconciles run afterwards."""
        if (seconds := to_seconds(by, "by")) < 0:
            raise ValueError("a clock cannot go back")
        self._elapsed += seconds
        self._fire_due()

    def call_later(self, seconds: float, callback: Callable[[], object], /) -> _Timer:
        """Set a timer. The manager calls this."""
        timer = _Timer(self._elapsed + seconds, callback, self._pending)
        self._pending[timer] = None
        if seconds <= 0:
            asyncio.get_running_loop().call_soon(self._fire_due)
        return timer

    def _fire_due(self) -> None:
        latest = self._elapsed + 5e-7  # `now` is rounded to microseconds.
        for timer in sorted(self._pending, key=lambda timer: timer.due):
            if timer.due <= latest and timer in self._pending:
                timer.cancel()
                timer.callback()
