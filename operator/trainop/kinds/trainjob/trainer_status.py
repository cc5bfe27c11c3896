"""Derives the part of a status that Trainer's SDK and Kueue read."""

from trainop.jobs import ResolvedJob, Role
from trainop.kinds.trainjob.merge import Merged
from trainop_api import JobCondition, JobStatus, ReplicaStatus
from trainop_api.trainer.status import StepStatus, TrainerCondition


def conditions(merged: Merged, status: JobStatus) -> tuple[TrainerCondition, ...] | None:
    """Return the one condition that holds, if any: the SDK sees no other job as running."""
    suspended = (c for c in status.conditions if (c.type, c.status) == ("Suspended", "True"))
    held = status.ending or next(suspended, None)
    if held is None or held.last_transition_time is None:
        return None
    if held.type == "Succeeded":
        name, reason = "Complete", "AllJobsCompleted"
    else:
        name, reason = held.type, _why_failed(merged, held) if status.ending else "Suspended"
    message, since = held.message or "", held.last_transition_time
    return (
        TrainerCondition(
            type=name, status="True", reason=reason, message=message, last_transition_time=since
        ),
    )


def _why_failed(merged: Merged, ending: JobCondition) -> str:
    message, policy = ending.message or "", merged.jobset.failure_policy
    if message.endswith("specified deadline"):
        return "DeadlineExceeded"
    if policy and message.endswith("backoff limit"):
        return "ReachedMaxRestarts"
    if policy and policy.rules and message.endswith("replica(s) failed."):
        return "FailJobSetFailurePolicyAction"
    return "FailedJobs"


def steps(job: ResolvedJob, merged: Merged, status: JobStatus) -> tuple[StepStatus, ...] | None:
    return tuple(_step(job, job.roles[n], status) for n in merged.steps if n in job.roles) or None


def _step(job: ResolvedJob, role: Role, status: JobStatus) -> StepStatus:
    """Kueue takes back the quota of a step that has succeeded, so only one that is done says so."""
    counts = status.replica_statuses or {}
    own, done = counts.get(role.name, ReplicaStatus()), {*(status.completed_roles or ())}
    done |= {name for name, each in job.roles.items() if not each.replicas}
    came_up = (own.active or 0) + (own.succeeded or 0) >= role.replicas
    succeeded = role.name in done or (status.holds("Succeeded") and came_up)
    suspended = status.state == "Suspended"
    runs = not (succeeded or suspended or status.ending) and done.issuperset(role.traits.after)
    all_ready = (status.ready_replicas or 0) >= sum(each.active or 0 for each in counts.values())
    failure = status.last_failure if status.holds("Failed") else None
    culprit = job.replica_named(failure.pod or "") if failure else None
    return StepStatus(
        name=role.name,
        active=int(runs or (suspended and bool(own.active))),
        ready=int(runs and came_up and all_ready),
        succeeded=int(succeeded),
        failed=int(culprit is not None and culprit.role is role and not succeeded),
        suspended=int(suspended and not succeeded),
    )
