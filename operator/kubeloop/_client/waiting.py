"""Waits until one object meets a condition, like `kubectl wait`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TypeVar

from kubeloop._client import codec
from kubeloop._client.watch import Change
from kubeloop._model.errors import NotFound
from kubeloop._model.resource import Resource, Untyped
from kubeloop._util.callbacks import call_plain

R = TypeVar("R", bound=Resource)


async def wait_until(
    watch: AbstractAsyncContextManager[AsyncIterator[Change[R]]],
    until: str | Callable[[R], object],
    subject: str,
    seconds: float | None,
) -> R:
    """Return the first state of the watched object that passes. `subject` names it in errors."""
    is_met = partial(has_condition, type=until) if isinstance(until, str) else until
    problem = "does not exist"
    try:
        async with asyncio.timeout(seconds) as limit, watch as changes:
            async for change in changes:
                if change.type == "DELETED":
                    break
                if call_plain(is_met, change.object):
                    return change.object
                problem = f"is not {until if isinstance(until, str) else 'as wanted'}"
    except TimeoutError:
        if not limit.expired():
            raise
        raise TimeoutError(f"{subject} {problem} after {seconds} s") from None
    raise NotFound(f"{subject} was deleted during the wait", code=404, reason="NotFound")


def has_condition(obj: Resource, type: str) -> bool:
    """Tell whether a condition is true, and was not worked out from an older generation."""
    status = getattr(obj, "status", ())
    if not (isinstance(obj, Untyped) or status is None or hasattr(status, "conditions")):
        raise TypeError(f"{obj.__class__.__name__} declares no status.conditions to wait for")
    stored, generation = codec.plain(status) or {}, obj.metadata.generation
    return any(
        (condition.get("type"), condition.get("status")) == (type, "True")
        and (condition.get("observedGeneration") or stored.get("observedGeneration") or generation)
        >= generation
        for condition in stored.get("conditions") or ()
    )
