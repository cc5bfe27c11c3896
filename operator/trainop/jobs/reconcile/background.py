"""Runs slow reads beside the reconciles, so that a slow kubelet or pod holds no worker."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)

Work = Callable[[], Awaitable[object]]


class Background:
    """Owns a task for each piece of work. Give `run` to the manager."""

    def __init__(self) -> None:
        self._waiting: asyncio.Queue[Work] = asyncio.Queue()

    def start(self, work: Work) -> None:
        self._waiting.put_nowait(work)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(_logging_errors(await self._waiting.get()))


async def _logging_errors(work: Work) -> None:
    try:
        await work()
    except Exception:
        log.exception("Reading from a job's pods failed")
