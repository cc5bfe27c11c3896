"""The shapes of structured concurrency that the manager is built from."""

import asyncio
import contextvars
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

from kubeloop._model.errors import KubeError
from kubeloop._util.callbacks import is_interruption, resolve

log = logging.getLogger("kubeloop.manager")

Job: TypeAlias = Callable[[], Coroutine[Any, Any, None]]


class TaskSet:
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


async def run_until_stopped(stop: asyncio.Event, job: Job) -> bool:
    """Run a job to its end and return true, or cancel it when `stop` is set and return false."""
    async with asyncio.TaskGroup() as group:
        tasks = group.create_task(job()), group.create_task(stop.wait())
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
    return not stop.is_set()


async def run_in_own_task(job: Job) -> bool:
    """Run a job that handles its own errors in a task of its own, so that a cancellation sticks.

    Code can lose one. Before Python 3.13, any task group does if a child fails at that moment.
    Return false if the job's task was cancelled though this one was not.
    """
    async with asyncio.TaskGroup() as group:
        task = group.create_task(job())
    return not task.cancelled()


async def repeat(work: Callable[[], Awaitable[object]], seconds: float) -> None:
    """Run `work` until cancelled, with a pause after each run. Its errors are logged."""

    async def once() -> None:
        try:
            await resolve(work())
        except KubeError as error:
            log.error("A periodic task failed: %s", error)
        except BaseException as error:
            if is_interruption(error):
                raise
            log.exception("A periodic task failed")

    while True:
        await run_in_own_task(once)
        await asyncio.sleep(seconds)
