"""The least that a gang needs before any of it is placed."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from trainop.jobs import ResolvedJob, Role
from trainop.jobs.model.index_ranges import parse_indexes
from trainop.jobs.model.labels import REPLICA_INDEX, REPLICA_TYPE
from trainop.jobs.model.objects import Pod
from trainop.scheduling.podspec import PodSpec, Quantities, amounts
from trainop.scheduling.quantity import from_milli
from trainop_api import SchedulingPolicy

Admission = Callable[[PodSpec], PodSpec]
"""Fills in a template's `priority` and `overhead`, as the API server will for its pods."""

Members = Counter[str]
"""How many replicas of each role a scheduler can count towards the gang."""


def scheduling_policy(job: ResolvedJob) -> SchedulingPolicy:
    return job.policy.scheduling_policy or SchedulingPolicy()


def min_available(job: ResolvedJob) -> int:
    """Return the stated `minAvailable`, or else an elastic job's minimum, or else its size."""
    stated, elastic = scheduling_policy(job).min_available, job.elasticity
    if stated is not None:
        return stated
    return min(elastic.quorum, job.size) if elastic and elastic.least < elastic.most else job.size


def finished_indexes(job: ResolvedJob, role: Role) -> set[int]:
    """Return the indexes that will have no pod again in this attempt."""
    attempt = job.stored.status.attempt
    record = (attempt.roles or {}).get(role.name) if attempt else None
    return parse_indexes(f"{record.succeeded},{record.abandoned}") if record else set()


def gang_members(job: ResolvedJob, outsiders: Iterable[Pod] = ()) -> Members:
    """Count the replicas that have not finished, and whose pod is not among `outsiders`.

    A scheduler that waited for the others would never place a replacement.
    """
    left_out = {role.label: finished_indexes(job, role) for role in job.roles.values()}
    for pod in outsiders:
        labels = pod.metadata.labels
        indexes = left_out.get(labels.get(REPLICA_TYPE, ""), set())
        indexes |= parse_indexes(labels.get(REPLICA_INDEX))
    return Counter(
        {
            role.name: role.replicas - sum(index < role.replicas for index in left_out[role.label])
            for role in job.roles.values()
        }
    )


def min_member(job: ResolvedJob, members: Members) -> int:
    """Return how many pods must be placed together. scheduler-plugins refuses 0."""
    needed, left = min_available(job), members.total()
    return max(min(needed, left) if left < job.size else needed, 1)


def min_resources(job: ResolvedJob, members: Members, admit: Admission) -> dict[str, str]:
    """Return the stated resources, or else the requests of the first `min_member` pods.

    The stated ones are for the whole job, so they are capped at what the remaining members request.
    Raises `ValueError` for a bad quantity, which would keep a scheduler from reading any PodGroup.
    """
    stated = scheduling_policy(job).min_resources
    total: Mapping[str, int]
    if stated is None:
        total = _of_first_pods(job, members, min_member(job, members), admit)
    elif members.total() < job.size:
        total = Counter(amounts(stated)) & _of_first_pods(job, members, members.total(), admit)
    else:
        total = amounts(stated)
    return {name: from_milli(milli) for name, milli in sorted(total.items())}


def resource_changes(live: Quantities, wanted: Mapping[str, str]) -> dict[str, str | None]:
    """Return the merge patch between two lists of resources, in whatever spelling."""
    try:
        if amounts(live) == amounts(wanted):
            return {}
    except ValueError:
        pass
    return {**dict.fromkeys(live), **wanted}


def _of_first_pods(job: ResolvedJob, members: Members, pods: int, admit: Admission) -> Counter[str]:
    """Take pods by priority, then the leading role's, then by the name of the role."""
    roles = [(role, admit(PodSpec.of_role(job, role))) for role in job.roles.values()]
    roles.sort(key=lambda each: (-each[1].priority, each[0] is not job.leading_role, each[0].name))
    total: Counter[str] = Counter()
    for role, spec in roles:
        count = min(members[role.name], pods)
        pods -= count
        total += {name: milli * count for name, milli in spec.requests().items()}
    return total
