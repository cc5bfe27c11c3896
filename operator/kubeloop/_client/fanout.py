"""Runs many requests with bounded concurrency."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from kubeloop._model.errors import ApiError, KubeError, Unreachable
from kubeloop._util.callbacks import is_interruption

T = TypeVar("T")


async def for_each(
    items: Sequence[T],
    act: Callable[[T], Awaitable[object]],
    *,
    at_once: int = 32,
    give_up: bool = False,
) -> list[tuple[T, KubeError]]:
    """Await `act` for every item, and return the items whose request failed, with their errors.

    Unlike `asyncio.gather`, it leaves nothing running when it ends. The default of `at_once` is
    half of a client's limit, so that one large reconcile leaves room for the others.

    A failed request is an `ApiError` or `Unreachable`, and failures are in the order of `items`.
    With `give_up`, no further item is started after one. Any other exception cancels the rest, and
    is always raised in an `ExceptionGroup`: catch it with `except*`.
    """
    if at_once < 1:
        raise ValueError("at_once must be at least 1")
    pending = iter(enumerate(items))
    failures: dict[int, KubeError] = {}
    errors: list[BaseException] = []
    tasks: list[asyncio.Task[None]] = []

    async def work() -> None:
        for position, item in pending:
            if errors or (give_up and failures):
                return
            try:
                await act(item)
            except (ApiError, Unreachable) as error:
                failures[position] = error
            except BaseException as error:
                if is_interruption(error):
                    raise
                # A task group would ignore a CancelledError, and let a SystemExit end the loop.
                errors.append(error)
                for task in set(tasks) - {asyncio.current_task()}:
                    task.cancel()

    async with asyncio.TaskGroup() as group:
        tasks += [group.create_task(work()) for _ in range(min(len(items), at_once))]
    if errors:
        raise BaseExceptionGroup("for_each failed", errors)
    return [(items[position], failures[position]) for position in sorted(failures)]
