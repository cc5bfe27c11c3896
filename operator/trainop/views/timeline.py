"""Builds a job's timeline from its events and its history. Its conditions fill the gaps."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from kubeloop import Resource
from trainop.jobs import ResolvedJob
from trainop.views.incidents import with_incidents
from trainop.views.timeline_entry import TimelineEntry
from trainop_api import Job

# A job has many of these in a row, so consecutive ones are folded into one entry.
_FOLDED_REASONS = ("SuccessfulCreatePod", "SuccessfulDeletePod")
_HIDDEN_REASONS = ("SuccessfulCreateService", "SuccessfulDeleteService")


class StoredEvent(Resource, plural="events", kind="Event"):
    """The fields of a core/v1 Event that the timeline reads."""

    type: str = "Normal"
    reason: str = ""
    message: str = ""
    count: int | None = None
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None


def timeline(job: ResolvedJob, events: Iterable[StoredEvent]) -> list[TimelineEntry]:
    """Return the timeline, oldest first. A repeated event is listed at its first and last time."""
    # Times are in whole seconds. Within one, resource versions give the order of writing.
    ordered = sorted(events, key=lambda event: event.metadata.resource_version.zfill(20))
    hidden = set(_HIDDEN_REASONS)
    if job.stored.status.history:  # the condition says the same, without the incident once more
        hidden.add(f"{job.kind.name}Failed")
    shown = [event for event in ordered if event.reason not in hidden]
    entries = [*filter(None, map(_first_of_several, shown)), *filter(None, map(_latest, shown))]
    for type, entry in _from_conditions(job.stored, {each.reason for each in entries}):
        # The sort below is stable, so this keeps Created ahead of events of the same second.
        entries.insert(0 if type == "Created" else len(entries), entry)
    return _fold(with_incidents(job, sorted(entries, key=lambda entry: entry.time)))


def _first_of_several(event: StoredEvent) -> TimelineEntry | None:
    repeats = (event.count or 1) > 1
    return _from_event(event, event.first_timestamp, 1) if repeats else None


def _latest(event: StoredEvent) -> TimelineEntry | None:
    time = event.last_timestamp or event.metadata.creation_timestamp
    return _from_event(event, time, max((event.count or 1) - bool(event.first_timestamp), 1))


def _from_event(event: StoredEvent, time: datetime | None, count: int) -> TimelineEntry | None:
    if time is None:
        return None
    warning = event.type == "Warning"
    return TimelineEntry(
        time=time, reason=event.reason, message=event.message, warning=warning, count=count
    )


def _from_conditions(job: Job, skip_reasons: set[str]) -> Iterator[tuple[str, TimelineEntry]]:
    """Yield a condition's type and its entry, once for each reason.

    A job that stops running gets two conditions with the same reason: Running becomes False, and
    the new state is appended. The later one is used.
    """
    by_reason = {each.reason or each.type: each for each in job.status.conditions}
    for reason, condition in by_reason.items():
        if reason not in skip_reasons and (time := condition.last_transition_time):
            message, warning = condition.message or "", condition.type == "Failed"
            entry = TimelineEntry(time=time, reason=reason, message=message, warning=warning)
            yield condition.type, entry


def _fold(entries: Iterable[TimelineEntry]) -> list[TimelineEntry]:
    groups: list[list[TimelineEntry]] = []
    for entry in entries:
        if groups and entry.reason in _FOLDED_REASONS and groups[-1][0].reason == entry.reason:
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return [_summarise(first, len(others)) for first, *others in groups]


def _summarise(first: TimelineEntry, others: int) -> TimelineEntry:
    if not others:
        return first
    message = f"{first.message} (and {others} similar event{'s' * (others > 1)})"
    return first.model_copy(update={"message": message})
