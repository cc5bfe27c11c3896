"""The Kubernetes objects that the local node reads and writes."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from kubeloop import Resource

Json = Mapping[str, Any]


class RawPod(Resource, plural="pods", kind="Pod"):
    """A pod with its whole spec. The operator's own `Pod` keeps only the fields that it reads."""

    spec: dict[str, Any] = Field(default_factory=dict)


class ConfigMap(Resource, plural="configmaps"):
    data: dict[str, str] = Field(default_factory=dict)
    binary_data: dict[str, str] = Field(default_factory=dict)


class Secret(Resource, plural="secrets"):
    data: dict[str, str] = Field(default_factory=dict)


class RawNode(Resource, plural="nodes", kind="Node", namespaced=False):
    """The local node's Node object, which is only ever created."""


def containers_of(spec: Json) -> Iterator[Json]:
    """Yield a pod spec's init containers, and then its regular containers."""
    yield from spec.get("initContainers") or ()
    yield from spec.get("containers") or ()
