"""Reads the last line of each running rank, which shows who stopped first in a hang.

A job may have a thousand ranks, and a dead node answers nothing. So the reads are limited in
number, size and time, and no node may take up more than a few of those that run at once.
"""

import asyncio
import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from kubeloop import Client, Forbidden, KubeError
from trainop.jobs import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.views.ranks import LastLine, main_container, pods_of, rank_of
from trainop.views.text import safe_line, split_timestamp

READS_AT_ONCE = 32
READS_AT_ONCE_ON_A_NODE = 4
READ_BYTES = 64 << 10
LONGEST_TEXT = 500

_PIECE_BYTES = 16 << 10
_LINES_BEFORE_A_BLANK = 4
_NO_ANSWER = LastLine(error="its node did not answer")


class Limits(NamedTuple):
    """How many logs are read at most, and for how long."""

    logs: int = 256
    seconds: float = 4
    seconds_each: float = 2


EVERY_RANK = Limits(logs=10**9, seconds=30, seconds_each=5)


class LastLineReader:
    """Reads last lines, and keeps those of its latest `read`."""

    def __init__(self, client: Client, limits: Limits) -> None:
        self.lines: dict[str, LastLine] = {}
        """By the pod's UID. A pod that the limits left no room for is absent."""
        self.missing_permissions: list[str] = []
        """Once the user is known to lack the permission, no more logs are asked for."""
        self._client, self._limits = client, limits

    async def read(self, job: ResolvedJob, pods: Iterable[Pod]) -> None:
        """Read the running ranks of a job that has not ended."""
        lines: dict[str, LastLine] = {}
        silent_nodes: set[str | None] = set()
        slots = asyncio.Semaphore(READS_AT_ONCE)
        node_slots: dict[str | None, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(READS_AT_ONCE_ON_A_NODE)
        )

        async def read_one(pod: Pod) -> None:
            node, uid = pod.spec.node_name, pod.metadata.uid
            async with node_slots[node], slots:
                if node in silent_nodes:
                    lines[uid] = _NO_ANSWER
                elif not self.missing_permissions:
                    try:
                        async with asyncio.timeout(self._limits.seconds_each):
                            lines[uid] = await self._last_line(pod, main_container(job, pod))
                    except TimeoutError:
                        silent_nodes.add(node)
                        lines[uid] = _NO_ANSWER
                    except Forbidden:
                        self.missing_permissions = ["get pods/log"]
                    except KubeError as error:
                        lines[uid] = LastLine(error=str(error)[:LONGEST_TEXT])

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._limits.seconds), asyncio.TaskGroup() as tasks:
                for pod in _running_by_turns(job, pods)[: self._limits.logs]:
                    tasks.create_task(read_one(pod))
        self.lines = lines

    async def _last_line(self, pod: Pod, container: str) -> LastLine:
        # A runtime stores a long line in pieces, and only the first that is sent gets its time.
        # So the time of a progress bar is right only if one piece is asked for.
        stamped = await self._tail(pod, container, 1, timestamps=True)
        time, output = split_timestamp(stamped)
        if time is None:
            # A kubelet that has lost the log says so in place of it, with no time.
            return LastLine(error=last_text(output) or None)
        text = last_text(output) or last_text(
            await self._tail(pod, container, 1 + _LINES_BEFORE_A_BLANK, timestamps=False)
        )
        age = max(int((datetime.now(UTC) - time).total_seconds()), 0)
        return LastLine(text=text, time=time, age_seconds=age)

    async def _tail(self, pod: Pod, container: str, lines: int, *, timestamps: bool) -> bytes:
        chunks = self._client.logs(
            pod.metadata.name,
            pod.key.namespace,
            container,
            timestamps=timestamps,
            tail_lines=lines,
            limit_bytes=READ_BYTES,
        )
        return b"".join([chunk async for chunk in chunks])


def last_text(output: bytes) -> str:
    """Return the last line that is not blank, safe to print. Of a progress bar, its last frame."""
    if len(output) >= _PIECE_BYTES and not output.endswith(b"\n"):
        output = output.rpartition(b"\r")[0] or output  # the piece may end within a frame
    frames = output.decode(errors="backslashreplace").replace("\r", "\n").split("\n")
    texts = (safe_line(frame).strip() for frame in reversed(frames))
    return next(filter(None, texts), "")[:LONGEST_TEXT]


def _running_by_turns(job: ResolvedJob, pods: Iterable[Pod]) -> list[Pod]:
    """Return the running pods, one of each node in turn, so that any first few cover most nodes."""
    if job.stored.status.ending:
        return []
    by_node = defaultdict(list)
    ours = pods_of(job, pods)
    for name in sorted(ours, key=lambda name: rank_of(job, name) or 0):
        pod = ours[name]
        if (replica := job.replica_named(name)) and replica.role.traits.is_daemon:
            continue  # Its ranks print to the log of the pod that started them.
        main = main_container(job, pod)
        if any(each.name == main and each.state.running for each in pod.status.container_statuses):
            by_node[pod.spec.node_name].append(pod)
    return [pod for turn in itertools.zip_longest(*by_node.values()) for pod in turn if pod]
