"""Checks a document against a structural schema, and says how to fix what does not fit."""

import difflib
import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from kubeloop import Violation

Schema = Mapping[str, Any]

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "a mapping"),
    "array": ((list,), "a list"),
    "string": ((str,), "a string"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
    "int-or-string": ((int, str), "a whole number or a string"),
}
_SIZES = {"maxItems": "entries", "maxProperties": "entries", "maxLength": "characters"}
_BITS = {"int32": 31, "int64": 63}
_SEARCH_DEPTH = 3


def shape_errors(
    value: Any, schema: Schema, field: str = "", parents: tuple[tuple[str, Schema], ...] = ()
) -> Iterator[Violation]:
    """Yield each unknown, missing or mistyped field in `value`.

    `field` is the path of `value`. `parents` has the path and the unset fields of each enclosing
    object, nearest first, and is used to suggest where a misplaced field belongs.
    """
    if reason := _wrong_type(value, schema) or _out_of_bounds(value, schema):
        yield Violation(field, reason)
    elif isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from shape_errors(item, schema["items"], f"{field}[{index}]", parents)
    elif isinstance(value, dict) and "additionalProperties" in schema:
        for key, item in value.items():
            yield from shape_errors(
                item, schema["additionalProperties"], f"{field}[{key}]", parents
            )
    elif isinstance(value, dict):
        yield from _member_errors(value, schema, field, parents)


def _member_errors(
    value: dict[str, Any], schema: Schema, field: str, parents: tuple[tuple[str, Schema], ...]
) -> Iterator[Violation]:
    known = schema.get("properties", {})
    unset = {"properties": {name: each for name, each in known.items() if name not in value}}
    inner = ((field, unset), *parents)
    for name, item in value.items():
        if name in known:
            yield from shape_errors(item, known[name], _join(field, name), inner)
        elif not schema.get("x-kubernetes-preserve-unknown-fields"):
            yield Violation(_join(field, name), _unknown_field_hint(name, schema, field, parents))
    for name in schema.get("required", ()):
        if name not in value:
            yield Violation(_join(field, name), "is required")


def _wrong_type(value: Any, schema: Schema) -> str | None:
    wanted = "int-or-string" if schema.get("x-kubernetes-int-or-string") else schema.get("type")
    if wanted is None or type(value) in _TYPES[wanted][0]:
        return None
    reason = f"must be {_TYPES[wanted][1]}"
    if wanted in ("string", "int-or-string") and isinstance(value, int | float):
        return f'{reason}: put it in quotes, as in "{json.dumps(value)}"'
    if isinstance(value, str) and wanted in ("integer", "boolean"):
        unquoted = r"-?[0-9]+" if wanted == "integer" else "true|false"
        return f"{reason}: remove the quotes" if re.fullmatch(unquoted, value) else reason
    if wanted == "array" and isinstance(value, dict | str):
        return f"{reason}: begin each entry with a hyphen"
    return reason


def _out_of_bounds(value: Any, schema: Schema) -> str | None:
    bits = _BITS.get(schema.get("format", ""))
    if bits and not -(2**bits) <= value < 2**bits:
        return f"does not fit in {bits + 1} bits"
    if isinstance(value, str) and not re.search(schema.get("pattern", ""), value):
        quantity = schema.get("x-kubernetes-int-or-string")
        return f"must {'be a quantity such as 2, 500m or 1Gi' if quantity else 'match its pattern'}"
    if value not in schema.get("enum", [value]):
        return f"must be one of {', '.join(map(str, schema['enum']))}"
    for keyword, unit in _SIZES.items():
        if keyword in schema and len(value) > schema[keyword]:
            return f"has too many {unit}"
    return None


def _unknown_field_hint(
    name: str, schema: Schema, field: str, parents: tuple[tuple[str, Schema], ...]
) -> str:
    known = {_normalise(each): each for each in schema.get("properties", {})}
    if _normalise(name) in known:
        return f"unknown field: write {known[_normalise(name)]}"
    for path, candidate in (*_descendants(schema, field), *parents):
        if name in candidate.get("properties", {}):
            where = f"under {path}" if path else "at the top level"
            return f"unknown field here: it belongs {where}"
    for close in difflib.get_close_matches(_normalise(name), known, n=1, cutoff=0.7):
        return f"unknown field: did you mean {known[close]}?"
    return "unknown field"


def _descendants(schema: Schema, field: str) -> Iterator[tuple[str, Schema]]:
    """Yield the schemas of a few levels below, the nearest first."""
    queue = deque([(field, schema, 0)])
    while queue:
        path, node, depth = queue.popleft()
        yield path, node
        # Search no list but `containers`, whose fields users often put in the pod spec.
        items = node.get("items") if path.endswith(".containers") else None
        if element := items or node.get("additionalProperties"):
            queue.append((f"{path}[*]", element, depth))
        elif depth < _SEARCH_DEPTH:
            members = node.get("properties", {}).items()
            queue.extend((_join(path, name), each, depth + 1) for name, each in members)


def _join(field: str, name: str) -> str:
    return f"{field}.{name}" if field else name


def _normalise(name: str) -> str:
    return re.sub("[-_]", "", name).lower()
