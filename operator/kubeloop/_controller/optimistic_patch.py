"""Patches with optimistic locking: they fail if the object has changed since it was read."""

from typing import Any, Literal, TypeVar

from kubeloop._client.client import Client
from kubeloop._model.errors import Conflict, NotFound
from kubeloop._model.resource import Resource

R = TypeVar("R", bound=Resource)

_STATUS_TRIES = 5


async def patch_version(
    client: Client, obj: R, patch: dict[str, Any], subresource: Literal["status"] | None = None
) -> R:
    """Patch an object if it still has the resource version of `obj`, or raise `Conflict`.

    A UID would not do as the precondition, because the server ignores it in a status patch.
    """
    meta = obj.metadata
    patch["metadata"] = {**patch.get("metadata", {}), "resourceVersion": meta.resource_version}
    try:
        return await client.patch(type(obj), meta.name, patch, meta.namespace, subresource)
    except NotFound as error:
        if subresource:
            await _read_if_unchanged(client, obj)
            error.advice = "the object exists, so give its CRD the status subresource"
            raise
        raise _conflict(obj, "was deleted") from None


async def patch_status(client: Client, obj: R, patch: object) -> R:
    """Patch an object's status. After a conflict, retry if only its metadata has changed."""
    latest = obj
    for _ in range(_STATUS_TRIES - 1):
        try:
            return await patch_version(client, latest, {"status": patch}, "status")
        except Conflict:
            latest = await _read_if_unchanged(client, obj)
    return await patch_version(client, latest, {"status": patch}, "status")


async def _read_if_unchanged(client: Client, obj: R) -> R:
    """Read an object again. Raise `Conflict` if its UID, generation or status has changed."""
    try:
        latest = await client.get(type(obj), obj.metadata.name, obj.metadata.namespace)
    except NotFound:
        raise _conflict(obj, "was deleted") from None
    if _status_inputs(latest) != _status_inputs(obj):
        raise _conflict(obj, "changed")
    return latest


def _status_inputs(obj: Resource) -> tuple[object, ...]:
    return obj.metadata.uid, obj.metadata.generation, getattr(obj, "status", None)


def _conflict(obj: Resource, how: str) -> Conflict:
    return Conflict(f"{obj.key} {how} during the reconcile")
