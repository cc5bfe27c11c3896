"""What happened to a job, from its events and its conditions. Events expire; conditions stay."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from kubeloop import Model, Resource
from trainop_api import Job

# One of these comes with each pod, so a run of them is told once.
_ROUTINE = ("SuccessfulCreatePod", "SuccessfulDeletePod", "ExitedWithCode")
_NOISE = ("SuccessfulCreateService", "SuccessfulDeleteService")
_AND_MORE = re.compile(r",? and (\d+) more( exited)?$")


class StoredEvent(Resource, plural="events", kind="Event"):
    type: str = "Normal"
    reason: str = ""
    message: str = ""
    count: int | None = None
    last_timestamp: datetime | None = None


class Moment(Model):
    time: datetime
    reason: str
    message: str
    warning: bool = False
    count: int = 1


def timeline(job: Job, events: Iterable[StoredEvent]) -> list[Moment]:
    """Return the moments, oldest first."""
    # Times are in whole seconds. Within one, the order of writing is that of resource versions.
    ordered = sorted(events, key=lambda e: e.metadata.resource_version.zfill(20))
    told = [moment for event in ordered if (moment := _of_event(event))]
    known = {(moment.reason, moment.message) for moment in told}
    untold = [each for each in _of_conditions(job) if (each.reason, each.message) not in known]
    first = [each for each in untold if each.reason.endswith("Created")]
    moments = [*first, *told, *(each for each in untold if each not in first)]
    return _folded(sorted(moments, key=lambda moment: moment.time))


def _of_event(event: StoredEvent) -> Moment | None:
    time = event.last_timestamp or event.metadata.creation_timestamp
    if time is None or event.reason in _NOISE:
        return None
    return Moment(
        time=time,
        reason=event.reason,
        message=event.message,
        warning=event.type == "Warning",
        count=event.count or 1,
    )


def _of_conditions(job: Job) -> Iterator[Moment]:
    for each in job.status.conditions:
        # A Running that turned False at the end still says when the job began to run.
        if time := each.last_transition_time if each.status == "True" else each.last_update_time:
            reason, message = each.reason or each.type, each.message or ""
            yield Moment(time=time, reason=reason, message=message, warning=each.type == "Failed")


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
