"""Reads one rank's output through the API server, each line once.

A log is reopened after a restart, a replaced pod or a lost connection. The server can resume only
at a whole second, so it sends some lines again. The time of the last line is kept to skip those.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from time import monotonic
from typing import NamedTuple, Protocol, TypeVar

from kubeloop import Client, Forbidden, Key, KubeError, LineSplitter, Unauthorized
from trainop.jobs.model.objects import Pod
from trainop.views.text import split_timestamp

T = TypeVar("T")

_LONGEST_LINE = 1 << 20
_RETRY_SECONDS = 1
_MAX_TRIES = 5
_EPOCH = datetime.fromtimestamp(0, UTC)


class Line(NamedTuple):
    """One line of a rank's output, without its newline."""

    time: datetime
    rank: int
    text: bytes


class Since:
    """A moment that was some seconds ago when this was made.

    It is given to the server as an age, so that it does not matter if our clock differs from the
    node's. The age grows, so that a log that is opened late begins at the same moment.
    """

    def __init__(self, seconds: int) -> None:
        self._seconds, self._made = seconds, monotonic()

    @property
    def seconds(self) -> int:
        return self._seconds + int(monotonic() - self._made)


class WatchedPods(Protocol):
    """The pods of one job, as they are now."""

    def pod(self, name: str) -> Pod | None: ...

    async def until(self, check: Callable[[], T | None]) -> T:
        """Call `check` now and after each change, until it returns something true."""


class _ContainerRun(NamedTuple):
    """Identifies one run of a container, and says whether it is still running."""

    pod_uid: str
    restarts: int
    running: bool


class RankLog:
    """The log of one rank's container, across restarts and replaced pods."""

    def __init__(
        self, client: Client, pod: Key, container: str, rank: int, since: Since | None = None
    ) -> None:
        self.pod, self.container, self.rank = pod, container, rank
        self._client, self._since = client, since
        self._newest, self._lines_at_newest = _EPOCH, 0
        self._read_to_end: _ContainerRun | None = None

    def is_behind(self, pod: Pod | None) -> bool:
        """Tell whether the pod may have output that has not been read."""
        return self._current_run(pod) not in (None, self._read_to_end)

    async def so_far(self, pod: Pod, tail: int | None) -> AsyncIterator[Line]:
        """Yield what the container has written, including its previous run."""
        run = self._current_run(pod)
        if run is None:
            return
        # Even for a tail of 0 one line is read, since its time is where following begins.
        lines = self._unread(run, follow=False, tail_lines=None if tail is None else max(tail, 1))
        if tail is None or (tail and not run.restarts):
            async for line in lines:
                yield line
        else:  # the server applies the tail to each run
            last: deque[Line] = deque(maxlen=tail)
            async for line in lines:
                last.append(line)
            for line in last:
                yield line
        self._read_to_end = None if run.running else run

    async def follow(
        self, tracker: WatchedPods, on_line: Callable[[Line], None], warn: Callable[[str], None]
    ) -> None:
        """Call `on_line` with each new line until cancelled, even if the pod is replaced."""

        def unread_run() -> _ContainerRun | None:
            run = self._current_run(tracker.pod(self.pod.name))
            return None if run == self._read_to_end else run

        failures = 0
        while True:
            run = await tracker.until(unread_run)
            try:
                async for line in self._unread(run, follow=True):
                    on_line(line)
                failures = 0
            except (Forbidden, Unauthorized):
                raise
            except KubeError as error:
                failures += 1
                if failures == _MAX_TRIES:
                    warn(f"cannot read the log of rank {self.rank}: {error}")
            if not run.running and not 0 < failures < _MAX_TRIES:
                self._read_to_end, failures = run, 0
                continue
            # When a container exits, its log ends before the pod's status says so. Wait briefly
            # for the status. If it does not change, the connection was lost, so read again.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS):
                    await tracker.until(lambda: unread_run() != run)  # noqa: B023

    def _current_run(self, pod: Pod | None) -> _ContainerRun | None:
        for status in pod.all_containers if pod else ():
            state = status.state
            has_log = state.running or state.terminated or status.last_state.terminated
            if pod and status.name == self.container and has_log:
                return _ContainerRun(
                    pod.metadata.uid, status.restart_count, state.running is not None
                )
        return None

    async def _unread(
        self, run: _ContainerRun, *, follow: bool, tail_lines: int | None = None
    ) -> AsyncIterator[Line]:
        if run.restarts:
            with contextlib.suppress(KubeError):  # a kubelet may have dropped the previous run
                async for line in self._read(tail_lines, previous=True):
                    yield line
        async for line in self._read(tail_lines, follow=follow):
            yield line

    async def _read(
        self, tail: int | None, *, previous: bool = False, follow: bool = False
    ) -> AsyncIterator[Line]:
        resumes = self._newest != _EPOCH
        chunks = self._client.logs(
            self.pod.name,
            self.pod.namespace,
            self.container,
            follow=follow,
            previous=previous,
            timestamps=True,
            since_time=self._newest if resumes else None,
            since_seconds=self._since.seconds if self._since and not resumes else None,
            tail_lines=tail,
        )
        # Several lines can share a timestamp, so skip as many at that time as were already read.
        known_until, repeats, is_new = self._newest, self._lines_at_newest, False
        async for raw in _lines(chunks):
            time, text = split_timestamp(raw)
            if not is_new:
                repeats -= time == known_until
                is_new = time is not None and (time > known_until or repeats < 0)
            if time and is_new and time >= self._newest:
                self._lines_at_newest = self._lines_at_newest * (time == self._newest) + 1
                self._newest = time
            if is_new:
                yield Line(time or self._newest, self.rank, text)


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    splitter = LineSplitter(limit=_LONGEST_LINE)
    async for chunk in chunks:
        for line in splitter.feed(chunk):
            yield line.removesuffix(b"\n")
    if rest := splitter.flush():
        yield rest
