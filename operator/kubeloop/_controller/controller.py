"""A controller turns changes in the caches into reconciles."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any, Generic, TypeAlias, TypeVar, overload

from kubeloop._cache.cache import Cache
from kubeloop._cache.read_your_writes import PendingWrites
from kubeloop._client import codec
from kubeloop._client.codec import Body, Undecodable
from kubeloop._controller.cluster import Cluster
from kubeloop._controller.events import Event
from kubeloop._controller.failures import REPEAT_SECONDS, LastFailure
from kubeloop._controller.metrics import ControllerMetrics
from kubeloop._controller.optimistic_patch import patch_status, patch_version
from kubeloop._controller.owned import Owned
from kubeloop._controller.predicates import Predicate, accepts
from kubeloop._controller.status_types import ControllerOf, HasStatus
from kubeloop._controller.workers import Requeue, Workers, parse_requeue
from kubeloop._controller.workqueue import BACKLOG, MAX_RETRY_SECONDS, NORMAL, WorkQueue
from kubeloop._model.patches import merge_patch
from kubeloop._model.resource import Key, ObjectMeta, Resource, Untyped
from kubeloop._model.selectors import Fields, Selector
from kubeloop._util.backoff import jitter
from kubeloop._util.callbacks import (
    await_if_needed,
    call_logged,
    call_plain,
    require_plain_function,
    to_seconds,
)
from kubeloop._util.fair_share import CEILING, FairShare
from kubeloop._util.tasks import TaskSet

log = logging.getLogger("kubeloop.controller")

R = TypeVar("R", bound=Resource)
C = TypeVar("C", bound=Resource)
S = TypeVar("S")

RequeuePolicy: TypeAlias = Callable[[R, C | None, C | None], Requeue]
"""Decides from `(owner, old_child, new_child)` how soon and how urgently to reconcile the owner."""

Reconciler: TypeAlias = Callable[[R], Awaitable[Requeue | None]]
OnUndecodable: TypeAlias = Callable[[ObjectMeta, Undecodable], Awaitable[None]]

_RESYNC_SECONDS = 10 * 3600


def _call_policy(
    policy: RequeuePolicy[R, C], owner: R, old: C | None, new: C | None
) -> tuple[float, int]:
    result = call_plain(policy, owner, old, new)
    return parse_requeue(result, "a requeue= function must return a Requeue")


class Controller(Generic[R]):
    """Reconciles the objects of one kind. Get one from `Manager.controller`."""

    def __init__(
        self,
        manager: Cluster,
        cache: Cache[R],
        *,
        name: str,
        workers: int,
        when: Predicate[R] | None,
        timeout: float | None,
        max_retry_seconds: float = MAX_RETRY_SECONDS,
        fair: bool = False,
        warn_on_failure: bool = True,
    ) -> None:
        self.name = name
        self.cache = cache
        """The objects that this controller reconciles."""
        self.queue = WorkQueue(
            max_retry_seconds, FairShare(workers) if fair else None, manager.clock
        )
        """Internal. Use `enqueue`, `backlog` and `load`."""
        self._cluster, self._when = manager, when
        self._sources: list[Cache[Any]] = []
        self._reconciler: Reconciler[R] | None = None
        self._finalizers: dict[str, Reconciler[R]] = {}
        self._on_undecodable: OnUndecodable = self._warn_undecodable
        self._started = False
        self._deleted: dict[Key, list[str]] = {}
        self._workers = Workers(
            name=name,
            count=CEILING * workers if fair else workers,
            timeout=timeout,
            queue=self.queue,
            metrics=ControllerMetrics(manager.metrics, name, self.queue, workers),
            reconcile=self._reconcile,
            new_pending_writes=lambda: PendingWrites(manager.caches_of),
            on_release=self._forget_deleted,
            on_failure=self._warn_of_failure if warn_on_failure else lambda *_: None,
            last_failure=LastFailure(name),
        )
        cache.on_change(self._on_object_change)
        cache.store.undecodable_listeners.append(self._enqueue_if_stored)

    def owns(
        self,
        model: type[C],
        *,
        labels: Selector | None = None,
        when: Predicate[C] | None = None,
        verbs: Sequence[str] = ("create", "delete", "patch"),
        requeue: RequeuePolicy[R, C] | None = None,
    ) -> Owned[C]:
        """Declare a kind of child. A change to one reconciles its owner, unless `when` is false.

        Without `labels`, every object of the kind is cached. `verbs` are the permissions that
        `Manager.rules` will list for the kind; they restrict nothing here.

        By default the owner is reconciled at once. To batch a burst of changes, pass
        `requeue(owner, old_child, new_child)`, which returns a `Requeue`. The earliest time that
        any change asked for wins, and no delay means at once. It is called on the leader, once
        the children's cache has synced, and must be fast. If it fails, the default applies.
        """
        if requeue is not None:
            require_plain_function(requeue, "a requeue= function")
        cache = self._add_source(model, labels, None, when)

        def changed(old: C | None, new: C | None) -> None:
            if not (self._started and self._has_objects() and accepts(when, old, new)):
                return
            if requeue is not None and cache.synced:
                self._requeue_owners(requeue, old, new)
            else:
                self._enqueue_mapped(self._owner_key, cache, old, new)

        cache.on_change(changed)
        self._cluster.needs(model, *verbs)
        self._cluster.needs(self.cache.model, "update", subresource="finalizers")
        return Owned(self._cluster.client, cache, self.cache.model.resource_type, self.name)

    def watches(
        self,
        model: type[C],
        *,
        to: Callable[[C], Iterable[Key]],
        labels: Selector | None = None,
        fields: Fields | None = None,
        when: Predicate[C] | None = None,
    ) -> Cache[C]:
        """Watch another kind. When one of its objects changes, reconcile the keys `to` returns.

        `to` is called for both the old and the new state of the object.
        """
        require_plain_function(to, "a to= mapper")
        cache = self._add_source(model, labels, fields, when)

        def changed(old: C | None, new: C | None) -> None:
            if self._started and accepts(when, old, new):
                self._enqueue_mapped(to, cache, old, new)

        cache.on_change(changed)
        return cache

    def enqueue(self, key: Key, after: float | timedelta = 0.0, *, urgent: bool = True) -> None:
        """Reconcile an object in `after` seconds, or sooner. Call this on the event loop only.

        If `urgent` is false, the object is reconciled only when no urgent work is due.

        This does nothing on a standby, or for a key that is not cached. Nothing is lost by that,
        since every object is reconciled when it appears and when this process becomes leader.
        """
        seconds = to_seconds(after, "after")
        if self._started and self.cache.get(key) is not None:
            self.queue.add(key, after=seconds, priority=NORMAL if urgent else BACKLOG)

    @property
    def backlog(self) -> int:
        """How many objects wait for a worker, including any that one is about to take."""
        return sum(self.queue.depths().values())

    @property
    def load(self) -> int:
        """The `backlog`, plus the objects being reconciled or waiting for their own writes."""
        return self.backlog + len(self.queue.active)

    def owner_of(self, child: Resource) -> R | None:
        """Return the cached object that controls a child, if it is of this controller's kind."""
        for key in self._owner_key(child):
            if (owner := self.cache.get(key)) is not None and owner.controls(child):
                return owner
        return None

    def reconciler(self, reconcile: Reconciler[R]) -> Reconciler[R]:
        """Decorate the function that brings the cluster to the state that one object asks for.

        It gets the cached object, never the change. It returns `None` or a `Requeue`; any other
        result, like an exception, is logged and retried with backoff. It is not called for an
        object that is gone or being deleted.
        """
        if self._reconciler is not None:
            raise ValueError(f"{self.name} has a reconciler already")
        self._reconciler = reconcile
        return reconcile

    def finalizer(self, name: str) -> Callable[[Reconciler[R]], Reconciler[R]]:
        """Decorate a cleanup that must succeed before an object is deleted. It may run twice.

        `name`, such as `example.com/dns`, is put on each object before its first reconcile and
        removed when the function returns `None`. While the controller is down, deletions wait.
        """
        if not isinstance(name, str):
            raise TypeError(
                'a finalizer needs a name: write @controller.finalizer("example.com/x")'
            )

        def register(cleanup: Reconciler[R]) -> Reconciler[R]:
            self._finalizers[name] = cleanup
            self._cluster.needs(self.cache.model, "patch")
            return cleanup

        return register

    def undecodable(self, report: OnUndecodable) -> OnUndecodable:
        """Decorate the handler for objects that do not decode. The default emits a Warning."""
        self._on_undecodable = report
        return report

    @overload
    async def set_status(
        self: ControllerOf[HasStatus[S]], obj: R, status: S, events: Iterable[Event] = ()
    ) -> R: ...

    @overload
    async def set_status(
        self: ControllerOf[Untyped], obj: R, status: Body, events: Iterable[Event] = ()
    ) -> R: ...

    async def set_status(self, obj: R, status: object, events: Iterable[Event] = ()) -> R:
        """Save the status unless it is unchanged, then record `events`. Return the new object.

        To a type checker, `status` has the type of the model's `status` field.
        Raise `Conflict` if the object's UID, generation or status is no longer that of `obj`.
        Stored fields that the model does not declare are left alone.
        """
        current = getattr(obj, "status", None)
        if status != current and (new := codec.plain(status)) != (old := codec.plain(current)):
            obj = await patch_status(self._cluster.client, obj, merge_patch(old, new))
        for event in events:
            self.record(obj, event)
        return obj

    def record(self, obj: Resource, event: Event) -> None:
        """Emit a Kubernetes event. It is sent in the background, or dropped by the rate limit."""
        self._cluster.recorder.record(obj.resource_type, obj.metadata, self.name, event)

    async def run(self) -> None:
        """Internal. Reconcile until the queue is closed. The manager runs this on the leader."""
        self._require_reconciler()
        self._started = True
        async with TaskSet(self._resync).running():
            await self._workers.run()

    @property
    def _model(self) -> type[R]:
        """Makes this a `ControllerOf[R]`."""
        return self.cache.model

    def _require_reconciler(self) -> None:
        if self._reconciler is None:
            raise ValueError(f"{self.name} has no reconciler")

    async def _resync(self) -> None:
        """Enqueue every object at low priority: at startup, and every 10 hours in case of a bug."""
        while True:
            for count, key in enumerate(
                [*self.cache.store.objects, *self.cache.store.undecodable], 1
            ):
                obj = self.cache.get(key)
                if obj is None or accepts(self._when, None, obj) or obj.terminating:
                    self._enqueue_if_stored(key, BACKLOG)
                if count % 1000 == 0:
                    await asyncio.sleep(0)
            await asyncio.sleep(jitter(_RESYNC_SECONDS, 0.1))

    def _add_source(
        self,
        model: type[C],
        labels: Selector | None,
        fields: Fields | None,
        when: Predicate[C] | None,
    ) -> Cache[C]:
        """Return the cache of a watched kind, and make reconciles wait until it has synced."""
        if when is not None:
            require_plain_function(when, "a when= predicate")
        cache = self._cluster.cache(model, labels=labels, fields=fields)
        self._sources.append(cache)
        return cache

    def _enqueue_mapped(
        self, to: Callable[[C], Iterable[Key]], source: Cache[C], old: C | None, new: C | None
    ) -> None:
        """Enqueue the keys that a changed object maps to. The initial list has low priority."""
        priority = NORMAL if source.synced else BACKLOG
        for obj in (old, new):
            if obj is not None:
                call_logged("A to= mapper", self._enqueue_keys, to, obj, priority)

    def _enqueue_keys(self, to: Callable[[C], Iterable[Key]], obj: C, priority: int) -> None:
        keys = call_plain(to, obj)
        for key in [keys] if isinstance(keys, Key) else keys:
            if not isinstance(key, tuple):
                raise TypeError(f"a to= mapper must return Keys, not {type(key).__name__}")
            self._enqueue_if_stored(key, priority)

    def _has_objects(self) -> bool:
        """Tell whether any owner exists. If none does, a child is another controller's."""
        return bool(self.cache.store.objects or self.cache.store.undecodable)

    def _requeue_owners(self, policy: RequeuePolicy[R, C], old: C | None, new: C | None) -> None:
        """Enqueue a changed child's owner as `policy` says, and also its former owner, if any."""
        owner = None if new is None else self.owner_of(new)
        if old is not None and (owner is None or not owner.controls(old)):
            self._requeue_owner(policy, self.owner_of(old), old, new)
        self._requeue_owner(policy, owner, old, new)

    def _requeue_owner(
        self, policy: RequeuePolicy[R, C], owner: R | None, old: C | None, new: C | None
    ) -> None:
        if owner is None:
            return
        asked = call_logged("A requeue= function", _call_policy, policy, owner, old, new)
        delay, priority = asked or (0.0, NORMAL)
        if delay < math.inf:
            self.queue.add(owner.key, after=delay, priority=priority)

    def _on_object_change(self, old: R | None, new: R | None) -> None:
        if new is not None:
            if accepts(self._when, old, new) or new.terminating:
                self._enqueue_if_stored(new.key)
        elif old is not None:
            self.queue.discard(old.key)
            self._deleted.setdefault(old.key, []).append(old.metadata.uid)
            if old.key not in self.queue.active:
                self._forget_deleted(old.key)

    def _enqueue_if_stored(self, key: Key, priority: int = NORMAL) -> None:
        if self._started and self.cache.store.metadata(key) is not None:
            self.queue.add(key, priority=priority)

    def _forget_deleted(self, key: Key) -> None:
        """Drop what is remembered about a deleted object.

        Call this only while the key is not being reconciled, or the reconcile could add more.
        """
        for uid in self._deleted.pop(key, ()):
            self._cluster.recorder.forget(uid)
        if self.cache.store.metadata(key) is None:
            self.queue.discard(key)

    def _owner_key(self, child: Resource) -> tuple[Key, ...]:
        owner, ours = child.metadata.controller, self.cache.model.resource_type
        if owner is None or owner.kind != ours.kind:
            return ()
        if owner.api_version.rpartition("/")[0] != ours.group:
            return ()
        return (Key(child.metadata.namespace if ours.namespaced else "", owner.name),)

    async def _reconcile(self, key: Key) -> Requeue | None:
        """Pass an object to its finalizers, the reconciler or the `undecodable` handler."""
        for source in self._sources:
            await source.sync()  # It may have been declared late, or its API may have been down.
        obj = self.cache.get(key)
        if obj is None:
            if error := self.cache.store.undecodable.get(key):
                await await_if_needed(self._on_undecodable(error.metadata, error))
            return None
        if obj.terminating:
            return await self._finalize(obj)
        if missing := [name for name in self._finalizers if name not in obj.metadata.finalizers]:
            obj = await self._set_finalizers(obj, [*obj.metadata.finalizers, *missing])
        assert self._reconciler is not None
        return await await_if_needed(self._reconciler(obj))

    async def _finalize(self, obj: R) -> Requeue | None:
        for name, cleanup in self._finalizers.items():
            if name in obj.metadata.finalizers:
                if (requeue := await await_if_needed(cleanup(obj))) is not None:
                    return requeue
                rest = [other for other in obj.metadata.finalizers if other != name]
                obj = await self._set_finalizers(obj, rest)
        return None

    async def _set_finalizers(self, obj: R, finalizers: list[str]) -> R:
        return await patch_version(
            self._cluster.client, obj, {"metadata": {"finalizers": finalizers}}
        )

    def _warn_of_failure(self, key: Key, warning: Event) -> None:
        if meta := self.cache.store.metadata(key):
            resource, recorder = self.cache.model.resource_type, self._cluster.recorder
            recorder.record(resource, meta, self.name, warning, repeat_after=REPEAT_SECONDS)

    async def _warn_undecodable(self, meta: ObjectMeta, error: Undecodable) -> None:
        log.warning("The object is not reconciled, because it cannot be read: %s", error)
        event = Event(
            "Undecodable", f"The controller cannot read this object: {error}", warning=True
        )
        self._cluster.recorder.record(self.cache.model.resource_type, meta, self.name, event)
