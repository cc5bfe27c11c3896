"""The replica counts in a job's status."""

from collections import Counter
from collections.abc import Iterable, Mapping

from trainop.jobs.model.labels import REPLICA_TYPE
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey
from trainop_api import ReplicaStatus


def count_replicas(draft: Draft, found: Survey) -> None:
    """Count a job that was live when the pass began. Success takes running pods along with it."""
    job = draft.job
    failed = {(replica.role.name, replica.index) for replica, _ in found.failed}
    for name, ledger in draft.ledgers.items():
        failed |= {(name, i) for i in ledger.abandoned | (ledger.replacing & ledger.recovering)}
    failed_by_role = Counter(role for role, _ in failed)
    folded = draft.status.holds("Succeeded")

    statuses = {}
    for name, role in job.roles.items():
        active = 0 if draft.attempt.draining else found.active[name]
        selector = ",".join(f"{key}={value}" for key, value in job.labels(role).items())
        statuses[name] = ReplicaStatus(
            active=None if folded else active or None,
            succeeded=len(draft.ledgers[name].succeeded) + (active if folded else 0) or None,
            failed=failed_by_role[name] or None,
            selector=selector if job.kind.has_scale else None,
        )
    draft.update(replica_statuses=statuses)
    ready = sum(
        pod.status.phase == "Running" and not pod.condition("Ready", "False")
        for _, pod in (() if draft.status.ending or draft.attempt.draining else found.live)
    )
    count_ready(draft, ready)


def count_ready(draft: Draft, ready: int) -> None:
    size = draft.job.size
    draft.update(ready=f"{ready}/{size}", ready_replicas=ready, wanted_replicas=size)


def count_active(draft: Draft, pods: Iterable[Pod]) -> None:
    """Set each role's `active` to its share of `pods`, and leave the other counts as they are."""
    by_label = Counter(pod.metadata.labels.get(REPLICA_TYPE) for pod in pods)
    before: Mapping[str, ReplicaStatus] = draft.status.replica_statuses or {}
    roles = {*before, *(role for role in draft.job.roles if by_label[role.lower()])}
    statuses = {
        role: before.get(role, ReplicaStatus()).model_copy(
            update={"active": by_label[role.lower()] or None}
        )
        for role in sorted(roles)
    }
    draft.update(replica_statuses=statuses or draft.status.replica_statuses)
