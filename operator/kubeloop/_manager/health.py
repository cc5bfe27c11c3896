"""The checks behind `/healthz` and `/readyz`. Each returns its problems, one line for each."""

import asyncio
from dataclasses import dataclass

from kubeloop._cache.shared import SharedCaches
from kubeloop._manager.setups import Setups


@dataclass(frozen=True)
class Health:
    """Judges a manager by the state of its watches and setups."""

    caches: SharedCaches
    setups: Setups
    ready: asyncio.Event

    def liveness_problems(self) -> list[str]:
        """List the watches that are stuck, which a restart of the process might fix."""
        stuck = (watch for watch in self.caches.reflectors() if watch.stuck)
        return [f"the watch of {watch} is stuck: {watch.error or 'no progress'}" for watch in stuck]

    def readiness_problems(self) -> list[str]:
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
