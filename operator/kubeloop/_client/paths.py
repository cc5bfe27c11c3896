"""Builds the URL paths of the API. Names are checked and escaped to prevent path traversal."""

import functools
from urllib.parse import quote

from kubeloop._model.resource import Key, ResourceType


def group_path(api_version: str) -> str:
    """Return the path under which a group's version is served."""
    parts = [_segment(part) for part in api_version.split("/", 1)]
    return "/".join(["/apis" if len(parts) == 2 else "/api", *parts])


@functools.lru_cache(maxsize=256)
def collection_path(resource: ResourceType, namespace: str) -> str:
    """Return the path of a kind's objects in one namespace, or in all if that is empty."""
    scope = f"/namespaces/{_segment(namespace)}" if namespace and resource.namespaced else ""
    return f"{group_path(resource.api_version)}{scope}/{_segment(resource.plural)}"


def object_path(resource: ResourceType, key: Key, subresource: str | None = None) -> str:
    """Return the path of one object."""
    path = f"{collection_path(resource, key.namespace)}/{_segment(key.name)}"
    return f"{path}/{_segment(subresource)}" if subresource else path


def _segment(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise ValueError(f"{name!r} is not a valid Kubernetes name")
    return quote(name, safe=":")
