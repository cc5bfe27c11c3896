import gc
import json
import weakref
from enum import Enum
from functools import cached_property
from typing import Any

import pytest
from pydantic import PrivateAttr

from kubeloop import Model, Resource, Untyped, compact
from kubeloop._cache.gc import exempt
from kubeloop._client import codec


class Colour(Enum):
    RED = "red"


@compact
class Part:
    colour: Colour
    extras: Any = None


class Thing(Resource):
    parts: list[Part]


def decoded(model):
    parts = [{"colour": "red", "extras": {"a": [{"b": []}]}}]
    metadata = {"name": "a", "creationTimestamp": "2030-01-01T00:00:00Z", "finalizers": ["f"]}
    return codec.decode(model, json.dumps({"metadata": metadata, "parts": parts}).encode())


@pytest.mark.parametrize("model", [Thing, Untyped])
def test_the_collector_has_no_more_to_walk_however_many_objects_are_exempt(model):
    decoded(model)
    gc.collect()
    before = len(gc.get_objects())
    objects = [decoded(model) for _ in range(1000)]
    assert len(gc.get_objects()) > before + 5000
    exempt(objects)
    assert len(gc.get_objects()) < before + 100
    assert objects == [decoded(model)] * 1000


def test_an_exempt_object_is_freed_with_its_last_reference():
    thing = decoded(Thing)
    alive = weakref.ref(thing)
    exempt([thing, thing])
    gc.collect()
    assert not gc.is_tracked(thing)
    assert gc.is_tracked(Colour.RED)
    del thing
    assert alive() is None


class Size(Model):
    width: int = 0
    height: int = 0


class Box(Resource):
    size: Size


def test_exempt_models_share_their_fields_set_and_a_changed_copy_gets_its_own():
    sizes = [{"width": 1}, {"width": 2}, {"height": 3}]
    boxes = [codec.decode(Box, json.dumps({"size": size}).encode()) for size in sizes]
    exempt(boxes)
    first, second, _ = (box.size for box in boxes)

    taller = first.model_copy(update={"height": 4})

    assert first.model_fields_set is second.model_fields_set
    assert taller.model_dump(exclude_unset=True) == {"width": 1, "height": 4}
    assert [box.size.model_dump(exclude_unset=True) for box in boxes] == sizes


class Remembers(Model):
    @cached_property
    def owner(self):
        return []


class Private(Model):
    _owner: list = PrivateAttr(default_factory=list)
    owner = property(lambda self: self._owner)


class Editable(Model, frozen=False):
    owner: list = []


class Foreign:
    def __init__(self):
        self.owner = []


@pytest.mark.parametrize("part", [Remembers, Private, Editable, Foreign])
def test_a_cycle_through_a_part_that_can_change_is_still_collected(part):
    thing = Thing(parts=[Part(colour="red", extras=part())])
    exempt([thing])
    thing.parts[0].extras.owner.append(thing)
    alive = weakref.ref(thing)
    del thing
    gc.collect()
    assert alive() is None


def test_an_object_that_contains_itself_is_still_collected():
    thing = Thing(parts=[])
    thing.parts.extend([thing, thing])
    exempt([thing])
    alive = weakref.ref(thing)
    del thing
    gc.collect()
    assert alive() is None
