"""Many requests for one job, a bounded number at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from kubeloop import ApiError, KubeError, Unreachable

T = TypeVar("T")

IN_FLIGHT = 32
"""Half of what the client allows by default, so that one large job leaves room for the others."""


async def for_each(
    items: Sequence[T], act: Callable[[T], Awaitable[object]], *, give_up: bool = False
) -> list[tuple[T, KubeError]]:
    """Await `act` for every item, and return those whose request failed, in their order.

    With `give_up`, no further item is started after a failure.
    """
    pending = iter(enumerate(items))
    failures: dict[int, KubeError] = {}

    async def work() -> None:
        for position, item in pending:
            if give_up and failures:
                return
            try:
                await act(item)
            except (ApiError, Unreachable) as error:
                failures[position] = error

    if len(items) == 1:
        await work()
    elif items:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(items), IN_FLIGHT)):
                group.create_task(work())
    return [(items[position], failures[position]) for position in sorted(failures)]
