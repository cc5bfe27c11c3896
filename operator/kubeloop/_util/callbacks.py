"""Checks and calls the functions that users supply. A bug in one must not stop the manager."""

import asyncio
import inspect
import logging
import math
from collections.abc import Awaitable, Callable
from datetime import timedelta
from numbers import Real
from types import CoroutineType
from typing import TypeVar, cast

log = logging.getLogger("kubeloop.callbacks")

T = TypeVar("T")


def require_plain_function(function: object, role: str) -> None:
    """Raise `TypeError` unless `function` is a plain `def`. `role` names it in the message."""
    if not callable(function):
        raise TypeError(f"{role} must be a function, not {type(function).__name__}")
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{role} is never awaited, so write it with def instead of async def")


def call_plain(function: Callable[..., T], *arguments: object) -> T:
    """Call a function, and raise `TypeError` if it returns a coroutine, which would never run."""
    return _unless_coroutine(function(*arguments))


def _unless_coroutine(result: T) -> T:
    if isinstance(result, CoroutineType):
        result.close()
        raise TypeError(f"{result.__qualname__}() is never awaited here: call a plain def instead")
    return result


def call_logged(role: str, function: Callable[..., T], *arguments: object) -> T | None:
    """Call a plain function. If it raises, log that and return `None`.

    `SystemExit` is caught too. So is `CancelledError`: nothing is awaited here, so it cannot mean
    that the running task was cancelled.
    """
    try:
        result = function(*arguments)
        return None if result is None else _unless_coroutine(result)
    except KeyboardInterrupt:
        raise
    except BaseException:
        log.exception("%s failed", role)
        return None


async def await_if_needed(result: Awaitable[T]) -> T:
    """Await a result if it is awaitable, so that a plain `def` works like an `async def`."""
    return await result if inspect.isawaitable(result) else cast("T", result)


def is_interruption(error: BaseException) -> bool:
    """Tell whether an exception means Ctrl-C or that this task is being cancelled.

    Anything else is a failure of the awaited function, such as a `sys.exit()` in a library, or
    the `CancelledError` of some other task that it waited for.
    """
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and task.cancelling() > 0
    return isinstance(error, KeyboardInterrupt)


def to_seconds(duration: object, name: str) -> float:
    """Convert a number or a `timedelta` to seconds, or raise an error that names the argument."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if not isinstance(duration, (float, int, Real)):  # The check against `Real` is the slow one.
        raise TypeError(f"{name} must be seconds or a timedelta, not {type(duration).__name__}")
    if math.isnan(duration):
        raise ValueError(f"{name} must be seconds or a timedelta, not NaN")
    return float(duration)
