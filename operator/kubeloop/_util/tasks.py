"""Helpers for structured concurrency: every task has an owner that waits for it."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

TaskFunction: TypeAlias = Callable[[], Coroutine[Any, Any, None]]


class TaskSet:
    """Background tasks that run during an `async with` block. If one raises, it cancels the block.

    Unlike with a `TaskGroup`, tasks can be added before the block starts.
    """

    def __init__(self, *functions: TaskFunction) -> None:
        self._waiting = list(functions)
        self._tasks: list[asyncio.Task[None]] = []
        self._open: tuple[asyncio.TaskGroup, contextvars.Context] | None = None

    def add(self, function: TaskFunction) -> None:
        """Start a task when the block starts, or at once if it is running.

        The task gets the block's context variables, not those of the caller.
        """
        if self._open is None:
            self._waiting.append(function)
        else:
            group, context = self._open
            self._tasks.append(group.create_task(function(), context=context.copy()))

    @asynccontextmanager
    async def running(self, *, grace: float = 0.0) -> AsyncIterator[None]:
        """Run the tasks during the block. Then give them `grace` seconds, and cancel the rest."""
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


async def run_until_stopped(stop: asyncio.Event, function: TaskFunction) -> bool:
    """Run a function to its end and return true, or cancel it on `stop` and return false."""
    async with asyncio.TaskGroup() as group:
        tasks = group.create_task(function()), group.create_task(stop.wait())
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
    return not stop.is_set()


async def run_in_own_task(function: TaskFunction) -> bool:
    """Run a function in a child task, and return false if only that child was cancelled.

    This keeps the caller cancellable when the function swallows a `CancelledError`. User code can
    do that, and so can a task group before Python 3.13, if a child fails at the same moment. The
    function must handle its own errors.
    """
    async with asyncio.TaskGroup() as group:
        task = group.create_task(function())
    return not task.cancelled()
