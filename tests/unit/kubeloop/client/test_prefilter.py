import json
from typing import Any
from unittest.mock import Mock

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AliasPath, Field, RootModel, TypeAdapter, ValidationError, model_validator

from kubeloop import Model, Resource, Untyped, compact
from kubeloop._client import codec
from kubeloop._client.prefilter import prefilter_for


@compact
class Part:
    max_size: int = 0


class Plain(Model):
    part: Part | None = None
    parts: tuple[Part, ...] = ()
    other: Any = Field(None, alias="a-b")


class Open(Plain, extra="allow"):
    pass


class Closed(Plain, extra="forbid"):
    pass


class Nested(Model):
    part: Open = Open()
    parts: list[Closed | None] = []


class Recursive(Model):
    max_size: int = 0
    parts: list["Recursive"] = []


class Pair(Model):
    parts: tuple[Part, Plain] | None = None


class Either(Model):
    part: Part | Closed | int = 0


class ByPath(Model):
    size: Any = Field(0, validation_alias=AliasPath("junk", "maxSize"))


class Quoted(Model):
    size: Any = Field(0, alias='"')


class OneKeyTwice(Model):
    first: Open | None = Field(None, alias="part")
    part: Part | None = None


class LooksFirst(Model):
    seen: Any = None

    @model_validator(mode="before")
    @classmethod
    def look(cls, data):
        return {"seen": data}


class OwnInit(Model):
    seen: Any = None

    def __init__(self, **data):
        super().__init__(seen=data)


MODELS = [Plain, Open, Closed, Nested, Recursive, Pair, Either, ByPath, Quoted, OneKeyTwice]
MODELS += [LooksFirst, OwnInit, RootModel[list[Plain]], Resource, Untyped]
KEYS = st.sampled_from(["part", "parts", "maxSize", "max_size", "a-b", '"', "junk", "metadata"])
SCALARS = st.none() | st.integers() | st.floats() | st.text(max_size=2)
VALUES = st.recursive(
    SCALARS, lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner, max_size=2), max_leaves=8
)
PART = {"maxSize": 1, "junk": {"maxSize": 2}}
FULL = PART | {"part": PART, "parts": [PART, PART | {"part": PART}], "a-b": PART, '"': 3}


def outcome(adapter, data):
    try:
        return repr(adapter.validate_json(data))
    except ValidationError as error:
        return sorted((repr(each["loc"]), each["type"]) for each in error.errors())


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: model.__name__)
def reader(request):
    adapter = TypeAdapter(request.param)
    adapter.rebuild()
    return adapter, prefilter_for(adapter.core_schema)


@given(value=VALUES | st.dictionaries(KEYS, VALUES, max_size=2).map(lambda some: FULL | some))
def test_a_model_makes_the_same_of_filtered_json(reader, value):
    adapter, prefilter = reader
    data = json.dumps(value).encode()
    assert outcome(adapter, prefilter(data)) == outcome(adapter, data)


def filtered(model, data):
    model.model_rebuild()
    return prefilter_for(model.__pydantic_core_schema__)(data)


def test_what_no_model_reads_is_dropped_at_every_depth():
    owner = {"uid": "u", "junk": 1}
    metadata = {"name": "a", "ownerReferences": [owner], "managedFields": [{"manager": "m"}]}
    data = json.dumps({"metadata": metadata, "spec": {}}).encode()
    kept = {"metadata": {"name": "a", "ownerReferences": [{"uid": "u"}]}}
    assert json.loads(filtered(Resource, data)) == kept


def test_a_value_that_is_kept_is_not_rewritten():
    data = b'{"a-b":[1.10, 1e999, 123456789012345678901234567890, "\\u00e9"]}'
    assert filtered(Plain, data) == data


@given(st.binary().map(lambda tail: b"<" + tail) | st.just(b'{"junk":' + b"[" * 100_000))
def test_what_is_not_json_is_left_for_pydantic_to_explain(data):
    assert filtered(Plain, data) == data


def test_a_model_is_decoded_even_if_msgspec_rejects_its_shape(monkeypatch):
    class Sized(Resource):
        spec: Part = Part()

    decoder = Mock(side_effect=TypeError("unsupported type"))
    monkeypatch.setattr(msgspec.json, "Decoder", decoder)
    for size in (1, 2):
        data = json.dumps({"spec": {"maxSize": size}, "junk": 1}).encode()
        assert codec.decode(Sized, data).spec.max_size == size
    decoder.assert_called_once()
