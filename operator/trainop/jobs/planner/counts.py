"""The replica counts in a job's status."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from trainop.jobs.model.labels import REPLICA_TYPE
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.state import JobPhase
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.reports import runs_attempt
from trainop_api import ReplicaStatus


def count_replicas(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Report all counts of a job that was unfinished when this reconcile began.

    Once the job has succeeded, pods that still run count as succeeded.
    """
    job, state, draining = builder.job, builder.state, builder.attempt.draining
    just_failed = defaultdict(list)
    for replica, _ in replicas.failed:
        just_failed[replica.role.name].append(replica.index)

    statuses = {}
    for name, role in job.roles.items():
        states = state.replicas(name)
        active, succeeded = 0 if draining else replicas.active[name], len(states.succeeded)
        if state.phase is JobPhase.SUCCEEDED:
            active, succeeded = 0, succeeded + active
        awaiting_deletion = (index for index in states.recovering if index in states.replacing)
        failed = {*just_failed[name], *states.abandoned, *awaiting_deletion}
        selector = ",".join(f"{key}={value}" for key, value in job.labels(role).items())
        statuses[name] = ReplicaStatus(
            active=active or None,
            succeeded=succeeded or None,
            failed=len(failed) or None,
            selector=selector if job.kind.has_scale else None,
        )
    state.report_replicas(statuses)
    ready = sum(
        pod.is_ready and runs_attempt(builder, pod)
        for _, pod in (() if state.finished or draining else replicas.live)
    )
    state.report_ready(ready, wanted=job.size)


def count_active(builder: PlanBuilder, pods: Iterable[Pod]) -> None:
    """Set each role's `active` to its share of `pods`, and leave the other counts as they are."""
    by_label = Counter(pod.metadata.labels.get(REPLICA_TYPE) for pod in pods)
    before = builder.state.replica_statuses or {}
    roles = {*before, *(role for role in builder.job.roles if by_label[role.lower()])}
    statuses = {
        role: before.get(role, ReplicaStatus()).model_copy(
            update={"active": by_label[role.lower()] or None}
        )
        for role in sorted(roles)
    }
    if statuses:
        builder.state.report_replicas(statuses)
