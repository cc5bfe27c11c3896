"""Starts and stops everything that a manager declared, in order.

    HTTP servers -> caches -> ready -> leader election -> controllers and leader-only tasks

They stop in reverse order, so the Lease is released only after the last reconcile has ended.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from kubeloop._cache.shared import SharedCaches
from kubeloop._controller.cluster import Cluster
from kubeloop._controller.controller import Controller
from kubeloop._manager.endpoints import Endpoints
from kubeloop._manager.health import Health
from kubeloop._manager.leader_election import Elector, LeaderElection
from kubeloop._manager.setups import Setups
from kubeloop._model.errors import Unreachable
from kubeloop._util.exception_groups import sole_cause
from kubeloop._util.tasks import TaskSet, run_until_stopped
from kubeloop._util.timers import Timers

_EVENT_FLUSH_SECONDS = 1.0


@dataclass(kw_only=True, eq=False)
class Runner:
    """Owns every task of a manager. Tasks can be added before `run` or during it."""

    cluster: Cluster
    caches: SharedCaches
    controllers: Mapping[str, Controller[Any]]
    setups: Setups
    endpoints: Endpoints
    health: Health
    ready: asyncio.Event
    election: LeaderElection | None
    on_leadership: Callable[[bool], None]
    drain_seconds: float
    timers: Timers

    replica_tasks: TaskSet = field(default_factory=TaskSet)
    """Run on every replica, once it is ready."""
    leader_tasks: TaskSet = field(default_factory=TaskSet)
    """Run on the leader, and are cancelled as soon as it stops."""
    controller_tasks: TaskSet = field(default_factory=TaskSet)
    """Run on the leader, and get `drain_seconds` to finish their reconciles when it stops."""

    async def run(self, stop: asyncio.Event) -> None:
        """Run until `stop` is set, which can happen during any step."""
        async with AsyncExitStack() as stack:
            await self.endpoints.start(stack)
            if "metrics" in self.endpoints.ports:
                self.caches.tasks.add(self.cluster.metrics.measure_lag)
            await stack.enter_async_context(self.caches.tasks.running())
            if not await run_until_stopped(stop, self._sync_caches):
                return
            await self.endpoints.start_webhooks(stack)  # A setup may have declared the first one.
            self.ready.set()
            self.setups.end_startup()
            background = TaskSet(self.cluster.recorder.run, self.endpoints.serve_late_webhooks)
            await stack.enter_async_context(background.running())
            await stack.enter_async_context(self.replica_tasks.running())
            if self.election:
                elector = Elector(self.cluster.client, self.election)
                if not await run_until_stopped(stop, elector.acquire):
                    return
                await stack.enter_async_context(elector.holding())
                if not await run_until_stopped(stop, self._relist):
                    return
            await self._lead(stop)

    async def _sync_caches(self) -> None:
        """Run the setups of the kinds that are served, then wait for the initial lists."""
        try:
            async with asyncio.timeout(self.timers.cache_sync):
                await self.setups.discovery.run_at_startup()
                async with asyncio.TaskGroup() as group:
                    for cache in self.caches:
                        optional = self.setups.is_optional(cache)
                        group.create_task(cache.sync(patient=False, optional=optional))
        except TimeoutError:
            problems = "; ".join(self.health.startup_problems())
            raise Unreachable(f"not ready after {self.timers.cache_sync} s: {problems}") from None
        except BaseExceptionGroup as errors:
            raise sole_cause(errors, or_first=True) from None  # The user gets one clear line.

    async def _relist(self) -> None:
        """List everything again, since a standby's caches may lack the old leader's last writes.

        This does not wait for an optional API that is down. Only that API's setup waits for it.
        """
        for reflector in self.caches.reflectors():
            reflector.request_list()
        for cache in self.caches:
            if cache.synced:
                await cache.sync(optional=self.setups.is_optional(cache))

    async def _lead(self, stop: asyncio.Event) -> None:
        self.on_leadership(True)
        try:
            async with self.controller_tasks.running(grace=self.drain_seconds):
                async with self.leader_tasks.running():
                    await stop.wait()
                self._close_queues()
        finally:
            self._close_queues()
        await self.cluster.recorder.flush(_EVENT_FLUSH_SECONDS)

    def _close_queues(self) -> None:
        for controller in self.controllers.values():
            controller.queue.close()
