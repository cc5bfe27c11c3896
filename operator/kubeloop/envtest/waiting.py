"""Polls for a condition, so that tests need no fixed sleeps."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from kubeloop._controller.failures import LastFailure
from kubeloop._model.errors import NotFound

T = TypeVar("T")


@overload
async def eventually(check: Callable[[], Awaitable[T]], timeout: float = 30) -> T: ...
@overload
async def eventually(check: Callable[[], T], timeout: float = 30) -> T: ...
async def eventually(check: Callable[[], Any], timeout: float = 30) -> Any:
    """Call `check`, plain or async, until it returns something true, and return that.

    An `AssertionError` or a `NotFound` means "not yet". After `timeout` seconds the last one is
    raised, with a note that shows the latest exception of each running controller that has one.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        is_last = time.monotonic() >= deadline
        try:
            result = check()
            if inspect.isawaitable(result):
                result = await result
        except (AssertionError, NotFound) as error:
            if is_last:
                error.add_note(f"still failing after {timeout} s")
                _with_failures(error)
                raise
        else:
            if result:
                return result
            if is_last:
                message = f"the check still returns {result!r} after {timeout} s"
                raise _with_failures(AssertionError(message))
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def _with_failures(error: Exception) -> Exception:
    for failure in LastFailure.running:
        if description := failure.describe():
            error.add_note(description)
    return error
