"""A local copy of the objects of one kind, kept current by watches."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from kubeloop._cache.store import Index, Listener, Store
from kubeloop._client.client import Client
from kubeloop._client.listing import list_all
from kubeloop._client.reflector import Reflector
from kubeloop._model.errors import (
    KubeError,
)
from kubeloop._model.resource import Key, ObjectMeta, Resource
from kubeloop._model.selectors import Selection
from kubeloop._util.callbacks import require_plain_function
from kubeloop._util.timers import DEFAULT_TIMERS, Timers

R = TypeVar("R", bound=Resource)


class Cache(Generic[R]):
    """The selected objects of one kind, read without a request. Get one from `Manager.cache`.

    It lags a little behind the server, and leaves out objects that its selectors exclude or that do
    not decode, so a miss does not prove that a name is free. Objects are shared: never modify the
    mappings inside them.
    """

    def __init__(
        self,
        client: Client,
        model: type[R],
        selection: Selection,
        namespaces: Sequence[str] = (),
        *,
        store: Store[R] | None = None,
        timers: Timers = DEFAULT_TIMERS,
    ) -> None:
        self.model, self.selection = model, selection
        self.store = store or Store[R]()
        """Internal. Use `get`, `all` and `index`."""
        self.watches = {
            namespace: Reflector(client, model, namespace, selection, self.store, timers)
            for namespace in namespaces or [""]
        }
        """Internal. The reflector of each namespace."""
        self._client = client
        self._synced = False

    def get(self, key: Key) -> R | None:
        """Return the object with this namespace and name."""
        return self.store.objects.get(key)

    def all(self) -> Sequence[R]:
        """Return every object, in no particular order. For part of a large cache, use an index."""
        return list(self.store.objects.values())

    def index(self, values_of: Callable[[R], Iterable[Hashable]]) -> Index[R]:
        """Return an index of the objects by each value that `values_of` returns for them.

        The function must be pure. A single string or `Key` counts as one value.
        """
        require_plain_function(values_of, "an index function")
        return self.store.add_index(values_of)

    def on_change(self, listener: Listener[R]) -> None:
        """Call `listener(old, new)` after each change, on standbys too. It must not block.

        `old` is `None` for a new object, and `new` is `None` for a deleted one. An object that was
        recreated under the same name gives both calls. The initial list arrives as new objects,
        while `synced` is false.
        """
        require_plain_function(listener, "an on_change listener")
        self.store.listeners.append(listener)

    def on_reconnect(self, listener: Callable[[], object]) -> None:
        """Call `listener()` each time a watch ends, before it is opened again. It must not block.

        The API server ends a kind's watches when its CRD changes, and also every few minutes.
        """
        require_plain_function(listener, "an on_reconnect listener")
        for watch in self.watches.values():
            watch.reconnect_listeners.append(listener)

    @property
    def synced(self) -> bool:
        """Whether the initial list is complete. It stays true through later outages."""
        if not self._synced:
            self._synced = all(watch.established for watch in self.watches.values())
        return self._synced

    @property
    def error(self) -> KubeError | None:
        """Why the cache is not being kept current, until a watch is open again."""
        return next((watch.error for watch in self.watches.values() if watch.error), None)

    async def run(self) -> None:
        """Internal. Keep the cache current until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for watch in self.watches.values():
                tasks.create_task(watch.run(), name=f"watch {watch}")

    async def sync(self, *, patient: bool = True, optional: bool = False) -> None:
        """Wait until the cache is `synced`.

        If `patient` is false, raise an error that waiting would not fix, such as a missing
        permission. With `optional`, also return if the server says that the kind's API is down.
        """
        for watch in self.watches.values():
            if not (watch.established and watch.caught_up):
                await self._wait_for_sync(watch, patient, optional)

    def watch_of(self, key: Key) -> Reflector[R] | None:
        """Internal. Return the reflector that covers a key's namespace."""
        return self.watches.get("") or self.watches.get(key.namespace)

    async def look_up(self, key: Key) -> tuple[ObjectMeta | None, str]:
        """Internal. Ask the server what the cache should hold, and as of which version."""
        found, version = await list_all(
            self._client.transport, self.model, key.namespace, self.selection.named(key.name)
        )
        return (found[0].metadata if found else None), version

    async def _wait_for_sync(self, watch: Reflector[R], patient: bool, optional: bool) -> None:
        def finished() -> bool:
            return (watch.established and watch.caught_up) or (optional and watch.unavailable)

        await watch.until(lambda: finished() or (not patient and watch.permanent_error()))
        if not finished() and (error := watch.permanent_error()):
            raise error
