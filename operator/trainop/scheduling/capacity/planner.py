"""Decides the size of every elastic job. It is pure: no I/O, no clock and no memory.

The steps that shrink jobs repeat until they change nothing. Growth comes last, and checks the same
ceiling and the same free capacity, so it adds no pod that the next round would remove. That is why
sizes do not oscillate.
"""

import heapq

from trainop.scheduling.capacity.accounting import add, fits
from trainop.scheduling.capacity.eligibility import NodeSet, union
from trainop.scheduling.capacity.model import (
    ClusterState,
    Placement,
    Resize,
    ResizeCause,
    ResizePlan,
)
from trainop.scheduling.capacity.projection import ProjectedCluster, ProjectedJob
from trainop.scheduling.capacity.reservations import (
    renew_reservations,
    reserve_by_preempting,
    reserve_free_capacity,
)


def plan(state: ClusterState, max_load: float) -> ResizePlan:
    """Return the resizes that let pending pods fit and bring the load up or down to `max_load`."""
    cluster = ProjectedCluster(state, max_load)
    _shrink_to_maximum(cluster)
    renew_reservations(cluster)
    before = None
    while before != (progress := cluster.progress()):
        before = progress
        reserve_by_preempting(cluster)
        for job in cluster.jobs:
            _fit_or_remove_pending_pods(cluster, job)
        reserve_free_capacity(cluster)
        _shrink_to_ceiling(cluster, max_load)
    _grow(cluster, max_load)
    return _to_plan(cluster)


def _shrink_to_maximum(cluster: ProjectedCluster) -> None:
    for job in cluster.jobs:
        while job.size > job.current.max_size:
            job.reasons[ResizeCause.ABOVE_MAXIMUM] = f"its maximum is {job.current.max_size}"
            cluster.shrink(job)


def _fit_or_remove_pending_pods(cluster: ProjectedCluster, job: ProjectedJob) -> None:
    """Find a node for each pending pod above the job's minimum, or else shrink the job.

    If such pods stayed pending, they would take the next capacity that is freed for another pod.
    """
    placements, demand = job.placements, job.current.demand
    for index in range(job.current.min_size, job.size):
        while index < job.size and placements[index].node is None:
            if node := cluster.free.find(demand):
                placements[index] = Placement(node, demand.requests)
                cluster.occupy(placements[index])
            elif placements[-1].node is None or _last_pod_frees_a_node(cluster, job):
                job.reasons[ResizeCause.UNSCHEDULABLE] = "no node has room for more of its pods"
                cluster.shrink(job)
            else:
                break


def _last_pod_frees_a_node(cluster: ProjectedCluster, job: ProjectedJob) -> bool:
    """Return whether removing the job's last pod would let another of its pods fit that node."""
    (node, requests), demand = job.placements[-1], job.current.demand
    if node is None or not cluster.eligibility.allows(demand.constraints, node):
        return False
    return fits(demand.requests, add(dict(cluster.free.by_node[node]), requests))


def _shrink_to_ceiling(cluster: ProjectedCluster, max_load: float) -> None:
    """Shrink the jobs that hold a resource that is above the ceiling, most fulfilled first."""
    steps = [
        (job.fulfilment_key(size), job)
        for job in cluster.jobs
        if _overloaded_resource(cluster, job)
        for size in range(job.current.min_size + 1, job.size + 1)
    ]
    removed = [
        (job, resource, cluster.shrink(job), job.size)
        for _, job in sorted(steps, key=lambda step: step[0], reverse=True)
        if (resource := _overloaded_resource(cluster, job))
    ]
    # Removing a large pod can free enough for a small one that was removed earlier. Put those back.
    for job, resource, placement, index in reversed(removed):
        if job.size == index and (
            not cluster.is_accounted(placement) or cluster.load.allows(placement.requests)
        ):
            job.placements.append(placement)
            cluster.occupy(placement)
        else:
            reason = f"requests for {resource} are above {_percent(max_load)} of the cluster's"
            job.reasons.setdefault(ResizeCause.ABOVE_CEILING, reason)


def _overloaded_resource(cluster: ProjectedCluster, job: ProjectedJob) -> str | None:
    """Return a resource that is above the ceiling, and that shrinking this job would free."""
    held = {placement.requests for placement in job.surplus if cluster.is_accounted(placement)}
    return min(filter(None, map(cluster.load.above_ceiling, held)), default=None)


def _grow(cluster: ProjectedCluster, max_load: float) -> None:
    """Add pods one at a time, each to the least fulfilled job whose next pod fits a node."""
    for placement in list(cluster.terminating()):
        cluster.occupy(placement)
    growing = [
        (job.fulfilment_key(job.size), job)
        for job in cluster.jobs
        if job.current.may_grow and not job.reasons
    ]
    heapq.heapify(growing)
    while growing:
        _, job = heapq.heappop(growing)
        demand = job.current.demand
        if (
            job.size < job.current.max_size
            and cluster.load.allows(demand.requests)
            and (node := cluster.free.find(demand))
        ):
            job.placements.append(Placement(node, demand.requests))
            cluster.occupy(job.placements[-1])
            heapq.heappush(growing, (job.fulfilment_key(job.size), job))
        elif job.size > len(job.current.placements):
            reason = f"nodes have room, and the load stays within {_percent(max_load)}"
            job.reasons[ResizeCause.IDLE_CAPACITY] = reason


def _to_plan(cluster: ProjectedCluster) -> ResizePlan:
    """Collect the decisions. A group that may preempt keeps no reservation below its minimum."""
    being_freed = {placement.node for placement in cluster.terminating()}
    reserved = cluster.reservations
    kept: dict[str, str] = {}
    protected: NodeSet = 0
    schedulable = set()
    for group in cluster.current.pending:
        nodes = {pod.name: reserved[pod.name] for pod in group.pods if pod.name in reserved}
        if not group.may_preempt:
            kept |= nodes
        elif nodes and all(pod.name in nodes for pod in group.pods[: group.min_pods]):
            kept |= nodes
            protected |= union(cluster.eligibility.bit[node] for node in nodes.values())
            if being_freed.isdisjoint(nodes.values()):
                schedulable.add(group.name)
    resizes = [_resize(cluster, job, protected) for job in cluster.jobs if job.reasons]
    return ResizePlan(resizes, kept, frozenset(schedulable))


def _resize(cluster: ProjectedCluster, job: ProjectedJob, protected: NodeSet) -> Resize:
    name, before = job.current.name, len(job.current.placements)
    competes = bool(protected & cluster.eligibility.nodes(job.current.demand.constraints))
    return Resize(name, before, tuple(job.placements), job.reasons, competes)


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
