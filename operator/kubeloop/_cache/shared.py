"""A manager's caches, shared so that each selection of objects is watched only once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kubeloop._cache.cache import Cache
from kubeloop._cache.store import Store
from kubeloop._client.client import Client
from kubeloop._client.reflector import Reflector
from kubeloop._model.resource import Resource, ResourceType
from kubeloop._model.selectors import Selection
from kubeloop._util.tasks import TaskSet
from kubeloop._util.timers import Timers

R = TypeVar("R", bound=Resource)


@dataclass(eq=False)
class CacheGroup:
    """The caches that one `when_served` setup asked for, or that the program did outside any.

    Controllers, tasks and webhooks wait only for the group that they were declared with. An API
    that is down therefore delays no other setup.
    """

    caches: set[Cache[Any]] = field(default_factory=set)
    failed: bool = False
    """Whether the setup raised. What it had declared by then is incomplete, and must not run."""

    async def wait_until_usable(self, *, caught_up: bool = False) -> bool:
        """Wait until the caches are synced and return true, or return false if the setup failed.

        With `caught_up`, also wait for the relist that a new leader starts with.
        """
        for cache in () if self.failed else list(self.caches):
            if caught_up or not cache.synced:
                await cache.sync()
        return not self.failed


class SharedCaches:
    """Creates each cache on first use, and hands out the same one after that."""

    def __init__(self, client: Client, timers: Timers, *, untrack: bool) -> None:
        self.tasks = TaskSet()
        """Keeps the caches current while it runs, including those that are created later."""
        self.current_group = CacheGroup()
        """Every cache that `get` returns joins this group."""
        self._client, self._timers, self._untrack = client, timers, untrack
        self._caches: dict[tuple[type[Resource], Selection, tuple[str, ...]], Cache[Any]] = {}
        self._by_kind: dict[tuple[str, str], list[Cache[Any]]] = {}

    def __iter__(self) -> Iterator[Cache[Any]]:
        """Iterate over a copy, since a setup can add a cache while the caller awaits."""
        return iter(list(self._caches.values()))

    def get(self, model: type[R], selection: Selection, namespaces: tuple[str, ...]) -> Cache[R]:
        """Return the cache of these objects, and create it if there is none yet."""
        identity, resource = (model, selection, namespaces), model.resource_type
        if (cache := self._caches.get(identity)) is None:
            cache = Cache(self._client, *identity, store=self._new_store(), timers=self._timers)
            self._caches[identity] = cache
            self._by_kind.setdefault((resource.group, resource.plural), []).append(cache)
            self.tasks.add(cache.run)
        self.current_group.caches.add(cache)
        return cache

    def of_kind(self, resource: ResourceType) -> Sequence[Cache[Any]]:
        """Return every cache of a kind, in any API version."""
        return self._by_kind.get((resource.group, resource.plural), ())

    def reflectors(self) -> list[Reflector[Any]]:
        """Return the reflectors of all caches."""
        return [reflector for cache in self for reflector in cache.watches.values()]

    def _new_store(self) -> Store[Any]:
        if not self._untrack:
            return Store()
        from kubeloop._cache.gc import UntrackedStore  # Only those who opt in depend on ctypes.

        return UntrackedStore()
