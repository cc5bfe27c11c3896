"""Chooses which elastic pods are removed to make room for a pending pod.

The *candidates* are the pods above their job's minimum size. They are numbered in the order in
which they would go if the most fulfilled job lost one pod, again and again. That number is a
candidate's *turn*. The pending pod gets the node on which it would fit after the earliest turn.
Only the candidates that are in its way on that node are removed, each with the higher indexes of
its job.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from trainop.scheduling.capacity.accounting import add, fits
from trainop.scheduling.capacity.model import Amounts, Demand, ResizeCause
from trainop.scheduling.capacity.projection import ProjectedCluster, ProjectedJob

_NEVER = sys.maxsize


class _Candidate(NamedTuple):
    turn: int
    job: ProjectedJob
    replica_index: int
    requests: Amounts


@dataclass(slots=True)
class _LowerBounds:
    """For each node, the turn after which a request for one resource would fit."""

    turns: dict[str, int]
    as_of: int
    """How many entries of `NodeCapacity.changes` these take into account."""


class Preemptor:
    """Shrinks the jobs of a `ProjectedCluster` for one pending pod at a time."""

    def __init__(self, cluster: ProjectedCluster) -> None:
        self._cluster = cluster
        self._bounds: dict[Amounts, _LowerBounds] = {}
        self._candidates: dict[str, list[_Candidate]] = defaultdict(list)
        surplus = [
            (job.fulfilment_key(index + 1), job, index, placement.node, placement.requests)
            for job in cluster.jobs
            for index, placement in enumerate(job.surplus, start=job.current.min_size)
            if placement.node is not None and cluster.is_accounted(placement)
        ]
        surplus.sort(key=lambda each: each[0], reverse=True)
        for turn, (_, job, index, node, requests) in enumerate(surplus):
            self._candidates[node].append(_Candidate(turn, job, index, requests))

    def make_room(self, demand: Demand, pending: str) -> str | None:
        """Shrink jobs so that a pod fits a node, and return that node, or `None` if there is none.

        `pending` is what the jobs' events call the pod or its group.
        """
        best, earliest = None, _NEVER
        bounds = self._lower_bounds(demand.requests[:1])
        for node in sorted(bounds, key=bounds.__getitem__):
            if bounds[node] >= earliest:
                break
            if self._cluster.obtainable.fits_on(node, demand):
                turn = self._turn_to_fit(node, demand.requests)
                best, earliest = (node, turn) if turn < earliest else (best, earliest)
        if best is not None:
            self._preempt(best, earliest, demand.requests, f"{pending} is waiting for room")
        return best

    def _lower_bounds(self, scarcest: Amounts) -> dict[str, int]:
        """Return, for each node, the turn after which a pod's scarcest request would fit.

        The whole pod cannot fit any sooner, so the search can skip most nodes. Many pods have the
        same scarcest request, so the result is cached, and recomputed only for changed nodes.
        """
        changes = self._cluster.free.changes
        known = self._bounds.setdefault(scarcest, _LowerBounds({}, 0))
        for node in sorted(set(changes[known.as_of :]) if known.turns else self._candidates):
            known.turns[node] = self._turn_to_fit(node, scarcest)
        known.as_of = len(changes)
        return known.turns

    def _remaining(self, node: str) -> list[_Candidate]:
        """Return the node's candidates that have not been removed yet, earliest turn first."""
        candidates = self._candidates.get(node, ())
        return [each for each in candidates if each.replica_index < each.job.size]

    def _turn_to_fit(self, node: str, requests: Amounts) -> int:
        """Return the turn after which `requests` would fit the node."""
        free = dict(self._cluster.free.by_node[node])
        for candidate in self._remaining(node):
            if fits(requests, add(free, candidate.requests)):
                return candidate.turn
        return _NEVER

    def _preempt(self, node: str, turn: int, requests: Amounts, reason: str) -> None:
        """Remove the node's candidates up to that turn, except those that are not in the way.

        It assumes that they all go, and then puts back, latest turn first, each one beside which
        `requests` still fit.
        """
        victims = [each for each in self._remaining(node) if each.turn <= turn]
        free = dict(self._cluster.free.by_node[node])
        for victim in victims:
            add(free, victim.requests)
        for _, job, index, held in reversed(victims):
            if index < job.size and not fits(requests, add(free, held, -1)):
                add(free, held)
                job.reasons.setdefault(ResizeCause.PREEMPTED, reason)
                while job.size > index:
                    self._cluster.shrink(job)
