"""The shapes of structured concurrency that the manager is built from."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

Job: TypeAlias = Callable[[], Coroutine[Any, Any, None]]


class Stage:
    """Tasks that run for the length of a block. If one raises, the block is cancelled."""

    def __init__(self, *jobs: Job) -> None:
        self._waiting = list(jobs)
        self._tasks: list[asyncio.Task[None]] = []
        self._open: tuple[asyncio.TaskGroup, contextvars.Context] | None = None

    def add(self, job: Job) -> None:
        """Start a job with the stage, or at once if the stage is running."""
        if self._open is None:
            self._waiting.append(job)
        else:
            group, context = self._open
            self._tasks.append(group.create_task(job(), context=context.copy()))

    @asynccontextmanager
    async def running(self, *, grace: float = 0.0) -> AsyncIterator[None]:
        """Run the jobs. After the block they have `grace` seconds to end, and are cancelled."""
        async with asyncio.TaskGroup() as group:
            self._open = group, contextvars.copy_context()
            try:
                while self._waiting:
                    self.add(self._waiting.pop(0))
                yield
            finally:
                self._open = None
            if grace and self._tasks:
                await asyncio.wait(self._tasks, timeout=grace)
            for task in self._tasks:
                task.cancel()


async def unless(stop: asyncio.Event, job: Job) -> bool:
    """Run a job to its end and return true, or cancel it when `stop` is set and return false."""
    async with asyncio.TaskGroup() as group:
        tasks = group.create_task(job()), group.create_task(stop.wait())
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
    return not stop.is_set()


async def apart(job: Job) -> None:
    """Run a job that handles its own errors in a task of its own, so that a cancellation sticks.

    Code can lose one. Before Python 3.13, any task group does if a child fails at that moment.
    """
    async with asyncio.TaskGroup() as group:
        group.create_task(job())
