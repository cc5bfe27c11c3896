"""The annotations and labels by which a job says how it shares the cluster."""

from trainop.jobs import ResolvedJob
from trainop.jobs.model.labels import AUTOSCALE, GANG_SCHEDULING, KUEUE_QUEUE


def opts_out_of_gang(job: ResolvedJob) -> bool:
    return _annotation(job, GANG_SCHEDULING) == "false"


def asks_for_autoscaling(job: ResolvedJob) -> bool:
    """Return what the job's annotation says or, if it has none, the default of its kind."""
    if stated := _annotation(job, AUTOSCALE):
        return stated == "true"
    return job.elasticity is not None and job.elasticity.autoscale


def is_annotated_for_autoscaling(job: ResolvedJob) -> bool:
    return _annotation(job, AUTOSCALE) == "true"


def in_kueue(job: ResolvedJob) -> bool:
    """Return whether the job names a Kueue queue, by label or, for older Kueue, by annotation."""
    return KUEUE_QUEUE in job.stored.metadata.labels or bool(_annotation(job, KUEUE_QUEUE))


def _annotation(job: ResolvedJob, name: str) -> str:
    value: str = job.stored.metadata.annotations.get(name, "")
    return value.lower()
