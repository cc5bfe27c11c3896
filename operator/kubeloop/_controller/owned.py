"""A controller's children of one kind."""

import dataclasses
import functools
import hashlib
import json
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from kubeloop._cache.cache import Cache
from kubeloop._client import codec
from kubeloop._client.client import Client
from kubeloop._client.codec import Body, Undecodable
from kubeloop._model.errors import AlreadyExists, Conflict, Invalid, NotFound
from kubeloop._model.patches import contains
from kubeloop._model.resource import Key, ObjectMeta, Resource, ResourceType
from kubeloop._util.callbacks import call_plain

C = TypeVar("C", bound=Resource)

APPLIED = "kubeloop/applied"
"""The annotation that holds a digest of the body last applied."""

_NO_OBJECTS_VERSION = "1"
"""A resource version that no object has, since it is that of an empty etcd.

An apply with this precondition can create an object, but never update one.
"""


def _by_owner(child: Resource) -> tuple[Hashable, ...]:
    """Index a child by its controller's UID, since a later owner can have the same name."""
    owner = child.metadata.controller
    return ((owner.uid, ""),) if owner else ()


def _by_owner_and_namespace(child: Resource) -> tuple[Hashable, ...]:
    """Index a child by its namespace too, since a namespaced owner can own nothing outside it."""
    owner = child.metadata.controller
    return ((owner.uid, child.metadata.namespace),) if owner else ()


class Owned(Generic[C]):
    """Reads and writes children of one kind. Get one from `Controller.owns`."""

    def __init__(
        self, client: Client, cache: Cache[C], owners: ResourceType, field_manager: str
    ) -> None:
        self.cache = cache
        """Every selected object of the kind, whoever owns it."""
        self._client, self._field_manager = client, field_manager
        self._by_owner = cache.index(_by_owner_and_namespace if owners.namespaced else _by_owner)
        self._applied: dict[Key, Hashable] = {}
        self._has_applied = False

    def of(self, owner: Resource) -> Sequence[C]:
        """Return the owner's cached children, including those that are being deleted.

        They show the writes of the owner's earlier reconciles, but maybe not of the running one.
        """
        return self._by_owner.get((owner.metadata.uid, owner.metadata.namespace))

    async def create(self, body: Body, *, owner: Resource) -> C:
        """Create a child in its owner's namespace, or raise `AlreadyExists`.

        Derive its name from the owner's, and give it the labels that `owns` selects.
        """
        return await self._client.create(self.cache.model, self._manifest(body, owner))

    async def create_metadata_only(self, body: Body, *, owner: Resource) -> Resource:
        """Like `create`, but ask for only the metadata back, which saves both sides some work."""
        return await self._client.create(self._metadata_model, self._manifest(body, owner))

    @functools.cached_property
    def _metadata_model(self) -> type[Resource]:
        keywords = dataclasses.asdict(self.cache.model.resource_type)
        return types.new_class("Metadata", (Resource,), keywords)

    async def apply(self, body: Body, *, owner: Resource) -> C:
        """Create or update a child by server-side apply, with no request if nothing differs.

        If the model lacks fields that the body sets, the cache cannot show that they are intact,
        so each child is applied once more after a restart. If the name is held by an object that
        the owner does not control, cached or not, that is left alone and `AlreadyExists` is raised.
        """
        manifest = codec.plain(self._manifest(body, owner))
        metadata = manifest["metadata"]
        digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:20]
        metadata.setdefault("annotations", {})[APPLIED] = digest
        key = self._key_of(manifest)
        child = self._cached_child(key, owner)
        if child is not None and self._is_up_to_date(child, manifest):
            return child
        expected = None if child is None else child.metadata
        try:
            child = await self._apply_with_precondition(expected, manifest)
        except (Conflict, Invalid) as error:
            if isinstance(error, Invalid) and not _is_uid_mismatch(error):
                raise
            # The cache is behind, or its selector hides the object that has the name.
            if stored := await self._read_metadata(key):
                self._check_owner(stored, owner)
            child = await self._apply_with_precondition(stored, manifest)
        self._remember_applied(child)
        return child

    async def create_or_patch(
        self, body: Body, *, owner: Resource, changes: Callable[[C], Mapping[str, Any]]
    ) -> C:
        """Create a child from `body`, or send the merge patch that `changes(live)` returns.

        Use it in place of `apply` for a child that others also write, or that must be taken over
        without a write. Nothing is sent if the patch is empty or the child is being deleted.

        Raise `AlreadyExists` if the name is held by an object that the owner does not control.
        The child is looked up in the cache, so a stale cache can also cause that error, or
        `NotFound` or `Conflict`. The event that updates the cache reconciles the owner again.
        """
        manifest = self._manifest(body, owner)
        key = self._key_of(manifest)
        child = self._cached_child(key, owner)
        if child is None:
            return await self._client.create(self.cache.model, manifest)
        if child.terminating:
            return child
        patch = call_plain(changes, child)
        return await self.patch(child, patch) if patch else child

    async def patch(self, child: C, patch: Mapping[str, Any]) -> C:
        """Send a merge patch. Raise `Conflict` if another object has taken the child's name."""
        meta = child.metadata
        guarded = {**patch, "metadata": {**patch.get("metadata", {}), "uid": meta.uid}}
        try:
            return await self._client.patch(self.cache.model, meta.name, guarded, meta.namespace)
        except Invalid as error:
            if _is_uid_mismatch(error):
                raise Conflict(f"{child.key} was replaced") from None
            raise

    async def delete(self, child: C, *, grace_seconds: int | None = None) -> bool:
        """Delete a child by its UID. Return false if it was already gone or replaced."""
        meta = child.metadata
        try:
            await self._client.delete(
                self.cache.model,
                meta.name,
                meta.namespace,
                uid=meta.uid,
                grace_seconds=grace_seconds,
                propagation="Background",
            )
        except (NotFound, Conflict):
            return False
        return True

    async def _apply_with_precondition(
        self, expected: ObjectMeta | None, manifest: Mapping[str, Any]
    ) -> C:
        """Apply only if the object has the expected UID, or for `None`, only if there is none."""
        guard = {"uid": expected.uid} if expected else {"resourceVersion": _NO_OBJECTS_VERSION}
        guarded = {**manifest, "metadata": {**manifest["metadata"], **guard}}
        return await self._client.apply(
            self.cache.model, guarded, field_manager=self._field_manager
        )

    async def _read_metadata(self, key: Key) -> ObjectMeta | None:
        try:
            return (await self._client.get(self.cache.model, key.name, key.namespace)).metadata
        except Undecodable as error:
            return error.metadata
        except NotFound:
            return None

    def _key_of(self, manifest: Mapping[str, Any]) -> Key:
        metadata = manifest["metadata"]
        if "name" not in metadata:
            raise ValueError(
                "this needs metadata.name to find the child again: only create takes generateName"
            )
        namespace = metadata.get("namespace", self._client.namespace)
        namespaced = self.cache.model.resource_type.namespaced
        return Key(namespace if namespaced else "", metadata["name"])

    def _cached_child(self, key: Key, owner: Resource) -> C | None:
        """Return the cached object, or raise `AlreadyExists` if the owner does not control it."""
        if (child := self.cache.get(key)) is not None:
            self._check_owner(child.metadata, owner)
        return child

    def _check_owner(self, child: ObjectMeta, owner: Resource) -> None:
        other = child.controller
        if other is None or other.uid != owner.metadata.uid:
            whose = f"the owner {other.kind} {other.name}" if other else "no controller"
            raise AlreadyExists(
                f"{self.cache.model.resource_type.kind} {Key(child.namespace, child.name)} exists "
                f"and belongs to something else (it has {whose}): delete it, or use another name"
            )

    def _manifest(self, body: Body, owner: Resource) -> dict[str, Any]:
        resource = self.cache.model.resource_type
        manifest = codec.manifest(resource, body)
        metadata = manifest["metadata"]
        if not self.cache.selection.matches_labels(metadata.get("labels", {})):
            wanted = self.cache.selection.params()["labelSelector"]
            raise ValueError(f"a {resource.kind} without the labels {wanted} would never be seen")
        if owner.metadata.namespace:
            if not resource.namespaced:
                raise ValueError(f"{owner.key} cannot own a {resource.kind}: it has no namespace")
            metadata["namespace"] = owner.metadata.namespace
        others = codec.plain(metadata["ownerReferences"]) if "ownerReferences" in metadata else ()
        metadata["ownerReferences"] = [
            owner.owner_reference(),
            *(other for other in others if other.get("uid") != owner.metadata.uid),
        ]
        return manifest

    def _is_up_to_date(self, child: C, manifest: Mapping[str, Any]) -> bool:
        """Tell whether this manifest was the last one applied, and nothing has undone it."""
        if child.metadata.annotations.get(APPLIED) != manifest["metadata"]["annotations"][APPLIED]:
            return False
        if self._applied.get(child.key) == _revision(child.metadata):
            return True
        return contains(codec.plain(codec.manifest(child.resource_type, child)), manifest)

    def _remember_applied(self, child: C) -> None:
        if not self._has_applied:  # A listener costs every watch event, so it is added on demand.
            self._has_applied = True
            self.cache.on_change(self._forget_deleted)
        self._applied[child.key] = _revision(child.metadata)

    def _forget_deleted(self, old: C | None, new: C | None) -> None:
        if new is None and old is not None:
            self._applied.pop(old.key, None)


def _is_uid_mismatch(error: Invalid) -> bool:
    return any(cause.field == "metadata.uid" for cause in error.causes)


def _revision(meta: ObjectMeta) -> Hashable:
    """Return a value that changes when the spec, labels or annotations do, but not the status."""
    version = meta.generation or meta.resource_version
    return hash((meta.uid, version, *meta.labels.items(), *meta.annotations.items()))
