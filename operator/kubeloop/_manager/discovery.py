"""Finds out when the cluster starts to serve the kinds that `Manager.when_served` waits for."""

import asyncio
import logging
from collections.abc import Callable
from typing import TypeAlias

from kubeloop._client.client import Client
from kubeloop._controller.recorder import CoreEvent
from kubeloop._model.errors import ApiError, KubeError, is_outage
from kubeloop._model.resource import Resource, ResourceType
from kubeloop._util.backoff import backoff
from kubeloop._util.timers import Timers

log = logging.getLogger("kubeloop.setups")

Setup: TypeAlias = Callable[[], object]


class Discovery:
    """Holds each setup until the cluster serves its kind, then passes it to `run_setup`."""

    def __init__(self, client: Client, timers: Timers, run_setup: Callable[[Setup], None]) -> None:
        self.api_versions: set[str] = set()
        """The `apiVersion` of every kind that a setup was registered for."""
        self.pending: list[tuple[type[Resource], Setup]] = []
        self._client, self._timers, self._run_setup = client, timers, run_setup
        self._down_at_startup: set[ResourceType] = set()

    def add(self, model: type[Resource], setup: Setup) -> None:
        """Register a setup."""
        self.api_versions.add(model.resource_type.api_version)
        self.pending.append((model, setup))

    async def run_at_startup(self) -> None:
        """Run the setups of the kinds that are served, in the order of their registration.

        If the whole API server is down, this waits for it. If only one API is, it does not.
        """
        if await self._discover_all():
            while not await self._core_api_answers():  # noqa: ASYNC110 - it polls the server.
                await asyncio.sleep(1)
            self._down_at_startup = await self._discover_all()

    async def poll(self, model: type[Resource]) -> None:
        """Ask for one kind until it is served, then run its setups. Errors are retried sooner."""
        resource, failures, interval = model.resource_type, 0, self._timers.discovery_interval
        delay = min(1.0, interval) if resource in self._down_at_startup else interval
        while any(each.resource_type == resource for each, _ in self.pending):
            await asyncio.sleep(delay)
            try:
                served = await self._client.serves(model)
            except Exception as error:
                level = logging.DEBUG if failures else logging.WARNING
                log.log(level, "Discovery of %s failed: %s", resource.api_version, error)
                delay, failures = backoff(failures, first=1, longest=interval), failures + 1
                continue
            delay, failures = interval, 0
            if served:
                self._run_setups({resource})

    async def _discover_all(self) -> set[ResourceType]:
        """Run the setups of all pending kinds that are served. Return the kinds whose API is down.

        A setup can register further setups, so this repeats until no kind is new.
        """
        answers: dict[ResourceType, asyncio.Task[bool | None]] = {}
        while new := [model for model, _ in self.pending if model.resource_type not in answers]:
            async with asyncio.TaskGroup() as group:
                for resource, model in {each.resource_type: each for each in new}.items():
                    answers[resource] = group.create_task(self._is_served(model))
            self._run_setups({resource for resource, task in answers.items() if task.result()})
        return {resource for resource, task in answers.items() if task.result() is None}

    async def _is_served(self, model: type[Resource]) -> bool | None:
        """Tell whether a kind is served, or return `None` if its API is down.

        An error that waiting would not fix, such as a 401, is raised.
        """
        try:
            async with asyncio.timeout(self._timers.discovery_timeout):
                return await self._client.serves(model)
        except Exception as error:
            if isinstance(error, ApiError) and not is_outage(error):
                raise
            return None

    async def _core_api_answers(self) -> bool:
        try:
            await self._client.serves(CoreEvent)
        except KubeError as error:
            if is_outage(error) and self._client.transport.has_answered:
                return False
            raise
        return True

    def _run_setups(self, served: set[ResourceType]) -> None:
        while due := [entry for entry in self.pending if entry[0].resource_type in served]:
            for entry in due:
                self.pending.remove(entry)
                self._run_setup(entry[1])
