"""A controller's children of one kind."""

import hashlib
import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from kubeloop import wire
from kubeloop.cache import Cache
from kubeloop.client import Client
from kubeloop.errors import AlreadyExists, Conflict, Invalid, NotFound
from kubeloop.patches import contains
from kubeloop.resource import Key, ObjectMeta, Resource, ResourceType
from kubeloop.wire import Body

C = TypeVar("C", bound=Resource)

APPLIED = "kubeloop/applied"
"""The annotation that holds a digest of the body last applied."""


def _by_owner(child: Resource) -> tuple[Hashable, ...]:
    """Index a child by its controller's UID, since a name can outlive the object that had it."""
    owner = child.metadata.controller
    return ((owner.uid, ""),) if owner else ()


def _by_owner_beside(child: Resource) -> tuple[Hashable, ...]:
    """The same for owners in a namespace, which Kubernetes lets own nothing outside it."""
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
        self._by_owner = cache.index(_by_owner_beside if owners.namespaced else _by_owner)
        self._applied: dict[Key, Hashable] = {}
        cache.on_change(self._forget_deleted)

    def of(self, owner: Resource) -> Sequence[C]:
        """Return the owner's children, as they are after the writes of its earlier reconciles.

        Those being deleted are included. Writes of the running reconcile may not show yet.
        """
        return self._by_owner.get((owner.metadata.uid, owner.metadata.namespace))

    async def create(self, body: Body, *, owner: Resource) -> C:
        """Create a child in its owner's namespace, or raise `AlreadyExists`.

        Derive its name from the owner's, and give it the labels that `owns` selects.
        """
        return await self._client.create(self.cache.model, self._manifest(body, owner))

    async def apply(self, body: Body, *, owner: Resource) -> C:
        """Create or update a child by server-side apply, with no request if nothing differs.

        If the model lacks fields that the body sets, each child costs one idle request after a
        restart. A cached object of that name which is not the owner's raises `AlreadyExists`.
        """
        manifest = wire.plain(self._manifest(body, owner))
        metadata = manifest["metadata"]
        digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:20]
        metadata.setdefault("annotations", {})[APPLIED] = digest
        child = self.cache.get(Key(metadata.get("namespace", ""), metadata.get("name", "")))
        if child is not None:
            if not owner.controls(child):
                message = f"{manifest['kind']} {child.key} exists and belongs to something else"
                raise AlreadyExists(message)
            if child.metadata.annotations.get(APPLIED) == digest and self._intact(child, manifest):
                return child
        child = await self._client.apply(
            self.cache.model, manifest, field_manager=self._field_manager
        )
        self._applied[child.key] = _revision(child.metadata)
        return child

    async def patch(self, child: C, patch: Mapping[str, Any]) -> C:
        """Send a merge patch. Raise `Conflict` if another object has taken the child's name."""
        meta = child.metadata
        guarded = {**patch, "metadata": {**patch.get("metadata", {}), "uid": meta.uid}}
        try:
            return await self._client.patch(self.cache.model, meta.name, guarded, meta.namespace)
        except Invalid as error:
            if any(cause.field == "metadata.uid" for cause in error.causes):
                raise Conflict(f"{child.key} was replaced") from None
            raise

    async def delete(self, child: C, *, grace_seconds: int | None = None) -> bool:
        """Delete this very child, never a namesake. Return false if it was gone already."""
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

    def _manifest(self, body: Body, owner: Resource) -> dict[str, Any]:
        resource = self.cache.model.resource_type
        manifest = wire.manifest(resource, body)
        metadata = manifest["metadata"]
        if not self.cache.selection.matches_labels(metadata.get("labels", {})):
            wanted = self.cache.selection.params()["labelSelector"]
            raise ValueError(f"a {resource.kind} without the labels {wanted} would never be seen")
        if owner.metadata.namespace:
            if not resource.namespaced:
                raise ValueError(f"{owner.key} cannot own a {resource.kind}: it has no namespace")
            metadata["namespace"] = owner.metadata.namespace
        others = wire.plain(metadata["ownerReferences"]) if "ownerReferences" in metadata else ()
        metadata["ownerReferences"] = [
            owner.owner_reference(),
            *(other for other in others if other.get("uid") != owner.metadata.uid),
        ]
        return manifest

    def _intact(self, child: C, manifest: Mapping[str, Any]) -> bool:
        if self._applied.get(child.key) == _revision(child.metadata):
            return True
        return contains(wire.plain(wire.manifest(child.resource_type, child)), manifest)

    def _forget_deleted(self, old: C | None, new: C | None) -> None:
        if new is None and old is not None:
            self._applied.pop(old.key, None)


def _revision(meta: ObjectMeta) -> Hashable:
    """Return a value that changes with all that an apply sets, but not with the status."""
    version = meta.generation or meta.resource_version
    return hash((meta.uid, version, *meta.labels.items(), *meta.annotations.items()))
