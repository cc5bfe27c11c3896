"""Reads a job's logs for `stallTimeoutSeconds`.

Progress is a line that was not there at the last read. Silence is timed on the operator's clock,
since a log's timestamps come from its node's, which may be far off. For a healthy job, only one log
is read each time. The others are read once that one has been quiet for a quarter of the timeout. If
any log cannot be read in full, the job does not count as stalled.
"""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from kubeloop import ApiError, Client, Unreachable, for_each
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.labels import JOB_ROLE, REPLICA_TYPE
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.inputs import LogActivity

READ_BYTES = 256 * 1024
READ_SECONDS = 5
FIRST_LINE_READS = 8
FIRST_LINE_TAIL = 1000
_LONGEST_TIMEOUT = 2**30
_LONGEST_INTERVAL = timedelta(minutes=1)


class LogSource(NamedTuple):
    """The log of one run of a container."""

    pod: str
    container: str
    running: bool
    run: tuple[str, int]
    """The pod's UID and the container's restart count."""

    def __str__(self) -> str:
        return f"{self.pod}/{self.container}"


class Cursor(NamedTuple):
    """How far a log has been read."""

    last_line: bytes
    """With its timestamp, which tells it from an earlier line of the same text."""
    quiet_since: datetime
    """No progress was logged between this time and the last read."""


def logs_of(job: ResolvedJob, pods: Sequence[Pod]) -> list[LogSource]:
    """Return the logs of the declared containers that have run, the leader's first."""
    declared = {role.label: role.containers for role in job.roles.values()}
    return [
        LogSource(
            pod.metadata.name,
            each.name,
            each.state.running is not None,
            (pod.metadata.uid, each.restart_count),
        )
        for pod in sorted(pods, key=lambda p: (JOB_ROLE not in p.metadata.labels, p.key))
        for each in pod.status.container_statuses
        if each.name in declared.get(pod.metadata.labels.get(REPLICA_TYPE, ""), ())
        and (each.state.running or each.state.terminated or each.last_state.terminated)
    ]


def shows_progress(output: bytes, text: str | None) -> bool:
    """Tell whether `output` holds `text`, or with no `text`, any complete line."""
    return text.encode() in output if text else b"\n" in output or b"\r" in output


def surely_lacks(text: str, output: bytes, *, after: bytes, up_to: bytes) -> bool:
    """Tell whether `output` runs from one line to another, with no `text` after the first.

    It lacks one of those lines if the log was rotated or cut short, or its clock was set back.
    """
    start = output.find(after)
    new = output[start + len(after) :]
    return start >= 0 and up_to in new and not shows_progress(new, text)


def timestamp_of(line: bytes) -> datetime | None:
    try:
        return datetime.fromisoformat(line.split(b" ", 1)[0].decode()).replace(microsecond=0)
    except ValueError:
        return None


@dataclass(slots=True)
class StallProbe:
    """Reads one job's logs at intervals, and remembers how far each was read."""

    client: Client
    next_read: datetime
    active_log: str | None = None
    """The log that showed progress last, which is read first."""
    turn: int = 0
    """How often the first line was looked for, which decides whose logs are tried next."""
    logs: Sequence[LogSource] = ()
    cursors: dict[LogSource, Cursor] = field(default_factory=dict)

    async def check(self, job: ResolvedJob, pods: Sequence[Pod], now: datetime) -> LogActivity:
        """Read the logs if it is time to. `next_read` says when to call again."""
        if now < self.next_read:
            return LogActivity()
        seconds = min(job.failure_policy.stall_timeout_seconds or 0, _LONGEST_TIMEOUT)
        timeout, quarter = timedelta(seconds=seconds), timedelta(seconds=max(seconds / 4, 1))
        self.next_read = now + min(quarter, _LONGEST_INTERVAL)
        attempt = job.stored.status.attempt
        if attempt is None or attempt.draining or not (logs := logs_of(job, pods)):
            return LogActivity()
        if attempt.first_logged_by is None or logs != self.logs:
            self.logs = logs  # A container has started or ended, so the clock starts again.
            self.cursors.clear()
        if attempt.first_logged_by is None:
            return LogActivity(logged_by=await self._find_first_line(job, logs))

        running = [log for log in logs if log.running]
        self.active_log = self.active_log or attempt.first_logged_by
        running.sort(key=lambda log: str(log) != self.active_log)
        if not running or await self._quiet_for(job, running[0], now) < quarter:
            return LogActivity()
        self.next_read = now + quarter
        quiet = [now - self.cursors[running[0]].quiet_since]

        async def read(log: LogSource) -> None:
            quiet.append(await self._quiet_for(job, log, now))

        await for_each(running[1:], read)
        return LogActivity(silent=min(quiet) >= timeout)

    async def _find_first_line(self, job: ResolvedJob, logs: Sequence[LogSource]) -> str | None:
        """Return a log that shows progress. Try the leader's, and then a few others in rotation."""
        leader, *others = logs
        start = self.turn * FIRST_LINE_READS % max(len(others), 1)
        self.turn += 1
        self.active_log = None

        async def read(log: LogSource) -> None:
            output = await self._read(job, log, tail_lines=FIRST_LINE_TAIL)
            if output and shows_progress(output, job.failure_policy.stall_log_text):
                self.active_log = self.active_log or str(log)

        await read(leader)
        if self.active_log is None:
            await for_each((others[start:] + others[:start])[:FIRST_LINE_READS], read)
        return self.active_log

    async def _quiet_for(self, job: ResolvedJob, log: LogSource, now: datetime) -> timedelta:
        """Read the end of a log, and return how long it is known to have shown no progress."""
        last_line = await self._read(job, log, tail_lines=1, timestamps=True)
        if last_line is None:
            return timedelta()
        cursor = self.cursors.get(log)
        if cursor and await self._no_progress(job, log, cursor.last_line, last_line):
            quiet_since = cursor.quiet_since
        else:
            quiet_since = now
            self.active_log = str(log) if cursor else self.active_log
        self.cursors[log] = Cursor(last_line, quiet_since)
        return now - quiet_since

    async def _no_progress(self, job: ResolvedJob, log: LogSource, old: bytes, new: bytes) -> bool:
        """Tell whether the log surely shows no progress between its `old` and `new` last lines."""
        text = job.failure_policy.stall_log_text
        if new == old:
            return True
        if not text or not new or shows_progress(new, text):
            return False
        output = await self._read(job, log, since_time=timestamp_of(old), timestamps=True)
        return output is not None and surely_lacks(text, output, after=old, up_to=new)

    async def _read(self, job: ResolvedJob, log: LogSource, **options: Any) -> bytes | None:
        """Return at most `READ_BYTES` of a log, or `None` if it is unreadable."""
        options = {"container": log.container, "limit_bytes": READ_BYTES, **options}
        try:
            async with (
                asyncio.timeout(READ_SECONDS),
                aclosing(self.client.logs(log.pod, job.namespace, **options)) as chunks,
            ):
                return b"".join([chunk async for chunk in chunks])
        except (ApiError, Unreachable, TimeoutError):
            return None
