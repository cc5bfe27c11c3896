"""Splits a byte stream into lines."""

import io
import sys
from collections.abc import Iterator


class LineSplitter:
    """Splits a stream into lines as its chunks arrive. Each line keeps its newline.

        splitter = LineSplitter()
        async for chunk in client.logs(name, namespace):
            for line in splitter.feed(chunk):
                handle(line)
        if rest := splitter.flush():
            handle(rest)

    Lines may have any length, unlike with the `readline` of asyncio or aiohttp. To bound memory,
    set `limit`: an unfinished line that has reached that many bytes at the end of a chunk is
    yielded without a newline, and the rest of it follows as another line.
    """

    def __init__(self, limit: int | None = None) -> None:
        self._limit = sys.maxsize if limit is None else limit
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Yield the lines that `chunk` completes. Consume them all before the next call."""
        for part in io.BytesIO(chunk):
            complete = part.endswith(b"\n")
            if complete and not self._unfinished:
                yield part
            else:
                self._unfinished += part
                if complete or len(self._unfinished) >= self._limit:
                    yield self.flush()

    def flush(self) -> bytes:
        """Return and clear the unfinished line, which may be empty. Call this at the end."""
        rest = bytes(self._unfinished)
        self._unfinished.clear()
        return rest
