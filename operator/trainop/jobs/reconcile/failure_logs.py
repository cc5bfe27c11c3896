"""Reads the ends of failed containers' logs, and keeps what they show until the job has acted."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from kubeloop import for_each
from trainop.jobs.diagnosis import LogSummary, summarise_log
from trainop.jobs.diagnosis.supervisor_lines import own_output, shows_exit
from trainop.jobs.planner.causes import MESSAGE_BYTES
from trainop.jobs.planner.inputs import FailedRun, FailureLogs
from trainop.jobs.reconcile.log_reader import READ_BYTES, READ_SECONDS, LogReader

TAIL_LINES = (1000, 200, 40)
"""Each is tried if the lines are so long that the one before is over `DOWNLOAD_BYTES`."""
DOWNLOAD_BYTES = 1024 * 1024
READS_AT_ONCE = 16
_PAUSES_FOR_LAST_LINES = (0.05, 0.2, 0.5)
_RUNS_KEPT_PER_POD = 2  # its last exit, and the crash before that

Summaries = dict[FailedRun, LogSummary | None]


@dataclass(slots=True)
class FailureLogState:
    """What is known of one job's failed containers, and which logs are being read."""

    by_pod: dict[str, Summaries] = field(default_factory=dict)
    reading: set[FailedRun] = field(default_factory=set)
    waiting_since: datetime | None = None
    """Since when every plan has asked for some log."""

    def observed(self, now: datetime) -> FailureLogs:
        summaries = {run: each for runs in self.by_pod.values() for run, each in runs.items()}
        waited = now - (self.waiting_since or now)
        return FailureLogs(summaries, overdue=waited >= timedelta(seconds=READ_SECONDS))

    def record(self, summaries: Summaries) -> None:
        for run, summary in summaries.items():
            runs = [*self.by_pod.get(run.pod, {}).items(), (run, summary)]
            self.by_pod[run.pod] = dict(runs[-_RUNS_KEPT_PER_POD:])
        self.reading -= summaries.keys()


async def read_failure_logs(
    reader: LogReader, namespace: str, runs: Mapping[FailedRun, bool], *, keep_text: bool
) -> Summaries:
    """Summarise as many of the logs as can be read in `READ_SECONDS`, the earliest exits first."""
    summaries: Summaries = dict.fromkeys(runs)

    async def summarise(run: FailedRun) -> None:
        # A supervisor's report can overtake the last lines on their way to the log.
        for pause in (*_PAUSES_FOR_LAST_LINES, 0):
            end = await _read_end(reader, namespace, run, previous=runs[run])
            if end is None or run.attempt is None or shows_exit(end, run.attempt):
                break
            await asyncio.sleep(pause)
        if end is not None:
            summary = await asyncio.to_thread(summarise_run, run, end.decode(errors="replace"))
            no_text = replace(summary, traceback=None, headline=None, ending="")
            summaries[run] = summary if keep_text else no_text

    in_order = sorted(runs, key=lambda run: run.finished_at.timestamp() if run.finished_at else 0)
    with suppress(TimeoutError):
        async with asyncio.timeout(READ_SECONDS):
            await for_each(in_order, summarise, at_once=READS_AT_ONCE)
    return summaries


def summarise_run(run: FailedRun, log: str) -> LogSummary:
    summary = summarise_log(log)
    if run.attempt is None:
        return summary
    return replace(summary, ending=own_output(log)[-MESSAGE_BYTES:])


async def _read_end(
    reader: LogReader, namespace: str, run: FailedRun, *, previous: bool
) -> bytes | None:
    """Return the last `READ_BYTES` of a log. The kubelet's own limit would cut off its end."""
    for lines in TAIL_LINES:
        options = {"previous": previous, "tail_lines": lines, "limit_bytes": DOWNLOAD_BYTES}
        output = await reader.read(namespace, run.pod, run.container, urgent=True, **options)
        if output is None or len(output) < DOWNLOAD_BYTES:
            return output and output[-READ_BYTES:]
    return None
