"""Reads a job's logs for `stallTimeoutSeconds` and `firstProgressTimeoutSeconds`.

Progress is a line that was not there at the last read. Silence is timed on the operator's clock,
since a log's timestamps come from its node's, which may be far off. For a healthy job, only one log
is read each time. The others are read once that one has been quiet for a quarter of the timeout.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from kubeloop import for_each
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.inputs import LogActivity
from trainop.jobs.reconcile.log_reader import READ_BYTES, LogReader
from trainop.jobs.reconcile.progress import LogSource, duration, logs_of, shows_progress

FIRST_LINE_READS = 8
FIRST_LINE_TAIL = 1000
UNREADABLE_AT_LEAST = timedelta(minutes=1)
"""How long an unreadable log puts off a verdict. By then a dead node is marked as not Ready."""
_LONGEST_INTERVAL = timedelta(minutes=1)


class Cursor(NamedTuple):
    """How far a log has been read."""

    last_line: bytes
    """With its timestamp, which tells it from an earlier line of the same text."""
    quiet_since: datetime
    """No progress was logged between this time and the last read."""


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


def probe_interval(job: ResolvedJob) -> timedelta | None:
    """Return a quarter of the timeout that applies now, or `None` if the logs need not be read."""
    policy, attempt = job.failure_policy, job.stored.status.attempt
    if job.restarts_in_place and job.stored.status.in_place_fallback is None:
        return None  # Its supervisors report progress.
    timeouts = [policy.stall_timeout_seconds]
    if not (attempt and attempt.first_logged_by):
        timeouts.append(policy.first_progress_timeout_seconds)
    seconds = min(filter(None, timeouts), default=0)
    return max(duration(seconds) / 4, timedelta(seconds=1)) if seconds else None


@dataclass(slots=True)
class StallProbe:
    """Reads one job's logs at intervals, and remembers how far each was read."""

    reader: LogReader
    next_read: datetime
    active_log: str | None = None
    """The log that showed progress last, which is read first."""
    turn: int = 0
    """How often the first line was looked for, which decides whose logs are tried next."""
    logs: Sequence[LogSource] = ()
    generation: int | None = None
    cursors: dict[LogSource, Cursor] = field(default_factory=dict)
    unreadable_since: dict[LogSource, datetime] = field(default_factory=dict)
    running_since: datetime | None = None
    """When the clock of `firstProgressTimeoutSeconds` started."""
    is_reading: bool = False
    found: LogActivity = field(default_factory=LogActivity)
    """What the last check returned, until a reconcile takes it."""

    def is_about(self, job: ResolvedJob, pods: Sequence[Pod]) -> bool:
        """Tell whether the last check was of this spec and these containers."""
        return (job.generation, logs_of(job, pods)) == (self.generation, self.logs)

    async def check(self, job: ResolvedJob, pods: Sequence[Pod], now: datetime) -> LogActivity:
        """Read the logs if it is time to. `next_read` says when to call again."""
        if now < self.next_read:
            return LogActivity()
        quarter = probe_interval(job) or _LONGEST_INTERVAL
        self.next_read = now + min(quarter, _LONGEST_INTERVAL)
        attempt = job.stored.status.attempt
        if attempt is None or attempt.draining or not (logs := logs_of(job, pods)):
            return LogActivity()
        if logs != self.logs or job.generation != (self.generation or job.generation):
            # A container has started or ended, or the spec was edited, so the clocks start again.
            self.cursors, self.unreadable_since, self.running_since = {}, {}, None
        self.logs, self.generation = logs, job.generation
        running = [log for log in logs if log.running]
        if attempt.first_logged_by is None:
            self.cursors.clear()
            self.running_since = (self.running_since or now) if attempt.came_up else None
            return await self._check_first_line(job, now)
        self.active_log = self.active_log or attempt.first_logged_by
        running.sort(key=lambda log: str(log) != self.active_log)
        return LogActivity(silent=bool(running) and await self._is_silent(job, running, now))

    async def _check_first_line(self, job: ResolvedJob, now: datetime) -> LogActivity:
        """Try the leader's log, then a few others in rotation, or all once the time is up."""
        leader, *others = self.logs
        timeout = duration(job.failure_policy.first_progress_timeout_seconds)
        is_due = bool(timeout and self.running_since and now - self.running_since >= timeout)
        if not is_due:
            start = self.turn * FIRST_LINE_READS % max(len(others), 1)
            others = (others[start:] + others[:start])[:FIRST_LINE_READS]
        self.turn += 1
        self.active_log = await self._first_with_progress(job, [leader], now)
        self.active_log = self.active_log or await self._first_with_progress(job, others, now)
        never_logged = (
            is_due
            and self.active_log is None
            and leader not in self.unreadable_since
            and self._can_do_without_unreadable(self.logs, timedelta(), now)
        )
        return LogActivity(logged_by=self.active_log, never_logged=never_logged)

    async def _first_with_progress(
        self, job: ResolvedJob, logs: Sequence[LogSource], now: datetime
    ) -> str | None:
        """Return one of the logs whose last lines show progress."""
        found: list[str] = []

        async def read(log: LogSource) -> None:
            output = None if found else await self._read(job, log, tail_lines=FIRST_LINE_TAIL)
            if output and shows_progress(output, job.failure_policy.stall_log_text):
                found.append(str(log))
            elif not found:
                self._record_read(
                    log, now, complete=output is not None and len(output) < READ_BYTES
                )

        await for_each(logs, read)
        return found[0] if found else None

    async def _is_silent(self, job: ResolvedJob, logs: Sequence[LogSource], now: datetime) -> bool:
        """Tell whether the logs, of which the first is the active one, have all been quiet."""
        timeout = duration(job.failure_policy.stall_timeout_seconds)
        quarter = probe_interval(job) or timeout
        first = await self._quiet_for(job, logs[0], now)
        if first is not None and first < quarter:
            return False
        self.next_read = now + quarter
        quiet = {logs[0]: first}

        async def read(log: LogSource) -> None:
            quiet[log] = await self._quiet_for(job, log, now)

        await for_each(logs[1:], read)
        readable = {log: time for log, time in quiet.items() if time is not None}
        if not readable or min(readable.values()) < timeout:
            return False
        if not self._can_do_without_unreadable(logs, timeout, now):
            return False
        # Often one rank does all the logging. The silence of those that never did says nothing.
        return first is not None or bool(await self._first_with_progress(job, [*readable], now))

    def _can_do_without_unreadable(
        self, logs: Sequence[LogSource], timeout: timedelta, now: datetime
    ) -> bool:
        """Tell whether at most half of the logs are unreadable, and those have long been so."""
        since = [self.unreadable_since[log] for log in logs if log in self.unreadable_since]
        long = max(timeout, UNREADABLE_AT_LEAST)
        return 2 * len(since) <= len(logs) and all(now - each >= long for each in since)

    def _record_read(self, log: LogSource, now: datetime, *, complete: bool) -> None:
        if complete:
            self.unreadable_since.pop(log, None)
        else:
            self.unreadable_since.setdefault(log, now)

    async def _quiet_for(self, job: ResolvedJob, log: LogSource, now: datetime) -> timedelta | None:
        """Return how long a log is known to have shown no progress, or `None` if unreadable."""
        last_line = await self._read(job, log, tail_lines=1, timestamps=True)
        self._record_read(log, now, complete=last_line is not None)
        if last_line is None:
            return None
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
        return await self.reader.read(job.namespace, log.pod, log.container, **options)
