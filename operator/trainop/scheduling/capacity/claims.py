"""Promises nodes to waiting pods."""

from collections.abc import Sequence
from functools import cached_property

from trainop.scheduling.capacity.cluster import Claim, Claimant
from trainop.scheduling.capacity.draft import Draft
from trainop.scheduling.capacity.eviction import Evictor


def keep_promises(draft: Draft) -> None:
    """Give each waiting pod the node that the plan before gave it, if there is still room."""
    for claim in draft.cluster.claims:
        for pod in claim.pods:
            node = draft.cluster.promises.get(pod.name)
            if node is not None and draft.free.admits(node, pod.demand):
                draft.promise(pod, node)


def make_room(draft: Draft) -> None:
    """Promise nodes to the claims that insist, shrinking jobs where that helps."""
    usher = _Usher(draft)
    for claim in draft.cluster.claims:
        if claim.insists and usher.place_all(claim, claim.pods[: claim.needed]):
            for pod in claim.pods[claim.needed :]:
                usher.place_all(claim, [pod])


def keep_room(draft: Draft) -> None:
    """Promise to the other claims what is free anyway."""
    for claim in draft.cluster.claims:
        for pod in () if claim.insists else claim.pods:
            if pod.name not in draft.promises and (node := draft.free.find(pod.demand)):
                draft.promise(pod, node)


class _Usher:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    @cached_property
    def _evictor(self) -> Evictor:
        return Evictor(self._draft)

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
                node = self._evictor.clear_a_node(pod.demand, claim.title) or fallback
            draft.promise(pod, node)
        return True

    def _book(self, pods: Sequence[Claimant]) -> list[tuple[Claimant, str]] | None:
        """Check, largest first, that the pods would all fit if every job shrank to its least."""
        reach = self._draft.within_reach
        booked: list[tuple[Claimant, str]] = []
        for pod in sorted(pods, key=lambda pod: pod.demand.bulk, reverse=True):
            node = reach.find(pod.demand)
            if node is None:
                for each, node in booked:
                    reach.give(node, each.demand.requests)
                return None
            reach.take(node, pod.demand.requests)
            booked.append((pod, node))
        return booked
