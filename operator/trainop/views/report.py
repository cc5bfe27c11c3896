"""Builds a snapshot of a job's state. Its JSON form is what `describe -o json` prints."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from kubeloop import Model
from trainop.jobs import ResolvedJob
from trainop.jobs.diagnosis.supervisor_lines import Stack
from trainop.jobs.model.objects import Pod
from trainop.views.advice import advice
from trainop.views.hangs import HangGroup, hang_groups
from trainop.views.ranks import LastLine, Rank, pods_of, rank_of, ranks
from trainop.views.recovery import has_recovered
from trainop.views.timeline import StoredEvent, timeline
from trainop.views.timeline_entry import TimelineEntry
from trainop_api import Accelerators, Failure, Goodput, IncidentRecord, InPlaceFallback, Waiting


class RankedFailure(Failure):
    """`status.lastFailure`, with the rank of the pod that failed."""

    rank: int | None = None
    recovered: bool = False
    """Whether the job has run again, or has succeeded, since."""


class RankedIncident(IncidentRecord):
    """An entry of `status.history`, with the rank of the pod that began it."""

    rank: int | None = None


class Report(Model):
    """Everything that `describe` shows about a job."""

    kind: str
    namespace: str
    name: str
    state: str
    """The job's current condition, New before it has one, or Deleted."""
    message: str
    ready_replicas: int
    wanted_replicas: int
    restarts: int
    in_place_restarts: int | None = None
    in_place_fallback: InPlaceFallback | None = None
    goodput: Goodput | None = None
    accelerators: Accelerators | None = None
    attempt: int
    start_time: datetime | None
    completion_time: datetime | None
    waiting: Waiting | None
    advice: str | None
    failure: RankedFailure | None
    history: list[RankedIncident] | None
    ranks: list[Rank]
    hang: list[HangGroup] | None = None
    """Where the ranks stood, if the last incident was a hang and their logs have stacks."""
    timeline: list[TimelineEntry]
    missing_permissions: list[str] | None = None
    """The permissions that the user needs to see the rest, such as `list pods`."""


def report(
    job: ResolvedJob,
    pods: Iterable[Pod] | None,
    events: Iterable[StoredEvent] = (),
    *,
    last_lines: Mapping[str, LastLine] | None = None,
    stacks: Mapping[str, Sequence[Stack]] | None = None,
    deleted: bool = False,
    missing_permissions: Iterable[str] = (),
) -> Report:
    """Report on a job. With None for `pods`, the ranks are left out, as their state is unknown.

    `last_lines` is by the pod's UID, so that a new pod does not get the line of the one before it.
    """
    status = job.stored.status
    failure = None
    if last := status.last_failure:
        rank = rank_of(job, last.pod or "")
        failure = RankedFailure(**dict(last), rank=rank, recovered=has_recovered(status))
    history = [
        RankedIncident(**dict(each), rank=rank_of(job, each.pod or ""))
        for each in status.history or ()
    ]
    present = (each for each in status.conditions if each.type == status.state)
    return Report(
        kind=job.kind.name,
        namespace=job.namespace,
        name=job.name,
        state="Deleted" if deleted and not status.ending else status.state or "New",
        message=next((each.message or "" for each in present), ""),
        ready_replicas=status.ready_replicas or 0,
        wanted_replicas=job.size,
        restarts=status.restarts or 0,
        in_place_restarts=status.in_place_restarts,
        in_place_fallback=status.in_place_fallback,
        goodput=status.goodput,
        accelerators=status.accelerators,
        attempt=(status.attempt and status.attempt.number) or 0,
        start_time=status.start_time,
        completion_time=status.completion_time,
        waiting=status.waiting,
        advice=advice(job, failure.rank if failure else None),
        failure=failure,
        history=history or None,
        ranks=[] if pods is None else list(ranks(job, pods_of(job, pods), last_lines or {})),
        hang=hang_groups(job, stacks or {}) or None,
        timeline=timeline(job, events),
        missing_permissions=list(missing_permissions) or None,
    )
