"""Builds clusters for the autoscaler's planner, and carries out what it decides."""

from collections import Counter
from dataclasses import replace

from trainop.scheduling.capacity.cluster import (
    Claim,
    Claimant,
    Cluster,
    Demand,
    ElasticJob,
    Node,
    Seat,
)
from trainop.scheduling.podspec import PodSpec, amounts

GPU = "nvidia.com/gpu"


def demand(gpus=1, cpu=1, **spec):
    """`spec` adds fields of a pod's spec, as a manifest spells them."""
    containers = [{"resources": {"requests": {GPU: gpus, "cpu": cpu}}}]
    return Demand.of(PodSpec.model_validate({"containers": containers, **spec}))


def node(name, gpus=8, cpu=64, busy=0, **fields):
    """`busy` GPUs are held by pods that stay."""
    allocatable = amounts({GPU: gpus, "cpu": cpu, "pods": 110})
    return Node(name, allocatable, amounts({GPU: busy}), **fields)


def job(name, on, least=1, most=8, needs=None, **fields):
    """`on` has the node of each replica."""
    needs = needs or demand()
    return ElasticJob(name, least, most, needs, [Seat(n, needs.requests) for n in on], **fields)


def claim(name, *demands, needed=None, insists=True):
    pods = [Claimant(f"{name}-{index}", each) for index, each in enumerate(demands)]
    return Claim(name, name, pods, len(pods) if needed is None else needed, insists)


def cluster(nodes, jobs=(), claims=()):
    """Charge each node for the jobs' pods on it."""
    return Cluster(_charged(nodes, "used", [s for j in jobs for s in j.seats]), jobs, claims)


def sizes(plan):
    return {resize.job: resize.after for resize in plan.resizes}


def carry_out(before, plan, *, bind=True):
    """Return the cluster a moment after `plan`: removed pods are terminating, new ones placed.

    Waiting pods are on the nodes promised to them, or without `bind` are waiting still.
    """
    resizes = {resize.job: resize for resize in plan.resizes}
    jobs, removed, added, claims = [], [], [], []
    for each in before.jobs:
        if resize := resizes.get(each.name):
            removed += each.seats[resize.after :]
            added += resize.seats[resize.before :]
            seats = [*each.seats[: resize.after], *resize.seats[resize.before :]]
            each = replace(each, seats=seats, may_grow=resize.after > resize.before)
        jobs.append(each)
    for each in before.claims:
        bound = [pod for pod in each.pods if bind and pod.name in plan.promises]
        added += [Seat(plan.promises[pod.name], pod.demand.requests) for pod in bound]
        needed = sum(pod not in bound for pod in each.pods[: each.needed])
        if pods := [pod for pod in each.pods if pod not in bound]:
            claims.append(replace(each, pods=pods, needed=needed))
    nodes = _charged(_charged(before.nodes, "used", added), "used", removed, -1)
    return Cluster(_charged(nodes, "leaving", removed), jobs, claims, plan.promises)


def drained(before):
    """Return the cluster once its terminating pods are gone."""
    nodes = [replace(each, leaving={}) for each in before.nodes]
    jobs = [replace(j, may_grow=all(seat.node for seat in j.seats)) for j in before.jobs]
    return replace(before, nodes=nodes, jobs=jobs)


def _charged(nodes, account, seats, sign=1):
    totals = {each.name: Counter(getattr(each, account)) for each in nodes}
    for seat in seats:
        if seat.node in totals:
            totals[seat.node].update({name: sign * amount for name, amount in seat.requests})
    return [replace(each, **{account: +totals[each.name]}) for each in nodes]
