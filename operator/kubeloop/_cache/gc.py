"""Hides cached objects from the garbage collector: `Manager(untrack_cached_objects=True)`.

A full collection stops the event loop while it walks every tracked object in search of cycles, so
its pause grows with the caches. Decoded objects are immutable trees and have no cycles, so they
can be untracked through CPython's C API. Reference counting still frees them.

The lists and dicts inside a frozen model can be modified all the same. A cycle made that way is
never collected, which is one reason why this is off by default.
"""

import ctypes
import functools
import gc
from collections.abc import Iterable
from enum import Enum
from typing import Any, TypeVar

from pydantic import BaseModel

from kubeloop._cache.store import Store
from kubeloop._client.codec import Undecodable
from kubeloop._model.resource import Key, Resource

R = TypeVar("R", bound=Resource)

_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))

_CONTAINERS = frozenset({dict, list, tuple, set, frozenset})
_SINGLETONS = (type, Enum)
_MAX_DEPTH = 64


class UntrackedStore(Store[R]):
    """A store that untracks every object and key that it takes in."""

    def reuse_page(self, page: list[R | Undecodable]) -> list[R | Undecodable]:
        """Untrack a list page by page, so that no collection during the list walks all of it."""
        page = super().reuse_page(page)
        exempt(obj for obj in page if not isinstance(obj, Undecodable))
        return page

    def put(self, obj: R | Undecodable) -> None:
        """Untrack an object, and add or update it."""
        exempt([obj])
        super().put(obj)

    def _set(self, key: Key, new: R | Undecodable | None) -> R | Undecodable | None:
        _untrack(key)  # The collector untracks plain tuples by itself, but not named ones.
        return super()._set(key, new)


def exempt(objects: Iterable[object]) -> None:
    """Untrack newly decoded objects and all their parts, and let them share what is alike.

    If any part could later join a cycle, or they nest too deeply, nothing is untracked.
    """
    level = list(objects)
    parts: list[object] = []
    for _ in range(_MAX_DEPTH):
        level = list(filter(gc.is_tracked, level))
        kinds = _kinds_to_untrack(frozenset(map(type, level)))
        if kinds is None:
            return
        if not kinds:
            for part in parts:
                _untrack(part)
            return
        level = list({id(each): each for each in level if type(each) in kinds}.values())
        parts += level
        if models := _models_among(kinds):
            _share_fields_sets([each for each in level if type(each) in models])
        level = gc.get_referents(*level)


def _share_fields_sets(models: Iterable[Any]) -> None:
    """Give frozen models that have the same fields set one `model_fields_set` between them.

    pydantic makes a set of 216 to 728 bytes for each, and changes it only in a copy.
    """
    for model in models:
        shared = _shared_set(frozenset(model.__pydantic_fields_set__))
        object.__setattr__(model, "__pydantic_fields_set__", shared)


@functools.lru_cache(maxsize=1024)
def _shared_set(names: frozenset[str]) -> set[str]:
    return set(names)  # pydantic's serializer takes no frozenset.


@functools.lru_cache(maxsize=1024)
def _models_among(kinds: frozenset[type]) -> frozenset[type]:
    return frozenset(kind for kind in kinds if issubclass(kind, BaseModel))


@functools.lru_cache(maxsize=1024)
def _kinds_to_untrack(kinds: frozenset[type]) -> frozenset[type] | None:
    """Leave out classes and enum members. Return `None` if any other kind must stay tracked."""
    others = frozenset(kind for kind in kinds if not issubclass(kind, _SINGLETONS))
    return others if all(map(_can_untrack, others)) else None


def _can_untrack(kind: type) -> bool:
    """Tell whether instances of a type keep only the references that they were decoded with."""
    if issubclass(kind, BaseModel):
        frozen = bool(kind.model_config.get("frozen")) and not kind.__private_attributes__
    elif options := getattr(kind, "__dataclass_params__", None):
        frozen = options.frozen
    else:
        return kind in _CONTAINERS or (kind.__bases__ == (tuple,) and not kind.__dictoffset__)
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return frozen and not any(isinstance(each, functools.cached_property) for each in members)
