"""Turns cached jobs, pods and nodes into the planner's input, a `ClusterState`. It is pure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from trainop.jobs import ResolvedJob, Role
from trainop.jobs.model.labels import REPLICA_INDEX, REPLICA_TYPE
from trainop.scheduling.capacity.accounting import add
from trainop.scheduling.capacity.candidates import SizeBounds, size_bounds
from trainop.scheduling.capacity.model import (
    ClusterState,
    Demand,
    ElasticJob,
    NodeInfo,
    PendingGroup,
    PendingPod,
    Placement,
    scarcest_first,
    shared_demand,
)
from trainop.scheduling.capacity.slim_objects import AnyNode, AnyPod
from trainop.scheduling.minimum import finished_indexes, min_available, scheduling_policy
from trainop.scheduling.podspec import SchedulingSpec, amounts
from trainop_api import WaitingReason

STUCK_TERMINATING = timedelta(minutes=1)
"""A pod that still exists this long after its grace period is treated as one that stays."""

_NO_PODS_COMING = (
    WaitingReason.INVALID_SPEC,
    WaitingReason.MISSING_PERMISSION,
    WaitingReason.MISSING_REFERENCE,
    WaitingReason.NAME_TAKEN,
    WaitingReason.POD_REFUSED,
)
_FINISHED = Placement("", ())
"""Stands for a replica that has finished: it holds nothing, and is not pending."""
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The caches at one moment. All of it is frozen, so another thread may read it."""

    jobs: Sequence[ResolvedJob]
    pods: Sequence[AnyPod]
    nodes: Sequence[AnyNode]
    hpa_targets: Set[tuple[str, str, str]]
    now: datetime


@dataclass(slots=True)
class _StateBuilder:
    """Collects the parts of a `ClusterState`. Each pending group comes with its sort key."""

    jobs: list[ElasticJob] = field(default_factory=list)
    pending: list[tuple[tuple[int, datetime, str], PendingGroup]] = field(default_factory=list)
    scaled_away: set[str] = field(default_factory=set)
    """The UIDs of pods whose index is beyond `replicas`, which the operator is about to delete."""

    def add_pending(self, group: PendingGroup, priority: int, created: datetime | None) -> None:
        self.pending.append(((-priority, created or _LONG_AGO, group.name), group))


def cluster_state(snapshot: Snapshot) -> ClusterState:
    """Return the planner's input, which is empty if no job is autoscaled. Jobs go by their UID."""
    autoscaled = {
        job.stored.metadata.uid: found
        for job in snapshot.jobs
        if (found := size_bounds(job))
        and _is_active(job)
        and (job.kind.name, job.namespace, job.name) not in snapshot.hpa_targets
    }
    if not autoscaled:
        return ClusterState((), ())
    jobs = {job.stored.metadata.uid: job for job in snapshot.jobs if _is_active(job)}
    pods = [pod for pod in snapshot.pods if not pod.finished]
    by_job: dict[str | None, list[AnyPod]] = defaultdict(list)
    for pod in pods:
        owner = pod.metadata.controller
        by_job[owner.uid if owner and owner.uid in jobs else None].append(pod)
    builder = _StateBuilder()
    for uid, job in jobs.items():
        try:
            _JobReader(job, by_job[uid]).add_to(autoscaled.get(uid), builder)
        except ValueError:  # The template is invalid, so the job will get no pods from it.
            continue
    _add_other_pending_pods(by_job[None], builder)
    pending = [group for _, group in sorted(builder.pending, key=lambda each: each[0])]
    return ClusterState(_node_infos(snapshot, pods, builder.scaled_away), builder.jobs, pending)


def _is_active(job: ResolvedJob) -> bool:
    stored = job.stored
    ended = stored.status.ending or stored.terminating or job.policy.suspend
    return job.kind.is_ours(job.stored) and not ended and not job.obstacle


def _node_infos(
    snapshot: Snapshot, pods: Sequence[AnyPod], scaled_away: Set[str]
) -> list[NodeInfo]:
    counts: Counter[tuple[str, bool, Demand]] = Counter()
    for pod in pods:
        deadline = pod.metadata.deletion_timestamp
        if deadline:
            terminating = snapshot.now < deadline + STUCK_TERMINATING
        else:
            terminating = pod.metadata.uid in scaled_away
        counts[pod.spec.node, terminating, pod.spec.demand] += 1
    held: dict[tuple[str, bool], dict[str, int]] = defaultdict(dict)
    for (name, terminating, demand), count in counts.items():
        add(held[name, terminating], demand.requests, count)
    return [
        NodeInfo(
            name=node.metadata.name,
            allocatable=amounts(node.status.allocatable),
            used=held[node.metadata.name, False],
            terminating=held[node.metadata.name, True],
            labels=node.metadata.labels,
            taints=node.spec.taints,
        )
        for node in snapshot.nodes
        if node.schedulable
    ]


def _is_pending(pod: AnyPod) -> bool:
    gated = pod.pending_reason == "SchedulingGated"
    return not (pod.spec.node or pod.terminating or gated)


def _is_unschedulable(pod: AnyPod) -> bool:
    return pod.pending_reason == "Unschedulable"


def _add_other_pending_pods(pods: Sequence[AnyPod], builder: _StateBuilder) -> None:
    """Add the pending pods of no active job, as one group for each PodGroup or lone pod."""
    groups: dict[str, list[AnyPod]] = defaultdict(list)
    for pod in filter(_is_pending, pods):
        what = f"PodGroup {pod.metadata.namespace}/{pod.group}" if pod.group else f"pod {pod.key}"
        groups[what].append(pod)
    for display_name, members in groups.items():
        first = members[0]
        pending = [PendingPod(pod.metadata.uid, pod.spec.demand) for pod in members]
        name = display_name if first.group else first.metadata.uid
        may_preempt = any(map(_is_unschedulable, members))
        group = PendingGroup(name, display_name, pending, len(members), may_preempt)
        builder.add_pending(group, first.spec.priority, first.metadata.creation_timestamp)


class _JobReader:
    """Reads one active job and its unfinished pods."""

    def __init__(self, job: ResolvedJob, pods: Sequence[AnyPod]) -> None:
        self._job, self._pods = job, pods
        waiting = job.stored.status.waiting
        self._waiting_reason = waiting.reason if waiting else None
        self._by_role: dict[str, dict[int, AnyPod]] = defaultdict(dict)
        for pod in pods:
            labels = pod.metadata.labels
            index = labels.get(REPLICA_INDEX, "")
            if index.isdecimal() and not pod.terminating:
                self._by_role[labels.get(REPLICA_TYPE, "")][int(index)] = pod

    def add_to(self, bounds: SizeBounds | None, builder: _StateBuilder) -> None:
        """Add this job to the state. `bounds` is `None` unless the job is autoscaled."""
        for role in self._job.roles.values():
            pods = self._by_role[role.label].items()
            builder.scaled_away |= {pod.metadata.uid for i, pod in pods if i >= role.replicas}
        self._add_pending(bounds, builder)
        if bounds and self._by_role[bounds.role.label]:
            builder.jobs.append(self._elastic_job(bounds))

    def _elastic_job(self, bounds: SizeBounds) -> ElasticJob:
        role, status = bounds.role, self._job.stored.status
        pods, demand = self._by_role[role.label], self._demand(role)
        done = finished_indexes(self._job, role)
        placements = [
            Placement(pods[index].spec.node or None, pods[index].spec.demand.requests)
            if index in pods
            else (_FINISHED if index in done else Placement(None, demand.requests))
            for index in range(role.replicas)
        ]
        counts = (status.replica_statuses or {}).get(role.name)
        steady = (
            status.state == "Running"
            and self._waiting_reason is None
            and not (counts and counts.succeeded)
            and all(placement.node is not None for placement in placements)
            and max(pods) < role.replicas
            and not any(pod.terminating for pod in self._pods)
        )
        uid = self._job.stored.metadata.uid
        return ElasticJob(uid, bounds.min_size, bounds.max_size, demand, placements, steady)

    def _add_pending(self, bounds: SizeBounds | None, builder: _StateBuilder) -> None:
        """Add the job's unscheduled replicas as one group, including those with no pod yet.

        Counting those keeps the capacity of a restarting job reserved, and lets other jobs shrink
        for one that waits in a Volcano queue. An autoscaled role asks only for its minimum size.
        The pods of any other elastic role are optional above its minimum.
        """
        job, elastic = self._job, self._job.elasticity
        essential: list[PendingPod] = []
        optional: list[PendingPod] = []
        for role in job.roles.values():
            resizable = bounds is not None and bounds.role is role
            size = min(role.buildable, bounds.min_size) if bounds and resizable else role.buildable
            minimum = elastic.least if elastic and elastic.role == role.name else size
            for index, pod in self._pending_pods(role, size):
                (essential if index < minimum or resizable else optional).append(pod)
        if not essential and not optional:
            return
        queued = self._waiting_reason == WaitingReason.QUEUED
        min_pods = len(essential)
        if (gang := scheduling_policy(job).min_available) is not None:
            min_pods = max(gang - sum(1 for pod in self._pods if pod.spec.node), 0)
        elif queued and min_available(job) == job.size:
            min_pods += len(optional)
        meta = job.stored.metadata
        may_preempt = queued or any(map(_is_unschedulable, self._pods))
        display_name = f"{job.kind.name} {job.stored.key}"
        group = PendingGroup(meta.uid, display_name, [*essential, *optional], min_pods, may_preempt)
        priority = max((pod.spec.priority for pod in self._pods), default=0)
        builder.add_pending(group, priority, meta.creation_timestamp)

    def _pending_pods(self, role: Role, size: int) -> Iterator[tuple[int, PendingPod]]:
        pods, uid = self._by_role[role.label], self._job.stored.metadata.uid
        missing: Set[int] = frozenset()
        if self._waiting_reason not in _NO_PODS_COMING and not role.pod_spec.get("schedulingGates"):
            missing = set(range(size)) - pods.keys() - finished_indexes(self._job, role)
        expected = self._demand(role) if missing else None
        for index in range(size):
            if index in missing and expected:
                yield index, PendingPod(f"{uid}/{role.label}/{index}", expected)
            elif index in pods and _is_pending(pods[index]):
                yield index, PendingPod(f"{uid}/{role.label}/{index}", pods[index].spec.demand)

    def _demand(self, role: Role) -> Demand:
        """Return what the role's next pod will need.

        Admission adds tolerations, sidecars and default requests, so the newest pod is the best
        guide. The template counts too, since it may have been edited to request more.
        """
        spec = SchedulingSpec.of_role(self._job, role)
        demand = Demand.of(spec)
        if pods := self._by_role[role.label]:
            demand = _merge_demands(demand, _newest(pods).spec.demand)
        return demand.pinned(spec.node_name) if spec.node_name else demand


def _newest(pods: Mapping[int, AnyPod]) -> AnyPod:
    return max(pods.values(), key=lambda pod: pod.metadata.creation_timestamp or _LONG_AGO)


def _merge_demands(template: Demand, real: Demand) -> Demand:
    """Return the greater of each request, both selectors, and the real pod's other constraints."""
    requests = Counter(dict(template.requests)) | Counter(dict(real.requests))
    selector = {**dict(real.constraints.selector), **dict(template.constraints.selector)}
    constraints = real.constraints._replace(selector=tuple(sorted(selector.items())))
    return shared_demand(scarcest_first(requests), constraints)
