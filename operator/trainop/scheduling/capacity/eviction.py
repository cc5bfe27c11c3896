"""Chooses which elastic pods give way to a waiting one.

Imagine the most fulfilled job losing a pod, again and again. That gives every spare pod a turn.
The waiting pod gets the node on which it would come to fit at the earliest turn, and only those
pods are removed that stand in its way there.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from trainop.scheduling.capacity.cluster import Amounts, Cause, Demand
from trainop.scheduling.capacity.draft import Draft, Sizing
from trainop.scheduling.capacity.room import add, fits

_NEVER = sys.maxsize


class _Spare(NamedTuple):
    """A pod that its job can do without."""

    turn: int
    sizing: Sizing
    position: int
    requests: Amounts


@dataclass(slots=True)
class _Estimates:
    """Each node's turn for one request alone, after the first `as_of` changes to the draft."""

    turns: dict[str, int]
    as_of: int


class Evictor:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._estimates: dict[Amounts, _Estimates] = {}
        self._spares: dict[str, list[_Spare]] = defaultdict(list)
        seats = [
            (sizing.rank(index + 1), sizing, index, seat.node, seat.requests)
            for sizing in draft.sizings
            for index, seat in enumerate(sizing.surplus, start=sizing.job.least)
            if seat.node is not None and draft.counts(seat)
        ]
        seats.sort(key=lambda each: each[0], reverse=True)
        for turn, (_, sizing, index, node, requests) in enumerate(seats):
            self._spares[node].append(_Spare(turn, sizing, index, requests))

    def clear_a_node(self, demand: Demand, waiting: str) -> str | None:
        """Shrink jobs so that the pod fits a node, and return that node."""
        best, earliest = None, _NEVER
        estimates = self._estimate(demand.requests[:1])
        for node in sorted(estimates, key=estimates.__getitem__):
            if estimates[node] >= earliest:
                break
            if self._draft.within_reach.admits(node, demand):
                turn = self._turn(node, demand.requests)
                best, earliest = (node, turn) if turn < earliest else (best, earliest)
        if best is not None:
            self._evict(best, earliest, demand.requests, f"{waiting} is waiting for room")
        return best

    def _estimate(self, scarcest: Amounts) -> dict[str, int]:
        """A pod fits no sooner than its scarcest request does, and many pods share that."""
        changes = self._draft.free.changes
        known = self._estimates.setdefault(scarcest, _Estimates({}, 0))
        for node in sorted(set(changes[known.as_of :]) if known.turns else self._spares):
            known.turns[node] = self._turn(node, scarcest)
        known.as_of = len(changes)
        return known.turns

    def _remaining(self, node: str) -> list[_Spare]:
        spares = self._spares.get(node, ())
        return [spare for spare in spares if spare.position < len(spare.sizing.seats)]

    def _turn(self, node: str, requests: Amounts) -> int:
        """Return the turn after which `requests` would fit the node."""
        room = dict(self._draft.free.by_node[node])
        for spare in self._remaining(node):
            if fits(requests, add(room, spare.requests)):
                return spare.turn
        return _NEVER

    def _evict(self, node: str, turn: int, requests: Amounts, reason: str) -> None:
        """Remove a node's spares up to that turn, but keep any, latest first, that can stay."""
        victims = [spare for spare in self._remaining(node) if spare.turn <= turn]
        room = dict(self._draft.free.by_node[node])
        for victim in victims:
            add(room, victim.requests)
        for _, sizing, position, held in reversed(victims):
            if position < len(sizing.seats) and not fits(requests, add(room, held, -1)):
                add(room, held)
                sizing.reasons.setdefault(Cause.WAITING, reason)
                while len(sizing.seats) > position:
                    self._draft.shrink(sizing)
