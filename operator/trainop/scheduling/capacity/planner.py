"""Decides the size of every elastic job. Pure: no I/O, no clock, no memory.

Shrinking runs until it has nothing left to do, and growth then adds only what gives no cause to
shrink. Both test the same ceiling and the same room, which is why the result is stable.
"""

import heapq

from trainop.scheduling.capacity.claims import keep_promises, keep_room, make_room
from trainop.scheduling.capacity.cluster import Cause, Cluster, Plan, Resize, Seat
from trainop.scheduling.capacity.draft import Draft, Sizing
from trainop.scheduling.capacity.eligibility import NodeSet, union
from trainop.scheduling.capacity.room import add, fits


def plan(cluster: Cluster, max_load: float) -> Plan:
    """Return the resizes that let waiting pods fit and bring the load up or down to `max_load`."""
    draft = Draft(cluster, max_load)
    for sizing in draft.sizings:
        while len(sizing.seats) > sizing.job.most:
            sizing.reasons[Cause.BOUNDS] = f"its maximum is {sizing.job.most}"
            draft.shrink(sizing)
    keep_promises(draft)
    before = None
    while before != (progress := draft.progress()):
        before = progress
        make_room(draft)
        for sizing in draft.sizings:
            _seat_unplaced(draft, sizing)
        keep_room(draft)
        _shed(draft, max_load)
    _grow(draft, max_load)
    return _conclude(draft)


def _seat_unplaced(draft: Draft, sizing: Sizing) -> None:
    """Keep room for a job's own pods that have no node, or else withdraw them.

    Left pending, they would take the next room that is made for somebody else.
    """
    seats, demand = sizing.seats, sizing.job.demand
    for index in range(sizing.job.least, len(seats)):
        while index < len(seats) and seats[index].node is None:
            if node := draft.free.find(demand):
                seats[index] = Seat(node, demand.requests)
                draft.occupy(seats[index])
            elif seats[-1].node is None or _would_make_room(draft, sizing):
                sizing.reasons[Cause.UNPLACED] = "no node has room for more of its pods"
                draft.shrink(sizing)
            else:
                break


def _would_make_room(draft: Draft, sizing: Sizing) -> bool:
    """Tell whether another of the job's pods could take the place of its last."""
    (node, requests), demand = sizing.seats[-1], sizing.job.demand
    if node is None or not draft.eligibility.allows(demand.constraints, node):
        return False
    return fits(demand.requests, add(dict(draft.free.by_node[node]), requests))


def _shed(draft: Draft, max_load: float) -> None:
    """Shrink, most fulfilled first, the jobs that hold a resource that is above the ceiling."""
    steps = [
        (sizing.rank(size), sizing)
        for sizing in draft.sizings
        if _excess(draft, sizing)
        for size in range(sizing.job.least + 1, len(sizing.seats) + 1)
    ]
    removed = [
        (sizing, resource, draft.shrink(sizing), len(sizing.seats))
        for _, sizing in sorted(steps, key=lambda step: step[0], reverse=True)
        if (resource := _excess(draft, sizing))
    ]
    # A large pod that went late may have made it needless to remove a small one before it.
    for sizing, resource, seat, index in reversed(removed):
        if len(sizing.seats) == index and (
            not draft.counts(seat) or draft.load.allows(seat.requests)
        ):
            sizing.seats.append(seat)
            draft.occupy(seat)
        else:
            reason = f"requests for {resource} are above {_percent(max_load)} of the cluster's"
            sizing.reasons.setdefault(Cause.CEILING, reason)


def _excess(draft: Draft, sizing: Sizing) -> str | None:
    """Return a resource above the ceiling, of which the job could give some back."""
    held = {seat.requests for seat in sizing.surplus if draft.counts(seat)}
    return min(filter(None, map(draft.load.excess, held)), default=None)


def _grow(draft: Draft, max_load: float) -> None:
    """Add pods one at a time, each to the least fulfilled job that has a node for it."""
    for seat in list(draft.leaving()):
        draft.occupy(seat)
    growing = [
        (sizing.rank(len(sizing.seats)), sizing)
        for sizing in draft.sizings
        if sizing.job.may_grow and not sizing.reasons
    ]
    heapq.heapify(growing)
    while growing:
        _, sizing = heapq.heappop(growing)
        demand = sizing.job.demand
        if (
            len(sizing.seats) < sizing.job.most
            and draft.load.allows(demand.requests)
            and (node := draft.free.find(demand))
        ):
            sizing.seats.append(Seat(node, demand.requests))
            draft.occupy(sizing.seats[-1])
            heapq.heappush(growing, (sizing.rank(len(sizing.seats)), sizing))
        elif len(sizing.seats) > len(sizing.job.seats):
            reason = f"nodes have room, and the load stays within {_percent(max_load)}"
            sizing.reasons[Cause.IDLE] = reason


def _conclude(draft: Draft) -> Plan:
    clearing = {seat.node for seat in draft.leaving()}
    promises: dict[str, str] = {}
    awaited: NodeSet = 0
    unobstructed = set()
    for claim in draft.cluster.claims:
        nodes = {p.name: draft.promises[p.name] for p in claim.pods if p.name in draft.promises}
        if not claim.insists:
            promises |= nodes
        elif nodes and all(pod.name in nodes for pod in claim.pods[: claim.needed]):
            promises |= nodes
            awaited |= union(draft.eligibility.bit[node] for node in nodes.values())
            if clearing.isdisjoint(nodes.values()):
                unobstructed.add(claim.name)
    resizes = [_resize(draft, sizing, awaited) for sizing in draft.sizings if sizing.reasons]
    return Plan(resizes, promises, frozenset(unobstructed))


def _resize(draft: Draft, sizing: Sizing, awaited: NodeSet) -> Resize:
    job = sizing.job
    contested = bool(awaited & draft.eligibility.nodes(job.demand.constraints))
    return Resize(job.name, len(job.seats), tuple(sizing.seats), sizing.reasons, contested)


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
