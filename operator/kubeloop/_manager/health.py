"""The checks behind `/healthz` and `/readyz`. Each returns its problems, one line for each."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, cast

from kubeloop._cache.shared import SharedCaches
from kubeloop._manager.setups import Setups
from kubeloop._util.callbacks import await_if_needed, is_interruption

log = logging.getLogger("kubeloop.manager")

Check: TypeAlias = Callable[[], Awaitable[bool] | bool]


@dataclass(frozen=True)
class Health:
    """Judges a manager by the state of its watches and setups, and by the program's own checks."""

    caches: SharedCaches
    setups: Setups
    ready: asyncio.Event
    check_timeout: float
    liveness_checks: list[Check] = field(default_factory=list)
    readiness_checks: list[Check] = field(default_factory=list)

    async def liveness_problems(self) -> list[str]:
        """List the stuck watches and the failing checks, which a restart might fix."""
        stuck = (watch for watch in self.caches.reflectors() if watch.stuck)
        problems = [f"the watch of {w} is stuck: {w.error or 'no progress'}" for w in stuck]
        return problems + await self._failures(self.liveness_checks)

    async def readiness_problems(self) -> list[str]:
        """List the problems of startup, or once there are none, the failing checks."""
        return self.startup_problems() or await self._failures(self.readiness_checks)

    def startup_problems(self) -> list[str]:
        """List the caches that have not synced, and the setups that failed during startup."""
        unsynced = (
            watch
            for cache in self.caches
            for watch in cache.watches.values()
            if not watch.established and not (watch.unavailable and self.setups.is_optional(cache))
        )
        problems = [f"{watch} are not synced: {watch.error or 'listing'}" for watch in unsynced]
        problems += ["a when_served setup failed: see the log"] * self.setups.failures_at_startup
        return problems or ([] if self.ready.is_set() else ["starting"])

    async def _failures(self, checks: Sequence[Check]) -> list[str]:
        return [problem for check in checks if (problem := await self._failure(check))]

    async def _failure(self, check: Check) -> str | None:
        name = getattr(check, "__name__", "a check")
        try:
            async with asyncio.timeout(self.check_timeout) as limit:
                passed = await await_if_needed(cast("Awaitable[object]", check()))
        except BaseException as error:
            if is_interruption(error):
                raise
            if limit.expired():
                return f"{name} gave no answer in {self.check_timeout:g} s"
            log.error("The health check %s failed", name, exc_info=error)
            return f"{name} raised {type(error).__name__}: see the log"  # Anyone may probe.
        if not isinstance(passed, bool):
            return f"{name} must return True or False, not {type(passed).__name__}"
        return None if passed else f"{name} is false"
