"""Predicts the priority and overhead that admission gives a pod, for a PodGroup's `minResources`.

They come from its PriorityClass and RuntimeClass. Those are listed on demand and not watched,
because few jobs name one, and an operator confined to a namespace may lack permission to read them.
"""

import logging
import time
from collections.abc import Set
from typing import Generic, TypeVar

from pydantic import Field

from kubeloop import Forbidden, Manager, Model, Resource
from trainop.jobs import ResolvedJob
from trainop.scheduling.minimum import min_available
from trainop.scheduling.podspec import Quantities, SchedulingSpec

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Resource)

_CACHE_SECONDS = 300


class PriorityClass(
    Resource, group="scheduling.k8s.io", plural="priorityclasses", namespaced=False
):
    value: int = 0
    global_default: bool = False


class Overhead(Model):
    pod_fixed: Quantities = Field(default_factory=dict)


class RuntimeClass(Resource, group="node.k8s.io", plural="runtimeclasses", namespaced=False):
    overhead: Overhead = Overhead()


class _CachedList(Generic[R]):
    """All objects of one cluster-scoped kind, as they were last listed."""

    def __init__(self, manager: Manager, model: type[R]) -> None:
        manager.needs(model, "list")
        self.by_name: dict[str, R] = {}
        self._client, self._model = manager.client, model
        self._stale_at = 0.0
        self._forbidden = False

    async def refresh(self, names: Set[str]) -> None:
        """List again if one of `names` is unknown, or the last list has expired."""
        known = self._forbidden or names <= self.by_name.keys()
        if not names or (known and time.monotonic() < self._stale_at):
            return
        try:
            listed = await self._client.list(self._model)
        except Forbidden:
            if not self._forbidden:
                plural = self._model.resource_type.plural
                log.warning("no permission to list %s, so PodGroups ignore them", plural)
            self._forbidden = True
        else:
            self.by_name, self._forbidden = {each.metadata.name: each for each in listed}, False
        self._stale_at = time.monotonic() + _CACHE_SECONDS


class Classes:
    """A cache of the cluster's PriorityClasses and RuntimeClasses."""

    def __init__(self, manager: Manager) -> None:
        self._priorities = _CachedList(manager, PriorityClass)
        self._runtimes = _CachedList(manager, RuntimeClass)

    async def look_up(self, job: ResolvedJob) -> None:
        """Read the classes that affect the job's `minResources`, if any do."""

        def named(field: str) -> set[str]:
            return {name for role in job.roles.values() if (name := role.pod_spec.get(field))}

        await self._runtimes.refresh(named("runtimeClassName"))
        if min_available(job) < job.size:
            await self._priorities.refresh(named("priorityClassName"))

    def admit(self, spec: SchedulingSpec) -> SchedulingSpec:
        """Return the template with the `priority` and `overhead` that its pods will get."""
        runtime = self._runtimes.by_name.get(spec.runtime_class_name)
        overhead = runtime.overhead.pod_fixed if runtime else spec.overhead
        priority = self._priority(spec.priority_class_name)
        return spec.model_copy(update={"priority": priority, "overhead": overhead})

    def _priority(self, name: str) -> int:
        classes = self._priorities.by_name
        if name:
            return classes[name].value if name in classes else 0
        return min((each.value for each in classes.values() if each.global_default), default=0)
