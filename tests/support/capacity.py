"""Builds clusters for the autoscaler's planner, and carries out what it decides."""

from collections import Counter
from dataclasses import replace

from trainop.scheduling.capacity.model import (
    ClusterState,
    Demand,
    ElasticJob,
    NodeInfo,
    PendingGroup,
    PendingPod,
    Placement,
)
from trainop.scheduling.podspec import SchedulingSpec, amounts

GPU = "nvidia.com/gpu"


def demand(gpus=1, cpu=1, **spec):
    """`spec` adds fields of a pod's spec, as a manifest spells them."""
    containers = [{"resources": {"requests": {GPU: gpus, "cpu": cpu}}}]
    return Demand.of(SchedulingSpec.model_validate({"containers": containers, **spec}))


def node(name, gpus=8, cpu=64, busy=0, **fields):
    """`busy` GPUs are held by pods that stay."""
    allocatable = amounts({GPU: gpus, "cpu": cpu, "pods": 110})
    return NodeInfo(name, allocatable, amounts({GPU: busy}), **fields)


def job(name, on, least=1, most=8, needs=None, **fields):
    """`on` has the node of each replica."""
    needs = needs or demand()
    return ElasticJob(
        name, least, most, needs, [Placement(n, needs.requests) for n in on], **fields
    )


def pending(name, *demands, min_pods=None, may_preempt=True):
    pods = [PendingPod(f"{name}-{index}", each) for index, each in enumerate(demands)]
    return PendingGroup(name, name, pods, len(pods) if min_pods is None else min_pods, may_preempt)


def cluster(nodes, jobs=(), groups=()):
    """Charge each node for the jobs' pods on it."""
    return ClusterState(
        _charged(nodes, "used", [s for j in jobs for s in j.placements]), jobs, groups
    )


def sizes(plan):
    return {resize.job: resize.after for resize in plan.resizes}


def carry_out(before, plan, *, bind=True):
    """Return the cluster a moment after `plan`: removed pods are terminating, new ones scheduled.

    Pending pods are on the nodes reserved for them, or without `bind` are still pending.
    """
    resizes = {resize.job: resize for resize in plan.resizes}
    jobs, removed, added, groups = [], [], [], []
    for each in before.jobs:
        if resize := resizes.get(each.name):
            removed += each.placements[resize.after :]
            added += resize.placements[resize.before :]
            placements = [*each.placements[: resize.after], *resize.placements[resize.before :]]
            each = replace(each, placements=placements, may_grow=resize.after > resize.before)
        jobs.append(each)
    for each in before.pending:
        bound = [pod for pod in each.pods if bind and pod.name in plan.reservations]
        added += [Placement(plan.reservations[pod.name], pod.demand.requests) for pod in bound]
        min_pods = sum(pod not in bound for pod in each.pods[: each.min_pods])
        if pods := [pod for pod in each.pods if pod not in bound]:
            groups.append(replace(each, pods=pods, min_pods=min_pods))
    nodes = _charged(_charged(before.nodes, "used", added), "used", removed, -1)
    return ClusterState(_charged(nodes, "terminating", removed), jobs, groups, plan.reservations)


def drained(before):
    """Return the cluster once its terminating pods are gone."""
    nodes = [replace(each, terminating={}) for each in before.nodes]
    jobs = [
        replace(j, may_grow=all(placement.node for placement in j.placements)) for j in before.jobs
    ]
    return replace(before, nodes=nodes, jobs=jobs)


def _charged(nodes, account, placements, sign=1):
    totals = {each.name: Counter(getattr(each, account)) for each in nodes}
    for placement in placements:
        if placement.node in totals:
            totals[placement.node].update(
                {name: sign * amount for name, amount in placement.requests}
            )
    return [replace(each, **{account: +totals[each.name]}) for each in nodes]
