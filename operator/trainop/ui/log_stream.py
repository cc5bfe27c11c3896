"""Sends the logs of some ranks to a page, and follows them across restarts and new pods."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from kubeloop import Forbidden, Key, KubeError, Unauthorized
from trainop.jobs import Replica
from trainop.jobs.model.objects import Pod
from trainop.ui.cluster import WatchedCluster
from trainop.views.rank_log import Line, RankLog
from trainop.views.text import safe_line
from trainop_api import Job

T = TypeVar("T")

TAIL_LINES = 500
MAX_PENDING = 2000
"""Of the lines that come faster than the page takes them, only the newest are kept."""
LONGEST_LINE = 4000
_SEND_SECONDS = 0.2


class LogStream:
    """Each message has `lines`, as pairs of a rank and its text, and `notes` for the reader."""

    def __init__(self, cluster: WatchedCluster, job: Job, replicas: Mapping[int, Replica]) -> None:
        self._cluster, self._job = cluster, job
        namespace = job.metadata.namespace
        self._logs = [
            RankLog(cluster.client, Key(namespace, replica.name), replica.role.container, rank)
            for rank, replica in replicas.items()
        ]
        self._pending: deque[Line] = deque(maxlen=MAX_PENDING)
        self._skipped = 0
        self._notes: list[str] = []

    def pod(self, name: str) -> Pod | None:
        found = self._cluster.pod(Key(self._job.metadata.namespace, name))
        return found if found and self._job.controls(found) else None

    async def until(self, check: Callable[[], T | None]) -> T:
        return await self._cluster.until(check)

    async def run(self, send: Callable[[dict[str, Any]], Awaitable[None]]) -> None:
        """Send messages until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tail = min(TAIL_LINES, MAX_PENDING // (len(self._logs) or 1))
            tails = [tasks.create_task(self._read_tail(log, tail)) for log in self._logs]
            for log, read in zip(self._logs, tails, strict=True):
                tasks.create_task(self._follow(log, read))
            if tails:  # The first message is then in order of time, unless a node is slow.
                await asyncio.wait(tails, timeout=1)
            while True:
                if self._pending or self._notes:
                    await send(self._take())
                await asyncio.sleep(_SEND_SECONDS)

    async def _read_tail(self, log: RankLog, lines: int) -> None:
        with contextlib.suppress(KubeError):  # Following meets the same error, and reports it.
            if pod := self.pod(log.pod.name):
                async for line in log.so_far(pod, lines):
                    self._add(line)

    async def _follow(self, log: RankLog, tail: Awaitable[None]) -> None:
        await tail
        try:
            await log.follow(self, self._add, self._note)
        except Forbidden:
            self._note(f"You have no permission to get pods/log in {log.pod.namespace}.")
        except Unauthorized as error:
            self._note(str(error))

    def _add(self, line: Line) -> None:
        self._skipped += len(self._pending) == MAX_PENDING
        text = safe_line(line.text.decode(errors="backslashreplace"))
        clipped = text[:LONGEST_LINE] + "…" * (len(text) > LONGEST_LINE)
        self._pending.append(line._replace(text=clipped.encode()))

    def _note(self, text: str) -> None:
        self._notes.append(safe_line(text))

    def _take(self) -> dict[str, Any]:
        if self._skipped:
            self._note(f"{self._skipped} lines came too fast to show. `trainop logs` prints all.")
        lines = sorted(self._pending, key=lambda line: line.time)
        notes, self._notes, self._skipped = list(dict.fromkeys(self._notes)), [], 0
        self._pending.clear()
        return {"notes": notes, "lines": [(line.rank, line.text.decode()) for line in lines]}
