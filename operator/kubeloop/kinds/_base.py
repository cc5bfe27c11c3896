"""The base classes and field types of the generated kinds."""

import base64
from datetime import UTC, datetime
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import AwareDatetime, BeforeValidator, Field, PlainSerializer, WithJsonSchema

from kubeloop._model.resource import Model, ObjectMeta, Resource, written_metadata

T = TypeVar("T")

_STRING = {"type": "string"}
_STRING_MAP = {"type": "object", "additionalProperties": _STRING}
_EMBEDDED_METADATA = {
    "name": _STRING,
    "namespace": _STRING,
    "generateName": _STRING,
    "labels": _STRING_MAP,
    "annotations": _STRING_MAP,
    "finalizers": {"type": "array", "items": _STRING},
}
_NO_METADATA = ObjectMeta()


def _from_base64(value: Any) -> Any:
    return base64.b64decode(value, validate=True) if isinstance(value, str) else value


def _microseconds(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


Struct: TypeAlias = Annotated[T, Field(exclude_if=lambda part: not part.model_fields_set)]
"""A part that is never `None`, as in Go. It is not written unless one of its fields was given."""

Metadata: TypeAlias = Annotated[
    ObjectMeta,
    PlainSerializer(written_metadata),
    WithJsonSchema({"type": "object", "properties": _EMBEDDED_METADATA}),
    Field(exclude_if=lambda metadata: metadata == _NO_METADATA),
]
"""Metadata that is written without its empty fields, in a template too."""

Bytes: TypeAlias = Annotated[
    bytes,
    BeforeValidator(_from_base64),
    PlainSerializer(lambda data: base64.b64encode(data).decode(), when_used="json"),
]
"""Plain bytes in Python, and base64 in JSON."""

MicroTime: TypeAlias = Annotated[AwareDatetime, PlainSerializer(_microseconds, when_used="json")]


# Looking for docstrings would parse the whole module again for each class.
class Part(Model, use_attribute_docstrings=False):
    """A part of a built-in kind."""


class BuiltIn(Resource, use_attribute_docstrings=False):
    """A built-in kind."""

    metadata: Metadata = _NO_METADATA
