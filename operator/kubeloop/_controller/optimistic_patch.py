"""Patches that reach only the version of an object from which they were worked out."""

from typing import Any, Literal, TypeVar

from kubeloop._client.client import Client
from kubeloop._model.errors import Conflict, NotFound
from kubeloop._model.resource import Resource

R = TypeVar("R", bound=Resource)

_STATUS_TRIES = 5


async def patch_version(
    client: Client, obj: R, patch: dict[str, Any], subresource: Literal["status"] | None = None
) -> R:
    """Patch this very version, or raise `Conflict`. A UID would be ignored in a patch of status."""
    meta = obj.metadata
    patch["metadata"] = {**patch.get("metadata", {}), "resourceVersion": meta.resource_version}
    try:
        return await client.patch(type(obj), meta.name, patch, meta.namespace, subresource)
    except NotFound as error:
        if subresource:
            await _reread(client, obj)
            error.advice = "the object exists, so give its CRD the status subresource"
            raise
        raise _overtaken(obj, "was deleted") from None


async def patch_status(client: Client, obj: R, patch: object) -> R:
    """Patch the status of this version, or of a later one that differs only in its metadata."""
    latest = obj
    for _ in range(_STATUS_TRIES - 1):
        try:
            return await patch_version(client, latest, {"status": patch}, "status")
        except Conflict:
            latest = await _reread(client, obj)
    return await patch_version(client, latest, {"status": patch}, "status")


async def _reread(client: Client, obj: R) -> R:
    """Return the stored object, if all that a status is computed from is as in `obj`."""
    try:
        latest = await client.get(type(obj), obj.metadata.name, obj.metadata.namespace)
    except NotFound:
        raise _overtaken(obj, "was deleted") from None
    if _basis(latest) != _basis(obj):
        raise _overtaken(obj, "changed")
    return latest


def _basis(obj: Resource) -> tuple[object, ...]:
    return obj.metadata.uid, obj.metadata.generation, getattr(obj, "status", None)


def _overtaken(obj: Resource, how: str) -> Conflict:
    return Conflict(f"{obj.key} {how} during the reconcile")
