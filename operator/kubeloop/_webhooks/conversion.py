"""Answers a ConversionReview by calling the functions that convert between versions."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kubeloop._client import codec
from kubeloop._model.errors import KubeError
from kubeloop._model.resource import Resource, ResourceType
from kubeloop._util.callbacks import call_plain
from kubeloop._webhooks.admission import Denied

log = logging.getLogger("kubeloop.webhooks")

PATH = "/convert"


@dataclass(frozen=True)
class Converter:
    """One function, from one version of a kind to another."""

    source: type[Resource]
    target: type[Resource]
    function: Callable[[Any], Resource]

    def convert(self, obj: Mapping[str, Any]) -> dict[str, Any]:
        """Convert an object's JSON. Of its metadata, only labels and annotations can change."""
        result = call_plain(self.function, codec.decode(self.source, codec.encode(obj)))
        if not isinstance(result, self.target) or result.resource_type != self.target.resource_type:
            raise TypeError(f"it returned {type(result).__name__}, not {self.target.__name__}")
        metadata = dict(obj["metadata"])
        if "metadata" in result.model_fields_set:
            given = result.metadata
            metadata |= {"labels": given.labels, "annotations": given.annotations}
        return result.to_manifest() | {"metadata": metadata}


class Conversions:
    """The converters of all kinds. Versions without one between them go through others."""

    def __init__(self) -> None:
        self.converters: list[Converter] = []

    def add(self, converter: Converter) -> None:
        """Register a converter, or raise `ValueError` if it makes no sense."""
        source, target = converter.source.resource_type, converter.target.resource_type
        if (source.group, source.kind) != (target.group, target.kind) or source == target:
            raise ValueError(
                f"{converter.source.__name__} and {converter.target.__name__} must be two versions "
                f'of one kind: give both the same group and plural, and kind="{source.kind}"'
            )
        if len(self._route(source.kind, source.api_version, target.api_version) or ()) == 1:
            raise ValueError(f"a function converts {_step(source, target)} already")
        self.converters.append(converter)

    def require_all_between(self, versions: Sequence[ResourceType]) -> None:
        """Raise `ValueError` unless each of these versions can become each of the others."""
        for source, target in itertools.permutations(versions, 2):
            if self._route(source.kind, source.api_version, target.api_version) is None:
                raise ValueError(f"no function converts {_step(source, target)}")

    async def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `response` of a `ConversionReview`. One failure fails all of its objects."""
        response, converted = {"uid": request["uid"]}, []
        for obj in request["objects"]:
            try:
                converted.append(self._convert(obj, request["desiredAPIVersion"]))
            except Exception as error:
                message = _explain(obj, error)
                return response | {"result": {"status": "Failure", "message": message}}
            await asyncio.sleep(0)  # A list can bring thousands.
        return response | {"result": {"status": "Success"}, "convertedObjects": converted}

    def _convert(self, obj: Mapping[str, Any], api_version: str) -> Mapping[str, Any]:
        route = self._route(obj["kind"], obj["apiVersion"], api_version)
        if route is None:
            raise Denied(f"no function converts {obj['apiVersion']} to {api_version}")
        for converter in route:
            obj = converter.convert(obj)
        return obj

    def _route(self, kind: str, source: str, target: str) -> list[Converter] | None:
        """Return the shortest chain of converters from one `apiVersion` to another."""
        routes: dict[str, list[Converter]] = {source: []}
        reached = [source]
        for version in reached:  # It grows, which makes this a breadth-first search.
            for converter in self.converters:
                start, end = converter.source.resource_type, converter.target.resource_type
                starts_here = (start.kind, start.api_version) == (kind, version)
                if starts_here and end.api_version not in routes:
                    routes[end.api_version] = [*routes[version], converter]
                    reached.append(end.api_version)
        return routes.get(target)


def _step(source: ResourceType, target: ResourceType) -> str:
    return f"{source.kind} from {source.version} to {target.version}"


def _explain(obj: Mapping[str, Any], error: Exception) -> str:
    subject = f"{obj['kind']} {obj['metadata'].get('name', '')}"
    if isinstance(error, Denied | KubeError):
        return f"{subject} cannot be converted: {error}"
    log.error("Converting %s failed", subject, exc_info=error)
    return f"{subject} cannot be converted: see the controller's log"
