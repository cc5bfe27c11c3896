"""Computes a PodGroup's `minMember` and `minResources`, which must fit for any pod to start."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from trainop.jobs import ResolvedJob, Role
from trainop.jobs.model.index_ranges import IndexRanges
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.status import load_replicas
from trainop.scheduling.podspec import Quantities, SchedulingSpec, amounts
from trainop.scheduling.quantity import from_milli
from trainop_api import SchedulingPolicy

Admission = Callable[[SchedulingSpec], SchedulingSpec]
"""Fills in a template's `priority` and `overhead`, as the API server will for its pods."""

Members = Counter[str]
"""How many replicas of each role a scheduler can count towards the gang."""


def scheduling_policy(job: ResolvedJob) -> SchedulingPolicy:
    return job.policy.scheduling_policy or SchedulingPolicy()


def min_available(job: ResolvedJob) -> int:
    """Return the job's own `minAvailable`, or else an elastic job's minimum, or else its size."""
    stated, elastic = scheduling_policy(job).min_available, job.elasticity
    if stated is not None:
        return stated
    return min(elastic.quorum, job.size) if elastic and elastic.least < elastic.most else job.size


def finished_indexes(job: ResolvedJob, role: Role) -> IndexRanges:
    """Return the indexes that will have no pod again in this attempt."""
    attempt = job.stored.status.attempt
    record = (attempt.roles or {}).get(role.name) if attempt else None
    return load_replicas(record).finished if record else IndexRanges()


def gang_members(job: ResolvedJob, outsiders: Iterable[Pod] = ()) -> Members:
    """Count the replicas that have not finished, and whose pod is not among `outsiders`.

    `outsiders` are pods that are not in the PodGroup. If the scheduler waited for those or for
    finished replicas, it would never schedule a replacement. Nor can it wait for a role that gets
    its pods only once the others run, or that runs before or after them.
    """
    left_out = {name: finished_indexes(job, role) for name, role in job.roles.items()}
    for pod in outsiders:
        if replica := job.replica_named(pod.metadata.name):
            left_out[replica.role.name].add(replica.index)
    return Counter(
        {
            role.name: role.replicas - sum(index < role.replicas for index in left_out[role.name])
            for role in job.roles.values()
            if not (role.traits.created_when_ready or role.traits.is_auxiliary)
        }
    )


def min_member(job: ResolvedJob, members: Members) -> int:
    """Return how many pods must be scheduled together: at least 1, as scheduler-plugins demands."""
    needed, left = min_available(job), members.total()
    return max(min(needed, left) if left < job.size else needed, 1)


def min_resources(job: ResolvedJob, members: Members, admit: Admission) -> dict[str, str]:
    """Return the job's own `minResources`, or else the requests of its first `min_member` pods.

    The job's own value is for all its replicas, so once some are left out it is capped at what the
    rest request. An invalid quantity raises `ValueError`, because one PodGroup that a scheduler
    cannot decode keeps it from reading any.
    """
    stated = scheduling_policy(job).min_resources
    total: Mapping[str, int]
    if stated is None:
        total = _requests_of_first_pods(job, members, min_member(job, members), admit)
    elif members.total() < job.size:
        total = Counter(amounts(stated)) & _requests_of_first_pods(
            job, members, members.total(), admit
        )
    else:
        total = amounts(stated)
    return {name: from_milli(milli) for name, milli in sorted(total.items())}


def resource_changes(live: Quantities, wanted: Mapping[str, str]) -> dict[str, str | None]:
    """Return the merge patch from `live` to `wanted`, taking 1 and 1000m to be equal."""
    try:
        if amounts(live) == amounts(wanted):
            return {}
    except ValueError:
        pass
    return {**dict.fromkeys(live), **wanted}


def _requests_of_first_pods(
    job: ResolvedJob, members: Members, pods: int, admit: Admission
) -> Counter[str]:
    """Sum the requests of `pods` pods, taken by priority, then leading role, then role name."""
    roles = [(role, admit(SchedulingSpec.of_role(job, role))) for role in job.roles.values()]
    roles.sort(key=lambda each: (-each[1].priority, each[0] is not job.leading_role, each[0].name))
    total: Counter[str] = Counter()
    for role, spec in roles:
        count = min(members[role.name], pods)
        pods -= count
        total += {name: milli * count for name, milli in spec.requests().items()}
    return total
