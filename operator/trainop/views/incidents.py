"""Puts the incidents of `status.history` into a timeline, in place of the events about them.

An event expires after an hour, and one that repeats keeps only its first and last time. The
history has neither problem and names the cause, so an incident is drawn from it all along.
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import timedelta

from trainop.jobs import ResolvedJob
from trainop.views.ranks import rank_of
from trainop.views.text import duration
from trainop.views.timeline_entry import TimelineEntry
from trainop_api import IncidentRecord

# A failure's time is the node's, and an event's is the operator's.
_CLOCKS_DIFFER_BY = timedelta(seconds=5)
_FOLLOW_A_FAILURE = ("ExitedWithCode", "SuccessfulDeletePod")


def with_incidents(job: ResolvedJob, entries: Iterable[TimelineEntry]) -> list[TimelineEntry]:
    """Return the entries, which are oldest first, with each incident among them once."""
    history = job.stored.status.history or ()
    others = deque(
        entry for entry in entries if not any(_repeats(job, entry, each) for each in history)
    )
    merged = []
    for entry in _from_history(job):
        while others and _comes_before(job, others[0], entry):
            merged.append(others.popleft())
        merged.append(entry)
    return [*merged, *others]


def _from_history(job: ResolvedJob) -> Iterator[TimelineEntry]:
    """Yield each failure and recovery, and a note wherever the history has dropped incidents."""
    last_number, last_time = 0, None
    history = job.stored.status.history or ()
    for record, following in itertools.zip_longest(history, history[1:]):
        if (time := record.failed_at) is None:
            continue
        if (missing := record.number - last_number - 1) > 0:
            message = f"{missing} more incident{'s' * (missing > 1)}, no longer in the status"
            yield TimelineEntry(
                time=last_time or time, reason="LeftOut", message=message, warning=True
            )
        yield TimelineEntry(
            time=time,
            reason=record.category or "Unknown",
            message=_what_happened(job, record),
            warning=True,
            incident=record.number,
        )
        last_number, last_time = record.number, time
        # Incidents that overlap end together, which is one recovery.
        next_failure = following and following.failed_at
        if (end := record.recovered_at) and not (next_failure and next_failure < end):
            message = f"Running again after {duration(end - time)}"
            yield TimelineEntry(time=end, reason="Recovered", message=message)
            last_time = end


def _what_happened(job: ResolvedJob, record: IncidentRecord) -> str:
    """Describe an incident. The attempt and node go last, as a narrow terminal cuts the end."""
    rank = rank_of(job, record.pod or "")
    who = record.pod if rank is None else f"rank {rank}"
    what = ": ".join(filter(None, (who, record.message))) or "the whole job"
    where = f", on {record.node}" if record.node else ""
    return f"{what} (attempt {record.attempt}{where})"


def _repeats(job: ResolvedJob, entry: TimelineEntry, record: IncidentRecord) -> bool:
    """Tell whether an entry says only that this incident happened, or that it was over."""
    start, end = record.failed_at, record.recovered_at
    if start is None or (end and entry.time - end > _CLOCKS_DIFFER_BY):
        return False
    if entry.reason == f"{job.kind.name}Running":
        return end is not None and entry.time > start
    restarted_in_place = f"pod {record.pod} " in entry.message and "exitCode:" in entry.message
    is_restart = restarted_in_place or entry.reason == f"{job.kind.name}Restarting"
    return is_restart and start - entry.time <= _CLOCKS_DIFFER_BY


def _comes_before(job: ResolvedJob, other: TimelineEntry, ours: TimelineEntry) -> bool:
    """Order two entries. Times are in whole seconds, so within one, a cause goes first."""
    if other.time != ours.time:
        return other.time < ours.time
    if other.reason in (f"{job.kind.name}Succeeded", f"{job.kind.name}Failed"):
        return False
    return not (ours.warning and other.reason in _FOLLOW_A_FAILURE)
