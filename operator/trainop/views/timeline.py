"""What happened to a job, from its events and its conditions. Events expire; conditions stay."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from kubeloop import Model, Resource
from trainop_api import Job

# One of these comes with each pod, so a run of them is told once.
_ROUTINE = ("SuccessfulCreatePod", "SuccessfulDeletePod")
_NOISE = ("SuccessfulCreateService", "SuccessfulDeleteService")
_AND_MORE = re.compile(r" and (\d+) more$")


class StoredEvent(Resource, plural="events", kind="Event"):
    type: str = "Normal"
    reason: str = ""
    message: str = ""
    count: int | None = None
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None


class Moment(Model):
    time: datetime
    reason: str
    message: str
    warning: bool = False
    count: int = 1
    """How often it happened since it was last listed."""


def timeline(job: Job, events: Iterable[StoredEvent]) -> list[Moment]:
    """Return the moments, oldest first."""
    # Times are in whole seconds. Within one, resource versions give the order of writing.
    written = sorted(events, key=lambda event: event.metadata.resource_version.zfill(20))
    written = [event for event in written if event.reason not in _NOISE]
    told = [*filter(None, map(_first_of_several, written)), *filter(None, map(_latest, written))]
    for condition in _of_conditions(job):
        alike = (each for each in told if each.reason == condition.reason)
        if not any(each.message.startswith(condition.message) for each in alike):
            told.insert(0 if condition.reason.endswith("Created") else len(told), condition)
    return _folded(sorted(told, key=lambda moment: moment.time))


def _first_of_several(event: StoredEvent) -> Moment | None:
    repeats = (event.count or 1) > 1
    return _moment(event, event.first_timestamp, 1) if repeats else None


def _latest(event: StoredEvent) -> Moment | None:
    time = event.last_timestamp or event.metadata.creation_timestamp
    return _moment(event, time, max((event.count or 1) - bool(event.first_timestamp), 1))


def _moment(event: StoredEvent, time: datetime | None, count: int) -> Moment | None:
    if time is None:
        return None
    warning = event.type == "Warning"
    return Moment(
        time=time, reason=event.reason, message=event.message, warning=warning, count=count
    )


def _of_conditions(job: Job) -> Iterator[Moment]:
    for each in job.status.conditions:
        if time := each.last_transition_time:
            reason, message = each.reason or each.type, each.message or ""
            yield Moment(
                time=time, reason=reason, message=message, warning=reason.endswith("Failed")
            )


def _folded(moments: Iterable[Moment]) -> list[Moment]:
    runs: list[list[Moment]] = []
    for moment in moments:
        if runs and moment.reason in _ROUTINE and runs[-1][0].reason == moment.reason:
            runs[-1].append(moment)
        else:
            runs.append([moment])
    return [_as_one(run) for run in runs]


def _as_one(run: list[Moment]) -> Moment:
    if len(run) == 1:
        return run[0]
    first = _AND_MORE.sub("", run[0].message)
    others = sum(map(_pods_in, run)) - first.count(", ") - 1
    return run[0].model_copy(update={"message": f"{first}, and {others} more"})


def _pods_in(moment: Moment) -> int:
    more = _AND_MORE.search(moment.message)
    return _AND_MORE.sub("", moment.message).count(", ") + 1 + (int(more[1]) if more else 0)
