"""Decides which jobs the autoscaler may resize, and warns those that ask for it but cannot be."""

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


class SizeBounds(NamedTuple):
    """The role that the autoscaler resizes, and the limits of its `replicas`."""

    role: Role
    min_size: int
    max_size: int


def size_bounds(job: ResolvedJob) -> SizeBounds | None:
    """Return a job's bounds, or `None` unless it both asks to be autoscaled and can be."""
    elastic = job.elasticity
    if elastic is None or not asks_for_autoscaling(job) or why_not_autoscaled(job):
        return None
    # Stay at or above minAvailable: below it, the gang scheduler would schedule no replacement.
    gang = job.policy.scheduling_policy.min_available if job.policy.scheduling_policy else None
    role = job.roles[elastic.role]
    min_size = max(elastic.least, (gang or 0) - (job.size - role.replicas), 1)
    return SizeBounds(role, min_size, max(elastic.most - elastic.others, min_size))


def why_not_autoscaled(job: ResolvedJob) -> str | None:
    """Return why the job's spec rules out autoscaling, if it does."""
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
    """Emits a Warning on a job that is annotated for autoscaling but will not be resized."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled

    def warnings(self, job: ResolvedJob) -> Iterator[Event]:
        if is_annotated_for_autoscaling(job):
            why = (
                why_not_autoscaled(job)
                if self._enabled
                else "the operator runs without --autoscale"
            )
            if why:
                yield Event("AutoscaleIgnored", f"{AUTOSCALE} has no effect: {why}", warning=True)
