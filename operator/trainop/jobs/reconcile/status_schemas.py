"""Reads which status fields the cluster's CRDs keep.

It uses the OpenAPI documents, which every account may read, so it needs no permission on CRDs.
"""

import asyncio
import hashlib
import logging
from collections.abc import Mapping, Set

import msgspec

from kubeloop import Client, KubeError, ResourceType
from trainop_api import Job, JobStatus

log = logging.getLogger(__name__)

_READ_SECONDS = 10
_OPTIONAL = {"currentReason", "history", "goodput", "inPlaceRestarts", "inPlaceFallback"}
_OPTIONAL |= {"accelerators"}
_OPTIONAL |= {"completedRoles"}  # Only kinds whose every CRD has it set it.
"""Jobs run correctly on a CRD that lacks these, though not in place."""
_NEEDED = {field.alias or name for name, field in JobStatus.model_fields.items()} - _OPTIONAL


class _Link(msgspec.Struct):
    url: str = msgspec.field(name="serverRelativeURL")


class _Index(msgspec.Struct):
    paths: dict[str, _Link] = {}


class _Status(msgspec.Struct):
    properties: dict[str, msgspec.Raw] = {}
    keeps_unknown: bool = msgspec.field(name="x-kubernetes-preserve-unknown-fields", default=False)


class _Fields(msgspec.Struct):
    status: _Status | None = None


class _Schema(msgspec.Struct):
    kinds: list[dict[str, str]] = msgspec.field(name="x-kubernetes-group-version-kind", default=[])
    properties: _Fields = msgspec.field(default_factory=_Fields)


class _Components(msgspec.Struct):
    schemas: dict[str, _Schema] = {}


class _Document(msgspec.Struct):
    components: _Components = msgspec.field(default_factory=_Components)


def dropped_fields(document: bytes) -> dict[str, Set[str]]:
    """Return, for each kind in an OpenAPI document, the fields of a job's status that it prunes."""
    return {
        each.get("kind", ""): _NEEDED - status.properties.keys()
        for schema in msgspec.json.decode(document, type=_Document).components.schemas.values()
        if (status := schema.properties.status) and status.properties and not status.keeps_unknown
        for each in schema.kinds
    }


class StatusSchemas:
    """Caches the schemas for all kinds, since those of one API group are in one large document."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = asyncio.Lock()
        self._hashes: dict[str, str] = {}
        self._dropped: dict[str, Mapping[str, Set[str]]] = {}

    def has_read(self, model: type[Job]) -> bool:
        return model.resource_type.kind in self._dropped.get(model.resource_type.api_version, ())

    def prunes_status(self, model: type[Job]) -> bool:
        """Tell whether the CRD lacked fields of the status when it was last read."""
        resource = model.resource_type
        return bool(self._dropped.get(resource.api_version, {}).get(resource.kind))

    async def read(self, *models: type[Job]) -> None:
        """Read the schemas again if they have changed. On an error, keep what was read before."""
        resources = {model.resource_type.api_version: model.resource_type for model in models}
        try:
            async with asyncio.timeout(_READ_SECONDS), self._lock:
                index = await self._client.request("GET", "/openapi/v3")
                links = msgspec.json.decode(index, type=_Index).paths
                for resource in resources.values():
                    if link := links.get(f"apis/{resource.api_version}"):
                        await self._read_document(resource, link.url)
        except (KubeError, TimeoutError, msgspec.DecodeError, msgspec.ValidationError) as error:
            log.debug("The OpenAPI schemas cannot be read: %s", error)

    async def _read_document(self, resource: ResourceType, url: str) -> None:
        """Download a group's document, unless the hash in its URL is that of the last download.

        The hash is computed, not copied from the URL, because the index lags behind the documents.
        """
        known = self._hashes.get(resource.api_version)
        if known and known in url:
            return
        document = await self._client.request("GET", f"/openapi/v3/apis/{resource.api_version}")
        self._dropped[resource.api_version] = dropped_fields(document)
        self._hashes[resource.api_version] = hashlib.sha512(document).hexdigest().upper()
