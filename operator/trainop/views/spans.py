"""Lays a job's life out in time: a lane for each attempt, with a span for each activity.

The status has the time of each incident, but only sums of the rest. So the first start is placed
by those sums, and each hang is given an equal part of the time that the job has stalled.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from trainop_api import (
    AcceleratorUse,
    Activity,
    FailureCategory,
    IncidentRecord,
    Job,
    JobStatus,
)

QUEUED, SUSPENDED, UNRECORDED = "Queued", "Suspended", "Unrecorded"


class Span(NamedTuple):
    activity: str
    """One of goodput's, or Queued, Suspended, Leftover or Unrecorded."""
    start: datetime
    end: datetime


@dataclass
class Lane:
    attempt: int
    spans: list[Span] = field(default_factory=list)
    incidents: list[IncidentRecord] = field(default_factory=list)


class _Change(NamedTuple):
    time: datetime
    activity: str
    attempt: int


def lanes(job: Job, now: datetime) -> list[Lane]:
    """Return the attempts in order. Their spans follow each other from the job's creation on."""
    status = job.status
    is_over = status.ending and not (status.accelerators and status.accelerators.held)
    end = _ended_at(status, now) if is_over else now
    created = min(job.metadata.creation_timestamp or end, end)
    changes = list(_changes(status, created, now))
    # The times come from the clocks of several machines, so none may fall behind the one before.
    times = [*itertools.accumulate((min(each.time, end) for each in changes), max), end]
    found: dict[int, Lane] = {}
    for change, (start, stop) in zip(changes, itertools.pairwise(times), strict=True):
        if stop > start:
            lane = found.setdefault(change.attempt, Lane(change.attempt))
            lane.spans.append(Span(change.activity, start, stop))
    for incident in status.history or ():
        found.setdefault(incident.attempt, Lane(incident.attempt)).incidents.append(incident)
    return [found[attempt] for attempt in sorted(found)]


def _changes(status: JobStatus, created: datetime, now: datetime) -> Iterator[_Change]:
    last = (status.attempt and status.attempt.number) or 0
    suspension = next((each for each in status.conditions if each.type == SUSPENDED), None)
    is_suspended = status.state == SUSPENDED
    if (start := status.start_time) is None:
        yield _Change(created, QUEUED, last)
        return
    ran_last = max(last - is_suspended, 0)  # A suspension begins the next attempt.
    incidents = [each for each in status.history or () if (each.failed_at or start) >= start]
    first = incidents[0].attempt if incidents else ran_last
    # A resume resets the start time, so what came before it is not known.
    yield _Change(created, UNRECORDED if suspension and first else QUEUED, first)
    suspended_at = suspension.last_transition_time if suspension and is_suspended else None
    stopped_at = suspended_at or _ended_at(status, now)
    yield from _first_start(status, start, first, incidents, stopped_at)
    yield from _incidents(status, incidents, ran_last)
    if suspended_at:
        yield _Change(suspended_at, SUSPENDED, last)
    elif status.ending:
        yield _Change(stopped_at, AcceleratorUse.LEFTOVER, last)
    elif (goodput := status.goodput) and goodput.since and goodput.activity == Activity.STARTING:
        yield _Change(goodput.since, Activity.STARTING, last)


def _first_start(
    status: JobStatus,
    start: datetime,
    attempt: int,
    incidents: list[IncidentRecord],
    stopped_at: datetime,
) -> Iterator[_Change]:
    if (goodput := status.goodput) is None:
        yield _Change(start, UNRECORDED, attempt)
        return
    until = (incidents[0].failed_at if incidents else None) or stopped_at
    seconds = {each: timedelta(seconds=n) for each, n in goodput.seconds(stopped_at).items()}
    starting, ran = seconds[Activity.STARTING], seconds[Activity.TRAINING]
    began = min(max(start + starting, until - ran - seconds[Activity.STALLED]), until)
    if not incidents and goodput.since and goodput.activity == Activity.TRAINING:
        began = goodput.since
    yield _Change(max(began - starting, start), Activity.STARTING, attempt)
    yield _Change(began, Activity.TRAINING, attempt)


def _incidents(status: JobStatus, incidents: list[IncidentRecord], last: int) -> Iterator[_Change]:
    hangs = sum(each.category == FailureCategory.HANG for each in incidents)
    stall = timedelta(seconds=status.goodput.stalled_seconds if status.goodput else 0) / (
        hangs or 1
    )
    for incident, following in itertools.zip_longest(incidents, incidents[1:]):
        if (failed_at := incident.failed_at) is None:
            continue
        if incident.category == FailureCategory.HANG:
            yield _Change(failed_at - stall, Activity.STALLED, incident.attempt)
        some_left_out = following and following.number > incident.number + 1
        attempt = following.attempt if following else last
        yield _Change(failed_at, Activity.RECOVERING, attempt)
        recovered_at = incident.recovered_at
        if recovered_at and recovered_at <= ((following and following.failed_at) or recovered_at):
            yield _Change(recovered_at, UNRECORDED if some_left_out else Activity.TRAINING, attempt)


def _ended_at(status: JobStatus, now: datetime) -> datetime:
    ending = status.ending
    return (ending and (status.completion_time or ending.last_transition_time)) or now
