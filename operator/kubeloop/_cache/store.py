"""Holds a cache's objects, with their indexes and listeners. It does no I/O."""

import asyncio
import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Generic, TypeAlias, TypeVar

from kubeloop._client.codec import Undecodable
from kubeloop._model.resource import Key, ObjectMeta, Resource
from kubeloop._util.callbacks import call_logged, call_plain

log = logging.getLogger("kubeloop.store")

R = TypeVar("R", bound=Resource)
Listener: TypeAlias = Callable[[R | None, R | None], object]

_OBJECTS_BETWEEN_YIELDS = 250


class Index(Generic[R]):
    """The cached objects, grouped by the values that a function returns for each."""

    def __init__(self, values_of: Callable[[R], Iterable[Hashable]]) -> None:
        self._values_of = values_of
        self._groups: dict[Hashable, dict[Key, R]] = {}

    def get(self, value: Hashable) -> Sequence[R]:
        """Return the objects for which the function returned `value`, in no particular order."""
        return list(self._groups.get(value, {}).values())

    def _move(self, key: Key, old: R | None, new: R | None) -> None:
        values = self._values(new)
        for value in self._values(old):
            if value not in values and (group := self._groups.get(value)):
                group.pop(key, None)
                if not group:
                    del self._groups[value]
        if new is not None:
            for value in values:
                self._groups.setdefault(value, {})[key] = new

    def _values(self, obj: R | None) -> Collection[Hashable]:
        """Return an object's values, or none if the function fails, so that it is not indexed."""
        return () if obj is None else call_logged("An index function", self._evaluate, obj) or ()

    def _evaluate(self, obj: R) -> set[Hashable]:
        values = call_plain(self._values_of, obj)
        return {values} if isinstance(values, str | Key) else set(values)


class Store(Generic[R]):
    """Holds what reflectors deliver. Objects that do not decode are kept in `undecodable`."""

    def __init__(self) -> None:
        self.objects: dict[Key, R] = {}
        self.undecodable: dict[Key, Undecodable] = {}
        self.listeners: list[Listener[R]] = []
        self.undecodable_listeners: list[Callable[[Key], object]] = []
        self._indexes: dict[object, Index[R]] = {}
        self._listed_namespaces: set[str] = set()

    def add_index(self, values_of: Callable[[R], Iterable[Hashable]]) -> Index[R]:
        """Index the current and future objects. Callers who pass the same function share one."""
        if values_of not in self._indexes:
            index = self._indexes[values_of] = Index(values_of)
            for key, obj in self.objects.items():
                index._move(key, None, obj)
        return self._indexes[values_of]

    def metadata(self, key: Key) -> ObjectMeta | None:
        """Return the metadata held under a key, whether or not its object decoded."""
        held = self._stored(key)
        return None if held is None else held.metadata

    def reuse(self, obj: R | Undecodable) -> R | Undecodable:
        """Return the stored copy of an unchanged object, so that a relist needs little memory."""
        held = self._stored(obj.key)
        return held if held is not None and held.metadata == obj.metadata else obj

    def reuse_page(self, page: list[R | Undecodable]) -> list[R | Undecodable]:
        """Apply `reuse` to a page of a list."""
        return list(map(self.reuse, page))

    def put(self, obj: R | Undecodable) -> None:
        """Add or update an object."""
        key = obj.key
        self._notify(key, self._set(key, obj), obj)

    def remove(self, obj: R | Undecodable) -> None:
        """Drop an object. Listeners get its final state, which may be newer than the one held."""
        key = obj.key
        held = self._set(key, None)
        decoded = isinstance(held, Resource) and isinstance(obj, Resource)
        self._notify(key, obj if decoded else held, None)

    async def replace(self, namespace: str, objects: Sequence[R | Undecodable]) -> None:
        """Replace a namespace's objects with a new list, then tell the listeners what changed.

        A relist is applied without yielding, so no reader sees half of it. The initial list may
        yield, because nothing reads a cache before it has synced.
        """
        first = namespace not in self._listed_namespaces
        self._listed_namespaces.add(namespace)
        changes = []
        for count, (key, new) in enumerate((await self._differences(namespace, objects)), 1):
            changes.append((key, self._set(key, new), new))
            if first and count % _OBJECTS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
        for count, change in enumerate(changes, 1):
            self._notify(*change)
            if count % _OBJECTS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)

    async def _differences(
        self, namespace: str, objects: Sequence[R | Undecodable]
    ) -> list[tuple[Key, R | Undecodable | None]]:
        listed: dict[Key, R | Undecodable] = {}
        changed: list[tuple[Key, R | Undecodable | None]] = []
        for count, obj in enumerate(objects, 1):
            listed[key := obj.key] = obj
            if self._stored(key) is not obj:
                changed.append((key, obj))
            if count % _OBJECTS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
        return [*((key, None) for key in self._missed_deletions(namespace, listed)), *changed]

    def _missed_deletions(self, namespace: str, listed: Iterable[Key]) -> list[Key]:
        """Return the keys whose deletion the watch missed."""
        missing = (self.objects.keys() | self.undecodable.keys()).difference(listed)
        return [key for key in missing if namespace in ("", key.namespace)]

    def _stored(self, key: Key) -> R | Undecodable | None:
        obj = self.objects.get(key)
        return self.undecodable.get(key) if obj is None else obj

    def _set(self, key: Key, new: R | Undecodable | None) -> R | Undecodable | None:
        old, old_undecodable = self.objects.pop(key, None), self.undecodable.pop(key, None)
        if isinstance(new, Undecodable):
            log.debug("%s does not decode: %s", key, new)
            self.undecodable[key], new = new, None
        elif new is not None:
            self.objects[key] = new
        for index in self._indexes.values():
            index._move(key, old, new)
        return old_undecodable if old is None else old

    def _notify(self, key: Key, old: R | Undecodable | None, new: R | Undecodable | None) -> None:
        before = None if isinstance(old, Undecodable) else old
        after = None if isinstance(new, Undecodable) else new
        if before is not None and after is not None and before.metadata.uid != after.metadata.uid:
            self._call_listeners(before, None)
            self._call_listeners(None, after)
        elif before is not None or after is not None:
            self._call_listeners(before, after)
        if before is not old or after is not new:
            for listener in self.undecodable_listeners:
                listener(key)

    def _call_listeners(self, old: R | None, new: R | None) -> None:
        for listener in self.listeners:
            call_logged("A change handler", listener, old, new)
