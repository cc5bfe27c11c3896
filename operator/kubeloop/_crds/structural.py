"""Converts pydantic's JSON Schema to the structural schema that a CRD requires.

The server rejects some of what pydantic emits and silently drops more, so keywords are copied
from a list of those known to be safe, and a shape with no counterpart is an error.
"""

import re
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

Schema = dict[str, Any]

KEEP_UNKNOWN = "x-kubernetes-preserve-unknown-fields"

_COPIED = frozenset(
    {"type", "enum", "required", "pattern", "minimum", "maximum", "multipleOf"}
    | {bound + of for bound in ("min", "max") for of in ("Length", "Items", "Properties")}
)
_FORMATS = frozenset({"date-time", "date", "uuid", "uuid4", "email", "ipv4", "ipv6", "uri"})
_NOT_IN_GO = re.compile(r"\(\?<?[=!]|(?<!\\)\\[1-9]")
_UNSUPPORTED = {
    "prefixItems": "a tuple of fixed length has no schema: use a model, or tuple[X, ...]",
    "patternProperties": "keys cannot have a pattern: use a Rule",
    "oneOf": "a union has no schema: use optional siblings and a Rule",
    "unrepresentable": "its type has no JSON form",
}


class SchemaError(TypeError):
    """A model cannot become a CRD. The message names the field and what to use instead."""


def int_or_string() -> Schema:
    """Return the schema of the only union that Kubernetes supports."""
    return {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}


def check_pattern(schema: Schema, field: str) -> None:
    """Raise `SchemaError` for a regular expression that Go does not support."""
    if _NOT_IN_GO.search(schema.get("pattern", "")):
        raise SchemaError(f"{field}: Go's patterns have no look-around and no back-references")


def structural_schema(model: type[pydantic.BaseModel]) -> Schema:
    """Return the schema of a model's types, without its markers."""
    source = model.model_json_schema(by_alias=True, schema_generator=_Generator)
    return _Converter(source.get("$defs", {})).convert(source, model.__name__)


class _Generator(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {"unrepresentable": True}  # reported later, when the field's path is known

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])  # Python defaults are not put in the CRD


class _Converter:
    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._definitions = definitions
        self._open: list[str] = []

    def convert(self, source: Schema, field: str) -> Schema:
        for keyword, reason in _UNSUPPORTED.items():
            if keyword in source:
                raise SchemaError(f"{field}: {reason}")
        if "$ref" in source:
            shape = self._reference(source["$ref"], field)
        elif "anyOf" in source:
            shape = self._union(source["anyOf"], field)
        elif source.get("type") == "object":
            shape = self._object(source, field)
        elif source.get("type") == "array":
            shape = self._array(source, field)
        elif "type" in source:
            shape = {}
        elif "enum" in source:
            raise SchemaError(f"{field}: the choices must all be of one type")
        else:
            shape = {KEEP_UNKNOWN: True}
        own = _own_keywords(source, field)
        return {**own, **shape, **own}

    def _reference(self, reference: str, field: str) -> Schema:
        name = reference.rpartition("/")[2]
        if name in self._open:
            raise SchemaError(f"{field}: a schema cannot be recursive: use dict[str, Any] here")
        self._open.append(name)
        shape = self.convert(self._definitions[name], field)
        self._open.pop()
        return shape

    def _union(self, members: list[Schema], field: str) -> Schema:
        present = [member for member in members if member.get("type") != "null"]
        if len(present) == 1:
            return self.convert(present[0], field)
        if present in (int_or_string()["anyOf"], int_or_string()["anyOf"][::-1]):
            return int_or_string()
        raise SchemaError(f"{field}: {_UNSUPPORTED['oneOf']}")

    def _object(self, source: Schema, field: str) -> Schema:
        shape: Schema = {}
        if properties := source.get("properties"):
            shape["properties"] = {
                name: self.convert(member, f"{field}.{name}") for name, member in properties.items()
            }
        values = source.get("additionalProperties", False)
        if values is True or values == {} or (values and properties):
            shape[KEEP_UNKNOWN] = True
        elif values:
            shape["additionalProperties"] = self.convert(values, f"{field}[*]")
        if "propertyNames" in source:
            shape |= self._keys(source["propertyNames"], shape, field)
        return shape

    def _keys(self, names: Schema, shape: Schema, field: str) -> Schema:
        keys = self.convert({"type": "string", **names}, field).get("enum")
        if keys is None or "additionalProperties" not in shape:
            raise SchemaError(f"{field}: keys can be limited only to a Literal, with typed values")
        rule = {"rule": f"self.all(key, key in {keys})", "message": f"keys must be among {keys}"}
        return {"maxProperties": len(keys), "x-kubernetes-validations": [rule]}

    def _array(self, source: Schema, field: str) -> Schema:
        items = self.convert(source.get("items", {}), f"{field}[*]")
        if not source.get("uniqueItems"):
            return {"items": items}
        if items.get("type") in ("object", "array", None):
            raise SchemaError(f"{field}: a set may hold only strings, numbers or booleans")
        return {"items": items, "x-kubernetes-list-type": "set"}


def _own_keywords(source: Schema, field: str) -> Schema:
    own: Schema = {}
    if description := source.get("description"):
        paragraphs = description.split("\n\n")
        own["description"] = "\n\n".join(" ".join(text.split()) for text in paragraphs)
    own |= {
        keyword: value
        for keyword, value in source.items()
        if keyword in _COPIED or keyword.startswith("x-kubernetes-")
    }
    if source.get("format") in _FORMATS:
        own["format"] = source["format"]
    if "const" in source:
        own["enum"] = [source["const"]]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in source:
            own |= {bound: source[exclusive], exclusive: True}
    check_pattern(own, field)
    return own
