"""The set-up functions of `Manager.when_served`, and the discovery that they wait for."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kubeloop._cache.cache import Cache
from kubeloop._client.client import Client
from kubeloop._controller.recorder import CoreEvent
from kubeloop._model.errors import ApiError, KubeError, is_outage
from kubeloop._model.resource import Resource, ResourceType
from kubeloop._util.backoff import backoff

log = logging.getLogger("kubeloop.setups")

START_UP_TIMEOUT_SECONDS = 5.0
"""How long the start waits for one API's discovery. After that it is awaited in the background."""


@dataclass(eq=False)
class Declarations:
    """What one set-up declared, or what the program declared outside any.

    Its controllers, tasks and webhooks wait for its caches only, so set-ups are independent.
    """

    caches: set[Cache[Any]] = field(default_factory=set)
    failed: bool = False
    """Whether the set-up raised. What it declared until then is incomplete, and must not run."""

    async def usable(self, *, caught_up: bool = False) -> bool:
        """Wait until the caches are synced and return true, or return false if it failed.

        With `caught_up`, also wait for the new lists that a leader starts with.
        """
        for cache in () if self.failed else list(self.caches):
            if caught_up or not cache.synced:
                await cache.sync()
        return not self.failed


class OptionalKinds:
    """Holds each set-up until the cluster serves its kind, then passes it to `run_setup`."""

    def __init__(self, client: Client, run_setup: Callable[[Callable[[], object]], None]) -> None:
        self.apis: set[str] = set()
        """The `apiVersion` of every kind that a set-up was registered for."""
        self.pending: list[tuple[type[Resource], Callable[[], object]]] = []
        self._client, self._run_setup = client, run_setup
        self._down_at_start: set[ResourceType] = set()

    def add(self, model: type[Resource], setup: Callable[[], object]) -> None:
        """Register a set-up."""
        self.apis.add(model.resource_type.api_version)
        self.pending.append((model, setup))

    async def discover_at_start(self) -> None:
        """Run the set-ups of the kinds that are served, in the order of their registration.

        This waits through an outage of the whole API server, but not through that of one API.
        """
        if await self._discover_all():
            while not await self._core_api_answers():  # noqa: ASYNC110 - it polls the server.
                await asyncio.sleep(1)
            self._down_at_start = await self._discover_all()

    async def poll(self, model: type[Resource], interval: float) -> None:
        """Ask for one kind until it is served, then run its set-ups. Errors are retried sooner."""
        resource, failures = model.resource_type, 0
        delay = min(1.0, interval) if resource in self._down_at_start else interval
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
        """Ask for all pending kinds at once, and return those whose API is down."""
        answers: dict[ResourceType, asyncio.Task[bool | None]] = {}
        while new := [model for model, _ in self.pending if model.resource_type not in answers]:
            async with asyncio.TaskGroup() as group:
                for resource, model in {each.resource_type: each for each in new}.items():
                    answers[resource] = group.create_task(self._is_served(model))
            self._run_setups({resource for resource, task in answers.items() if task.result()})
        return {resource for resource, task in answers.items() if task.result() is None}

    async def _is_served(self, model: type[Resource]) -> bool | None:
        """Return `None` if the API is down. Raise what waiting would not fix, such as a 401."""
        try:
            async with asyncio.timeout(START_UP_TIMEOUT_SECONDS):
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
