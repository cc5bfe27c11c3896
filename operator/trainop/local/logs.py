"""Stores the output of one run of a container, and reads it back as a kubelet does."""

import asyncio
import collections
import io
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from kubeloop import LineSplitter

_LONGEST_RECORD = 16 * 1024
_READ_SIZE = 256 * 1024
_LINES_PER_YIELD = 100
_FALLBACK_LINES = 80
_FALLBACK_BYTES = 2048

# A record is `<time> <F or P> <text>\n`, where P marks a partial line.
_TIME_LENGTH = len("2026-01-01T00:00:00.000000000Z")


class ContainerLog:
    """A file of timestamped records that can be followed while it grows."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self._path = path
        self._ended = False
        self._grew = asyncio.Event()
        self._last_lines: collections.deque[bytes] = collections.deque(maxlen=_FALLBACK_LINES)

    @property
    def tail(self) -> bytes:
        """The end of the log, for a termination message under `FallbackToLogsOnError`."""
        return b"".join(self._last_lines)[-_FALLBACK_BYTES:]

    async def record(self, output: asyncio.StreamReader, on_line: Callable[[bytes], None]) -> None:
        """Store `output` until it ends."""
        splitter = LineSplitter(limit=_LONGEST_RECORD)
        with self._path.open("ab", buffering=0) as file:
            while True:
                chunk = await output.read(_LONGEST_RECORD)
                lines = list(splitter.feed(chunk))
                if not chunk and (rest := splitter.flush()):
                    lines.append(rest)
                now = _now()
                file.write(b"".join(_record(now, line) for line in lines))
                self._last_lines.extend(lines)
                self._wake_readers()
                for number, line in enumerate(lines):
                    if number % _LINES_PER_YIELD == 0:
                        await asyncio.sleep(0)  # a buffered read does not yield to the loop
                    on_line(line)
                if not chunk:
                    return

    def close(self) -> None:
        """Mark the log as complete, so that readers who follow it stop at its end."""
        self._ended = True
        self._wake_readers()

    async def read(
        self,
        *,
        follow: bool = False,
        timestamps: bool = False,
        since: datetime | None = None,
        tail_lines: int | None = None,
    ) -> AsyncGenerator[bytes]:
        """Yield the log in chunks. With `follow`, go on until it is closed."""
        earliest = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}".encode() if since else b""
        starts_line = True
        async for records in self._records(follow, tail_lines):
            chunk = []
            for record in records:
                if record < earliest:
                    continue
                if timestamps and starts_line:
                    chunk.append(record[: _TIME_LENGTH + 1])
                starts_line = record[_TIME_LENGTH + 1] == ord("F")
                chunk.append(record[_TIME_LENGTH + 3 : None if starts_line else -1])
            yield b"".join(chunk)

    async def _records(self, follow: bool, tail_lines: int | None) -> AsyncIterator[list[bytes]]:
        with self._path.open("rb") as file:
            if tail_lines is not None:
                file.seek(await _start_of_tail(file, tail_lines))
            while True:
                if records := file.readlines(_READ_SIZE):
                    yield records
                    await asyncio.sleep(0)
                elif follow and not self._ended:
                    await self._grew.wait()
                else:
                    return

    def _wake_readers(self) -> None:
        self._grew.set()
        self._grew = asyncio.Event()


async def _start_of_tail(file: BinaryIO, records: int) -> int:
    """Return where the last records begin. It reads backwards, so a long log costs no more."""
    end = file.seek(0, io.SEEK_END)
    newlines = records + 1  # one ends each record, and one the record before them
    while end:
        start = file.seek(max(end - _READ_SIZE, 0))
        block = file.read(end - start)
        if (found := block.count(b"\n")) >= newlines:
            return start + len(block.rsplit(b"\n", newlines)[0]) + 1
        end, newlines = start, newlines - found
        await asyncio.sleep(0)
    return 0


def _now() -> bytes:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09}Z".encode()


def _record(now: bytes, line: bytes) -> bytes:
    return b"%s F %s" % (now, line) if line.endswith(b"\n") else b"%s P %s\n" % (now, line)
