"""Remembers what was worked out from a job, for as long as that very object exists."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def once_for_each_object(function: Callable[[T], R]) -> Callable[[T], R]:
    """Like `functools.cache`, but by identity, since a job is frozen and yet has no hash."""
    results: dict[int, R] = {}

    @functools.wraps(function)
    def remembering(argument: T) -> R:
        if (key := id(argument)) not in results:
            results[key] = function(argument)
            weakref.finalize(argument, results.pop, key, None)
        return results[key]

    return remembering
