"""Keeps the garbage collector from stopping the event loop for long.

A full collection walks every object that it tracks, in search of cycles. Decoded objects are
trees that never change, and nearly all that grows with a cluster, so it is told to leave them
out. Reference counting frees them as before.
"""

import ctypes
import functools
import gc
import sys
from collections.abc import Iterable
from enum import Enum

from pydantic import BaseModel

from kubeloop._model.resource import Key

_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))

_CONTAINERS = frozenset({dict, list, tuple, set, frozenset})
_SHARED = (type, Enum)
_DEEPEST = 64


def shorten_pauses() -> None:
    """Tune the whole process's collector and threads. Call this once, after the imports."""
    # Beside a busy thread, the loop waits this long after each system call. The default is 5 ms.
    sys.setswitchinterval(0.001)
    gc.collect()
    gc.freeze()
    gc.set_threshold(2_000, 4, 10)


def exempt(objects: Iterable[object]) -> None:
    """Take newly decoded objects from the collector, unless any part could join a cycle."""
    level = list(objects)
    parts: list[object] = []
    for _ in range(_DEEPEST):
        level = list(filter(gc.is_tracked, level))
        kinds: set[type] = {kind for kind in set(map(type, level)) if not issubclass(kind, _SHARED)}
        if not all(map(_is_inert, kinds)):
            return
        if not kinds:
            for part in parts:
                _untrack(part)
            return
        level = list({id(each): each for each in level if type(each) in kinds}.values())
        parts += level
        level = gc.get_referents(*level)


def exempt_key(key: Key) -> None:
    """Do the same, faster, for a key. The collector lets go only of a plain tuple by itself."""
    _untrack(key)


@functools.cache
def _is_inert(kind: type) -> bool:
    """Tell whether an instance holds nothing but what it was decoded with."""
    if issubclass(kind, BaseModel):
        frozen = bool(kind.model_config.get("frozen")) and not kind.__private_attributes__
    elif options := getattr(kind, "__dataclass_params__", None):
        frozen = options.frozen
    else:
        return kind in _CONTAINERS or (kind.__bases__ == (tuple,) and not kind.__dictoffset__)
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return frozen and not any(isinstance(each, functools.cached_property) for each in members)
