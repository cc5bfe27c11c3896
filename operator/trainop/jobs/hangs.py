"""Listens to a job's logs for `stallTimeoutSeconds`.

A healthy job costs one short read each time. Only when that finds nothing are the other logs read,
and any doubt about any of them means that the job is not hung.
"""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from kubeloop import ApiError, Client, Unreachable, for_each
from trainop.jobs import names
from trainop.jobs.blueprint import Blueprint
from trainop.jobs.objects import Exit, Pod, Run
from trainop.jobs.observed import Output

READ_BYTES = 256 * 1024
READ_SECONDS = 5
FIRST_LINE_READS = 8
FIRST_LINE_TAIL = 1000
_LONGEST_TIMEOUT = 2**30


class Log(NamedTuple):
    pod: str
    container: str
    started: datetime | None
    """When the container started, if it runs."""
    ended: datetime | None
    """When it last ended, if it does not."""

    def __str__(self) -> str:
        return f"{self.pod}/{self.container}"


def logs_of(job: Blueprint[Any], pods: Sequence[Pod]) -> list[Log]:
    """Return the logs of the declared containers that have run, the leader's first."""
    declared = {role.label: role.containers for role in job.roles.values()}
    return [
        Log(
            pod.metadata.name,
            each.name,
            (each.state.running or Run()).started_at,
            None if each.state.running else (exit or Exit()).finished_at,
        )
        for pod in sorted(pods, key=lambda p: (names.JOB_ROLE not in p.metadata.labels, p.key))
        for each in pod.status.container_statuses
        if each.name in declared.get(pod.metadata.labels.get(names.REPLICA_TYPE, ""), ())
        and ((exit := each.state.terminated or each.last_state.terminated) or each.state.running)
    ]


def shows_progress(output: bytes, text: str | None) -> bool:
    """Tell whether `output` has a line that counts."""
    return text.encode() in output if text else b"\n" in output or b"\r" in output


def reaches_back(first_line: bytes, since: datetime) -> bool:
    """Tell whether a log that opens with this stamped line was not rotated after `since`."""
    try:
        return datetime.fromisoformat(first_line.split(b" ", 1)[0].decode()) <= since
    except (ValueError, TypeError):
        return False


@dataclass(slots=True)
class Listener:
    """Paces the reads for one job, and remembers whose log answered last."""

    client: Client
    next_read: datetime
    talker: str | None = None
    turn: int = 0

    async def listen(self, job: Blueprint[Any], pods: Sequence[Pod], now: datetime) -> Output:
        """Read the logs if it is time to. `next_read` says when to call again."""
        timeout = min(job.failure_policy.stall_timeout_seconds or 0, _LONGEST_TIMEOUT)
        attempt = job.stored.status.attempt
        if now < self.next_read:
            return Output()
        self.next_read = now + timedelta(seconds=min(max(timeout / 4, 1), 60))
        if attempt is None or attempt.draining or not (logs := logs_of(job, pods)):
            return Output()
        if attempt.first_logged_by is None:
            return Output(logged_by=await self._first_line(job, logs))
        self.talker = self.talker or attempt.first_logged_by
        since = (now - timedelta(seconds=timeout)).replace(microsecond=0)
        return Output(silent=await self._silent(job, logs, since))

    async def _first_line(self, job: Blueprint[Any], logs: Sequence[Log]) -> str | None:
        """Look at the leader and, by turns, a few of the others."""
        leader, *others = logs
        start = self.turn * FIRST_LINE_READS % max(len(others), 1)
        self.turn += 1
        self.talker = None

        async def look(log: Log) -> None:
            output = await self._read(job, log, tail_lines=FIRST_LINE_TAIL)
            if output and shows_progress(output, job.failure_policy.stall_log_text):
                self.talker = self.talker or str(log)

        await look(leader)
        if self.talker is None:
            await for_each((others[start:] + others[:start])[:FIRST_LINE_READS], look)
        return self.talker

    async def _silent(self, job: Blueprint[Any], logs: Sequence[Log], since: datetime) -> bool:
        starts = [log.started for log in logs if log.started]
        silent = bool(starts) and max(starts) <= since
        logs = [log for log in logs if log.ended is None or log.ended >= since]

        async def look(log: Log) -> None:
            nonlocal silent
            if silent and not await self._is_silent(job, log, since):
                silent = False

        await for_each([log for log in logs if str(log) == self.talker], look)
        await for_each([log for log in logs if silent and str(log) != self.talker], look)
        return silent

    async def _is_silent(self, job: Blueprint[Any], log: Log, since: datetime) -> bool:
        recent = await self._read(job, log, since_time=since)
        if recent and shows_progress(recent, job.failure_policy.stall_log_text):
            self.talker = str(log)
            return False
        if recent is None or len(recent) >= READ_BYTES:
            return False
        opening = await self._read(job, log, timestamps=True, limit_bytes=64)
        if opening == b"":
            return str(log) != self.talker  # it once had lines, so it has been rotated
        return opening is not None and reaches_back(opening, since)

    async def _read(self, job: Blueprint[Any], log: Log, **options: Any) -> bytes | None:
        """Return the log up to its first line that counts, or `None` if it is unreadable."""
        options = {"container": log.container, "limit_bytes": READ_BYTES, **options}
        output = b""
        try:
            async with (
                asyncio.timeout(READ_SECONDS),
                aclosing(self.client.logs(log.pod, job.namespace, **options)) as chunks,
            ):
                async for chunk in chunks:
                    output += chunk
                    if shows_progress(output, job.failure_policy.stall_log_text):
                        break
        except (ApiError, Unreachable, TimeoutError):
            return None
        return output
