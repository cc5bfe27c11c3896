"""Merges the logs of many ranks in order of time, keeping only a little of each in memory."""

import asyncio
import contextlib
import heapq
import io
import pickle
import tempfile
from collections.abc import AsyncGenerator, Sequence
from typing import IO

from kubeloop import for_each
from trainop.views.rank_log import Line

Lines = AsyncGenerator[Line, None]

MAX_OPEN = 32
"""How many logs are streamed at once. Each holds a connection and up to 2 MB."""

_DOWNLOADS_AT_ONCE = 16
_IN_MEMORY_BYTES = 8 << 20
_BATCH_LINES = 32
_BATCH_BYTES = 4096


async def merged(logs: Sequence[Lines], max_open: int = MAX_OPEN) -> Lines:
    """Yield every line, the earliest first. Of lines with the same time, earlier logs go first.

    A merge needs the next line of every log, so those past `max_open` go through a temporary file.
    """
    async with contextlib.AsyncExitStack() as stack:
        for log in logs:
            stack.push_async_callback(log.aclose)
        sources = list(logs[:max_open])
        if len(logs) > max_open:
            spool = stack.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES))  # noqa: SIM115
            sources += await _download(logs[max_open:], spool)

        async def first(log: Lines) -> Line | None:
            return await anext(log, None)

        async with asyncio.TaskGroup() as tasks:
            firsts = [tasks.create_task(first(source)) for source in sources]
        heap = [(line.time, at, line) for at, task in enumerate(firsts) if (line := task.result())]
        heapq.heapify(heap)
        while heap:
            _, at, earliest = heap[0]
            yield earliest
            if line := await anext(sources[at], None):
                heapq.heapreplace(heap, (line.time, at, line))
            else:
                heapq.heappop(heap)


async def _download(logs: Sequence[Lines], spool: IO[bytes]) -> list[Lines]:
    """Read each log to its end into `spool`, and return the same logs as read back from there."""
    batch_offsets: dict[Lines, list[int]] = {log: [] for log in logs}

    async def download(log: Lines) -> None:
        async for batch in _batches(log):
            batch_offsets[log].append(spool.seek(0, io.SEEK_END))
            pickle.dump(batch, spool)

    async def read_back(offsets: list[int]) -> Lines:
        for offset in offsets:
            spool.seek(offset)
            for line in pickle.load(spool):
                yield line
            await asyncio.sleep(0)  # let the event loop handle Ctrl-C

    for _, error in await for_each(logs, download, at_once=_DOWNLOADS_AT_ONCE, give_up=True):
        raise error
    return [read_back(batch_offsets[log]) for log in logs]


async def _batches(log: Lines) -> AsyncGenerator[list[Line], None]:
    batch, size = [], 0
    async for line in log:
        batch.append(line)
        size += len(line.text)
        if len(batch) == _BATCH_LINES or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
