"""kubeloop's CRD generation, short of an API server."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import pytest

import kubeloop
from kubeloop import Keywords, Model, Resource, Rule, SchemaError, SchemaOf, Time, parse_quantity


def widget(annotation):
    spec = pydantic.create_model("Spec", __base__=Model, odd_one=(annotation, ...))

    class Widget(Resource, group="example.com", plural="widgets"):
        pass

    return pydantic.create_model("Widget", __base__=Widget, spec=(spec, ...))


class Tree(Model):
    children: "list[Tree]" = []


class Part(Model):
    size: int = 0


@pytest.mark.parametrize(
    ("annotation", "complaint"),
    [
        (Tree, r"\.children\[\*\]: a schema cannot be recursive"),
        (float | str, ": a union"),
        (list[Part | str], r"\[\*\]: a union"),
        (tuple[int, str], ": a tuple of fixed length"),
        (Literal[1, "a"], ": the choices must all be of one type"),
        (Callable[[], None], ": its type has no JSON form"),
        (frozenset[Part], ": a set may hold only"),
        (dict[Annotated[str, pydantic.Field(pattern="a")], int], ": keys cannot have a pattern"),
        (dict[Annotated[str, pydantic.Field(max_length=3)], int], ": keys can be limited only"),
        (Annotated[str, Keywords(pattern="(?!a)")], ": Go's patterns"),
        (Annotated[dict[str, Any], SchemaOf("V1Nothing")], ": kubernetes-asyncio has no model"),
        (Annotated[dict[str, Any], SchemaOf("V1JSONSchemaProps")], r"\.\w+: V1JSONSchemaProps is"),
        (Annotated[Part, Rule("true", "", at="sise")], r"\.sise: a marker points here"),
        (Annotated[int, Rule("self == oldSelf", "")], ": a rule that reads oldSelf"),
        (list[Annotated[int, Rule("true", "", on="update")]], r"\[\*\]: oldSelf is not avail"),
    ],
)
def test_a_field_that_no_crd_can_describe_is_named(annotation, complaint):
    with pytest.raises(SchemaError, match=rf"^Widget\.spec\.oddOne{complaint}"):
        kubeloop.crd(widget(annotation))


def test_versions_must_be_of_one_kind():
    class Widget(Resource, group="example.com", plural="widgets"): ...

    class Gadget(Resource, group="example.com", version="v2", plural="gadgets"): ...

    class Pod(Resource, plural="pods"): ...

    for other in (Widget, Gadget):
        with pytest.raises(SchemaError, match="must have a version of its own"):
            kubeloop.crd(Widget, other)
    with pytest.raises(SchemaError, match="Pod needs a plural, and a group"):
        kubeloop.crd(Pod)


def test_docstrings_become_descriptions_and_defaults_stay_in_python():
    class Spec(Model):
        """The whole."""

        title: str = "none"
        """Wrapped over
        two lines."""
        description: Annotated[kubeloop.Int32, pydantic.Field(gt=0), Keywords(default=2)] = 2

    assert kubeloop.schema(Spec) == {
        "description": "The whole.",
        "type": "object",
        "properties": {
            "title": {"description": "Wrapped over two lines.", "type": "string"},
            "description": {
                "type": "integer",
                "format": "int32",
                "minimum": 0,
                "exclusiveMinimum": True,
                "default": 2,
            },
        },
    }


def test_a_rule_is_found_at_any_depth_and_does_not_stop_decoding():
    positive = Annotated[int, Rule("self > 0", "must be positive", lambda n: n > 0)]
    model = widget(dict[str, list[positive] | None] | None)
    decoded = model.model_validate({"spec": {"oddOne": {"a": [1, -1], "b": [], "c": None}}})
    assert kubeloop.violations(decoded) == [("spec.oddOne[a][1]", "must be positive")]


def test_a_time_is_written_in_utc_and_whole_seconds():
    class Stamp(Model):
        at: Time

    moment = datetime(2026, 1, 1, 1, 2, 3, 999_999, timezone(timedelta(hours=2)))
    assert Stamp(at=moment).to_wire() == {"at": "2025-12-31T23:02:03Z"}


@pytest.mark.parametrize(
    ("quantity", "amount"),
    [
        (2, "2"),
        ("500m", "0.5"),
        ("1.5Gi", 3 * 2**29),
        ("1k", 1000),
        ("2E", 2 * 10**18),
        ("2E3", 2000),
        ("-.5", "-0.5"),
        ("1n", "1e-9"),
        ("1e999999999999", 2**63 - 1),
    ],
)
def test_quantities(quantity, amount):
    assert parse_quantity(quantity) == Decimal(amount)


@pytest.mark.parametrize("text", ["", "Gi", "1K", "1 Gi", "1gb", "1e", "nan"])
def test_what_is_not_a_quantity(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)
