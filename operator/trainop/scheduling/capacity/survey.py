"""Reads jobs, pods and nodes as the `Cluster` that the planner decides from. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from trainop.jobs import ResolvedJob, Role
from trainop.jobs.model.labels import REPLICA_INDEX, REPLICA_TYPE
from trainop.scheduling.capacity.candidates import Bounds, bounds
from trainop.scheduling.capacity.cluster import (
    Claim,
    Claimant,
    Cluster,
    Demand,
    ElasticJob,
    Node,
    Seat,
    scarcest_first,
    shared_demand,
)
from trainop.scheduling.capacity.room import add
from trainop.scheduling.capacity.watched import AnyNode, AnyPod
from trainop.scheduling.minimum import finished_indexes, min_available, scheduling_policy
from trainop.scheduling.podspec import PodSpec, amounts
from trainop_api import WaitingReason

OVERDUE = timedelta(minutes=1)
"""A pod still there this long after its grace period is stuck, and its room is not counted on."""

_NO_PODS_COMING = (WaitingReason.INVALID_SPEC, WaitingReason.NAME_TAKEN, WaitingReason.POD_REFUSED)
_NOWHERE = Seat("", ())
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
class _Findings:
    jobs: list[ElasticJob] = field(default_factory=list)
    claims: list[tuple[tuple[int, datetime, str], Claim]] = field(default_factory=list)
    doomed: set[str] = field(default_factory=set)
    """The UIDs of pods that their job no longer wants, and is about to delete."""

    def add_claim(self, claim: Claim, priority: int, created: datetime | None) -> None:
        self.claims.append(((-priority, created or _LONG_AGO, claim.name), claim))


def survey(seen: Snapshot) -> Cluster:
    """Return what to plan from, which is nothing if no job is autoscaled. Jobs go by their UID."""
    ranges = {
        job.stored.metadata.uid: found
        for job in seen.jobs
        if (found := bounds(job))
        and _is_active(job)
        and (job.kind.name, job.namespace, job.name) not in seen.hpa_targets
    }
    if not ranges:
        return Cluster((), ())
    jobs = {job.stored.metadata.uid: job for job in seen.jobs if _is_active(job)}
    pods = [pod for pod in seen.pods if not pod.finished]
    by_job: dict[str | None, list[AnyPod]] = defaultdict(list)
    for pod in pods:
        owner = pod.metadata.controller
        by_job[owner.uid if owner and owner.uid in jobs else None].append(pod)
    findings = _Findings()
    for uid, job in jobs.items():
        try:
            _JobSurvey(job, by_job[uid]).report(ranges.get(uid), findings)
        except ValueError:  # A template that cannot be read makes no pod either.
            continue
    _claim_for_strangers(by_job[None], findings)
    claims = [claim for _, claim in sorted(findings.claims, key=lambda each: each[0])]
    return Cluster(_nodes(seen, pods, findings.doomed), findings.jobs, claims)


def _is_active(job: ResolvedJob) -> bool:
    stored = job.stored
    ended = stored.status.ending or stored.terminating or job.policy.suspend
    return job.kind.is_ours(job.stored) and not ended and not job.obstacle


def _nodes(seen: Snapshot, pods: Sequence[AnyPod], doomed: Set[str]) -> list[Node]:
    counts: Counter[tuple[str, bool, Demand]] = Counter()
    for pod in pods:
        deadline = pod.metadata.deletion_timestamp
        leaves = seen.now < deadline + OVERDUE if deadline else pod.metadata.uid in doomed
        counts[pod.spec.node, leaves, pod.spec.demand] += 1
    held: dict[tuple[str, bool], dict[str, int]] = defaultdict(dict)
    for (name, leaves, demand), count in counts.items():
        add(held[name, leaves], demand.requests, count)
    return [
        Node(
            name=node.metadata.name,
            allocatable=amounts(node.status.allocatable),
            used=held[node.metadata.name, False],
            leaving=held[node.metadata.name, True],
            labels=node.metadata.labels,
            taints=node.spec.taints,
        )
        for node in seen.nodes
        if node.in_service
    ]


def _awaits_node(pod: AnyPod) -> bool:
    gated = pod.unplaced_because == "SchedulingGated"
    return not (pod.spec.node or pod.terminating or gated)


def _is_refused(pod: AnyPod) -> bool:
    return pod.unplaced_because == "Unschedulable"


def _claim_for_strangers(pods: Sequence[AnyPod], findings: _Findings) -> None:
    """Claim room for each waiting pod that is no job's, or for those of a PodGroup together."""
    groups: dict[str, list[AnyPod]] = defaultdict(list)
    for pod in filter(_awaits_node, pods):
        what = f"PodGroup {pod.metadata.namespace}/{pod.group}" if pod.group else f"pod {pod.key}"
        groups[what].append(pod)
    for title, members in groups.items():
        first = members[0]
        claimants = [Claimant(pod.metadata.uid, pod.spec.demand) for pod in members]
        name = title if first.group else first.metadata.uid
        claim = Claim(name, title, claimants, len(members), any(map(_is_refused, members)))
        findings.add_claim(claim, first.spec.priority, first.metadata.creation_timestamp)


class _JobSurvey:
    """One active job, set against its unfinished pods."""

    def __init__(self, job: ResolvedJob, pods: Sequence[AnyPod]) -> None:
        self._job, self._pods = job, pods
        waiting = job.stored.status.waiting
        self._waits_for = waiting.reason if waiting else None
        self._by_role: dict[str, dict[int, AnyPod]] = defaultdict(dict)
        for pod in pods:
            labels = pod.metadata.labels
            index = labels.get(REPLICA_INDEX, "")
            if index.isdecimal() and not pod.terminating:
                self._by_role[labels.get(REPLICA_TYPE, "")][int(index)] = pod

    def report(self, span: Bounds | None, findings: _Findings) -> None:
        for role in self._job.roles.values():
            pods = self._by_role[role.label].items()
            findings.doomed.update(p.metadata.uid for index, p in pods if index >= role.replicas)
        self._claim(span, findings)
        if span and self._by_role[span.role.label]:
            findings.jobs.append(self._elastic(span))

    def _elastic(self, span: Bounds) -> ElasticJob:
        role, status = span.role, self._job.stored.status
        pods, demand, done = (
            self._by_role[role.label],
            self._demand(role),
            finished_indexes(self._job, role),
        )
        seats = [
            Seat(pods[index].spec.node or None, pods[index].spec.demand.requests)
            if index in pods
            else (_NOWHERE if index in done else Seat(None, demand.requests))
            for index in range(role.replicas)
        ]
        counts = (status.replica_statuses or {}).get(role.name)
        steady = (
            status.state == "Running"
            and self._waits_for is None
            and not (counts and counts.succeeded)
            and all(seat.node is not None for seat in seats)
            and max(pods) < role.replicas
            and not any(pod.terminating for pod in self._pods)
        )
        uid = self._job.stored.metadata.uid
        return ElasticJob(uid, span.least, span.most, demand, seats, steady)

    def _claim(self, span: Bounds | None, findings: _Findings) -> None:
        """Claim room for the replicas that have no node, those with no pod yet included.

        That keeps the room of a job that restarts, and makes room for one that a queue holds.
        """
        job, elastic = self._job, self._job.elasticity
        essential: list[Claimant] = []
        optional: list[Claimant] = []
        for role in job.roles.values():
            resizable = span is not None and span.role is role
            size = min(role.buildable, span.least) if span and resizable else role.buildable
            least = elastic.least if elastic and elastic.role == role.name else size
            for index, claimant in self._unplaced(role, size):
                (essential if index < least or resizable else optional).append(claimant)
        if not essential and not optional:
            return
        needed = len(essential)
        if (gang := scheduling_policy(job).min_available) is not None:
            needed = max(gang - sum(1 for pod in self._pods if pod.spec.node), 0)
        elif self._waits_for == WaitingReason.QUEUED and min_available(job) == job.size:
            needed += len(optional)
        meta = job.stored.metadata
        insists = self._waits_for == WaitingReason.QUEUED or any(map(_is_refused, self._pods))
        title = f"{job.kind.name} {job.stored.key}"
        claim = Claim(meta.uid, title, [*essential, *optional], needed, insists)
        priority = max((pod.spec.priority for pod in self._pods), default=0)
        findings.add_claim(claim, priority, meta.creation_timestamp)

    def _unplaced(self, role: Role, size: int) -> Iterator[tuple[int, Claimant]]:
        pods, uid = self._by_role[role.label], self._job.stored.metadata.uid
        missing: Set[int] = frozenset()
        if self._waits_for not in _NO_PODS_COMING and not role.pod_spec.get("schedulingGates"):
            missing = set(range(size)) - pods.keys() - finished_indexes(self._job, role)
        expected = self._demand(role) if missing else None
        for index in range(size):
            if index in missing and expected:
                yield index, Claimant(f"{uid}/{role.label}/{index}", expected)
            elif index in pods and _awaits_node(pods[index]):
                yield index, Claimant(f"{uid}/{role.label}/{index}", pods[index].spec.demand)

    def _demand(self, role: Role) -> Demand:
        """Return what the role's next pod will need.

        Admission adds tolerations, sidecars and default requests, so the newest pod knows best.
        The template counts too, since it may have been edited to ask for more.
        """
        spec = PodSpec.of_role(self._job, role)
        demand = Demand.of(spec)
        if pods := self._by_role[role.label]:
            demand = _as_admitted(demand, _newest(pods).spec.demand)
        return demand.pinned(spec.node_name) if spec.node_name else demand


def _newest(pods: Mapping[int, AnyPod]) -> AnyPod:
    return max(pods.values(), key=lambda pod: pod.metadata.creation_timestamp or _LONG_AGO)


def _as_admitted(template: Demand, real: Demand) -> Demand:
    requests = Counter(dict(template.requests)) | Counter(dict(real.requests))
    selector = {**dict(real.constraints.selector), **dict(template.constraints.selector)}
    constraints = real.constraints._replace(selector=tuple(sorted(selector.items())))
    return shared_demand(scarcest_first(requests), constraints)
