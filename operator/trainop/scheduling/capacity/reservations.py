"""Reserves capacity on nodes for pending pods."""

from collections.abc import Sequence
from functools import cached_property

from trainop.scheduling.capacity.model import PendingGroup, PendingPod
from trainop.scheduling.capacity.preemption import Preemptor
from trainop.scheduling.capacity.projection import ProjectedCluster


def renew_reservations(cluster: ProjectedCluster) -> None:
    """Give each pending pod the node that it had in the previous plan, if it still fits there."""
    for group in cluster.current.pending:
        for pod in group.pods:
            node = cluster.current.reservations.get(pod.name)
            if node is not None and cluster.free.fits_on(node, pod.demand):
                cluster.reserve(pod, node)


def reserve_by_preempting(cluster: ProjectedCluster) -> None:
    """Reserve nodes for the groups that may preempt, shrinking jobs where that is needed."""
    placer = _Placer(cluster)
    for group in cluster.current.pending:
        if group.may_preempt and placer.reserve_all(group, group.pods[: group.min_pods]):
            for pod in group.pods[group.min_pods :]:
                placer.reserve_all(group, [pod])


def reserve_free_capacity(cluster: ProjectedCluster) -> None:
    """Reserve nodes for the groups that may not preempt, out of what is already free."""
    for group in cluster.current.pending:
        for pod in () if group.may_preempt else group.pods:
            if pod.name not in cluster.reservations and (node := cluster.free.find(pod.demand)):
                cluster.reserve(pod, node)


class _Placer:
    """Finds nodes for the pods of a group, preempting elastic pods if it has to."""

    def __init__(self, cluster: ProjectedCluster) -> None:
        self._cluster = cluster

    @cached_property
    def _preemptor(self) -> Preemptor:
        return Preemptor(self._cluster)

    def reserve_all(self, group: PendingGroup, pods: Sequence[PendingPod]) -> bool:
        """Reserve a node for all of the pods or for none, and return whether they got one.

        First each pod holds some node on which it could fit, which proves that the whole group
        can. Then one pod at a time swaps that for the node that costs the least preemption. The
        other pods keep their holds meanwhile, so no pod takes the only node that suits another.
        """
        cluster = self._cluster
        holds = self._hold_nodes([pod for pod in pods if pod.name not in cluster.reservations])
        if holds is None:
            return False
        for pod, held in holds:
            cluster.obtainable.release(held, pod.demand.requests)
            node = cluster.free.find(pod.demand)
            if node is None or not cluster.obtainable.fits_on(node, pod.demand):
                node = self._preemptor.make_room(pod.demand, group.display_name) or held
            cluster.reserve(pod, node)
        return True

    def _hold_nodes(self, pods: Sequence[PendingPod]) -> list[tuple[PendingPod, str]] | None:
        """Hold a node for each pod, largest first, as if every job had shrunk to its minimum.

        If any pod finds none, hold nothing and return `None`.
        """
        obtainable = self._cluster.obtainable
        holds: list[tuple[PendingPod, str]] = []
        for pod in sorted(pods, key=lambda pod: pod.demand.size_key, reverse=True):
            node = obtainable.find(pod.demand)
            if node is None:
                for earlier, held in holds:
                    obtainable.release(held, earlier.demand.requests)
                return None
            obtainable.take(node, pod.demand.requests)
            holds.append((pod, node))
        return holds
