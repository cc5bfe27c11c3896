"""Finds room for waiting pods, at the cost of the most fulfilled jobs."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from trainop.scheduling.capacity.cluster import Amounts, Cause, Claim, Claimant, Demand
from trainop.scheduling.capacity.draft import Draft, Sizing
from trainop.scheduling.capacity.room import add, fits


class _Surplus(NamedTuple):
    """A pod that its job can do without."""

    sizing: Sizing
    position: int
    node: str
    requests: Amounts


def keep_promises(draft: Draft) -> None:
    """Give each waiting pod the node that the plan before gave it, if there is still room."""
    for claim in draft.cluster.claims:
        for pod in claim.pods:
            node = draft.cluster.promises.get(pod.name)
            if node is not None and draft.free.admits(node, pod.demand):
                draft.promise(pod, node)


def serve_claims(draft: Draft) -> None:
    """Promise a node to every waiting pod that can have one."""
    usher = _Usher(draft)
    for claim in draft.cluster.claims:
        if claim.insists:
            if usher.place_all(claim, claim.pods[: claim.needed]):
                for pod in claim.pods[claim.needed :]:
                    usher.place_all(claim, [pod])
            continue
        for pod in claim.pods:
            if pod.name not in draft.promises and (node := draft.free.find(pod.demand)):
                draft.promise(pod, node)


class _Usher:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    @cached_property
    def _surplus(self) -> list[_Surplus]:
        """In the order in which they would go if the most fulfilled job shrank again and again."""
        pods = [
            _Surplus(sizing, index, seat.node, seat.requests)
            for sizing in self._draft.sizings
            for index, seat in enumerate(sizing.surplus, start=sizing.job.least)
            if seat.node is not None and self._draft.counts(seat)
        ]
        return sorted(pods, key=lambda pod: pod.sizing.rank(pod.position + 1), reverse=True)

    def place_all(self, claim: Claim, pods: Sequence[Claimant]) -> bool:
        """Place all of the pods or none."""
        draft = self._draft
        pods = [pod for pod in pods if pod.name not in draft.promises]
        booked = self._book(pods)
        if booked is None:
            return False
        # Each pod trades its booking for the cheapest node. The others' bookings stay within reach.
        for pod, fallback in booked:
            draft.within_reach.give(fallback, pod.demand.requests)
            node = draft.free.find(pod.demand)
            if node is None or not draft.within_reach.admits(node, pod.demand):
                node = self._make_room(claim, pod.demand, fallback)
            draft.promise(pod, node)
        return True

    def _book(self, pods: Sequence[Claimant]) -> list[tuple[Claimant, str]] | None:
        """Check, largest first, that the pods would all fit if every job shrank to its least."""
        reach = self._draft.within_reach
        booked: list[tuple[Claimant, str]] = []
        for pod in sorted(pods, key=lambda pod: _bulk(pod.demand), reverse=True):
            node = reach.find(pod.demand)
            if node is None:
                for each, node in booked:
                    reach.give(node, each.demand.requests)
                return None
            reach.take(node, pod.demand.requests)
            booked.append((pod, node))
        return booked

    def _make_room(self, claim: Claim, demand: Demand, fallback: str) -> str:
        """Shrink jobs for the first node on which the pod would come to fit, and return it."""
        draft = self._draft
        victims: dict[str, list[_Surplus]] = defaultdict(list)
        rooms: dict[str, dict[str, int] | None] = {}
        for pod in self._surplus:
            if pod.position >= len(pod.sizing.seats):
                continue
            if pod.node not in rooms:
                hopeful = draft.within_reach.admits(pod.node, demand)
                rooms[pod.node] = dict(draft.free.by_node[pod.node]) if hopeful else None
            if (room := rooms[pod.node]) is None:
                continue
            victims[pod.node].append(pod)
            if fits(demand.requests, add(room, pod.requests)):
                self._evict(claim, demand, victims[pod.node], room)
                return pod.node
        return fallback

    def _evict(
        self, claim: Claim, demand: Demand, victims: list[_Surplus], room: dict[str, int]
    ) -> None:
        """Remove those of a node's victims that the pod needs gone, sparing the least fulfilled."""
        for victim in reversed(victims):
            sizing = victim.sizing
            if victim.position >= len(sizing.seats):
                continue
            if not fits(demand.requests, add(room, victim.requests, -1)):
                add(room, victim.requests)
                sizing.reasons.setdefault(Cause.WAITING, f"{claim.title} is waiting for room")
                while len(sizing.seats) > victim.position:
                    self._draft.shrink(sizing)


def _bulk(demand: Demand) -> tuple[int, list[int]]:
    """A pod that asks for more kinds of resource, such as a GPU, is the harder to place."""
    return len(demand.requests), [amount for _, amount in demand.requests]
