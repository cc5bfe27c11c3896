"""Drops the fields that a model would ignore from JSON, before pydantic reads it.

pydantic builds a tree of the whole document before it looks at the model, and most of a pod is
fields that no model declares. msgspec skips those without building anything. The values that are
kept pass through byte for byte, so pydantic alone decides what is valid and what it means.
"""

import functools
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import msgspec
from msgspec import UNSET, Raw

log = logging.getLogger("kubeloop.prefilter")

Schema: TypeAlias = Mapping[str, Any]
"""A core schema of pydantic."""

_ESCAPED = re.compile(r'["\\\x00-\x1f]')
"""msgspec cannot look for a key with one of these."""


def prefilter_for(schema: Schema) -> Callable[[bytes], bytes]:
    """Return a function that shortens JSON without changing the result of validating it.

    The prefilter only saves time, so if it cannot be built the function returns its input.
    """
    try:
        decoder = msgspec.json.Decoder(_shape(schema, {}))
    except Exception:  # The layout of a core schema can change with any release of pydantic.
        log.debug("Decoding a model without the prefilter", exc_info=True)
        return lambda data: data

    def prefilter(data: bytes) -> bytes:
        try:
            return msgspec.json.encode(decoder.decode(data))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return data  # Let pydantic report the problem.

    return prefilter


def _shape(schema: Schema, known: Mapping[str, Schema]) -> Any:
    """Return the msgspec type for a schema. The fallback, `Raw`, keeps a value unchanged."""
    match schema:
        case {"type": "definitions", "schema": inner, "definitions": definitions}:
            return _shape(inner, {**known, **{each["ref"]: each for each in definitions}})
        case {"type": "definition-ref", "schema_ref": name} if name in known:
            others = {other: each for other, each in known.items() if other != name}
            return _shape(known[name], others)
        case {"type": "default" | "nullable" | "function-after", "schema": inner}:
            return _shape(inner, known)
        case {"type": "list", "items_schema": item} | {
            "type": "tuple",
            "items_schema": [item],
            "variadic_item_index": 0,
        }:
            shape = _shape(item, known)
            return Raw if shape is Raw else list[shape] | None  # type: ignore[valid-type]
        case {"type": "model" | "dataclass"} if fields := _fields(schema):
            return _struct(*((key, _shape(each, known)) for key, each in fields.items())) | None
    return Raw


def _fields(schema: Schema) -> dict[str, Schema] | None:
    """Return the schema under each key that a class reads, or `None` if it may read any key."""
    inner = schema["schema"]
    extras = {
        schema.get("config", {}).get("extra_fields_behavior"),
        schema.get("extra_behavior"),
        inner.get("extra_behavior"),
    }
    if schema.get("custom_init") or extras - {None, "ignore"}:
        return None
    match inner:
        case {"type": "model-fields", "fields": fields}:
            named = list(fields.items())
        case {"type": "dataclass-args", "fields": fields}:
            named = [(field["name"], field) for field in fields]
        case _:
            return None
    found: dict[str, Schema] = {}
    for name, field in named:
        alias = field.get("validation_alias", name)
        choices = [[alias]] if isinstance(alias, str) else alias
        if not all(isinstance(path, list) and len(path) == 1 for path in choices):
            return None
        keys = [name, *(key for [key] in choices)]
        if any(_ESCAPED.search(key) or key in found for key in keys):
            return None
        found |= dict.fromkeys(keys, field["schema"])
    return found


@functools.cache
def _struct(*shapes: tuple[str, Any]) -> type:
    """Return a struct with these keys. Attributes are numbered, as keys may not be identifiers."""
    fields = [(f"field{number}", shape, UNSET) for number, (_, shape) in enumerate(shapes)]
    keys = {f"field{number}": key for number, (key, _) in enumerate(shapes)}
    return msgspec.defstruct("Kept", fields, rename=keys, gc=False)
