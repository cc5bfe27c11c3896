"""Which jobs the autoscaler may resize, and what the others are told."""

from collections.abc import Iterator
from typing import NamedTuple

from kubeloop import Event
from trainop.jobs import ResolvedJob, Role
from trainop.jobs.model.labels import AUTOSCALE
from trainop.jobs.reconcile.companion import Companion
from trainop.scheduling.annotations import (
    asks_for_autoscaling,
    in_kueue,
    is_annotated_for_autoscaling,
)


class Bounds(NamedTuple):
    """The sizes between which a role may be moved."""

    role: Role
    least: int
    most: int


def bounds(job: ResolvedJob) -> Bounds | None:
    """Return the range of a job that asks to be autoscaled, and can be."""
    elastic = job.elasticity
    if elastic is None or not asks_for_autoscaling(job) or objection(job):
        return None
    # A gang that is left with fewer pods than its minimum could not place a replacement.
    gang = job.policy.scheduling_policy.min_available if job.policy.scheduling_policy else None
    role = job.roles[elastic.role]
    least = max(elastic.least, (gang or 0) - (job.size - role.replicas), 1)
    return Bounds(role, least, max(elastic.most - elastic.others, least))


def objection(job: ResolvedJob) -> str | None:
    """Say why the job's spec rules out autoscaling, if it does."""
    elastic = job.elasticity
    if elastic is None or not job.kind.has_scale:
        return "the job is not elastic"
    if elastic.metrics is not None:
        return "the job has metrics, so a HorizontalPodAutoscaler resizes it"
    if in_kueue(job):
        return "the job is in a Kueue queue, whose quota is for a fixed size"
    if elastic.least >= elastic.most:
        return "the job's maximum size is not above its minimum"
    if elastic.role not in job.kind.replica_specs(job.stored):
        return f"the scale subresource needs the role to be spelt {elastic.role}"
    return None


class AutoscaleAdvice(Companion):
    """Tells a job that is annotated for autoscaling why it gets none."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled

    def warnings(self, job: ResolvedJob) -> Iterator[Event]:
        if is_annotated_for_autoscaling(job):
            why = objection(job) if self._enabled else "the operator runs without --autoscale"
            if why:
                yield Event("AutoscaleIgnored", f"{AUTOSCALE} has no effect: {why}", warning=True)
