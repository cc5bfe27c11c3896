"""The objects that the node reads. A pod keeps its whole spec, as plain JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from kubeloop import Resource

Json = Mapping[str, Any]


class Pod(Resource, plural="pods"):
    spec: dict[str, Any] = Field(default_factory=dict)


class ConfigMap(Resource, plural="configmaps"):
    data: dict[str, str] = Field(default_factory=dict)
    binary_data: dict[str, str] = Field(default_factory=dict)


class Secret(Resource, plural="secrets"):
    data: dict[str, str] = Field(default_factory=dict)


class Node(Resource, plural="nodes", namespaced=False):
    pass


def containers_of(spec: Json) -> Iterator[Json]:
    """Yield a pod spec's init containers, and then its others."""
    yield from spec.get("initContainers") or ()
    yield from spec.get("containers") or ()
