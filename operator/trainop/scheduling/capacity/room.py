"""Book-keeping for a plan: the room on each node, and the load on the whole cluster."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from trainop.scheduling.capacity.cluster import Amounts, Demand, Node, is_extended
from trainop.scheduling.capacity.eligibility import Eligibility, NodeSet, union


def fits(requests: Amounts, room: Mapping[str, int]) -> bool:
    for resource, amount in requests:  # noqa: SIM110  # the hottest loop: `all` takes thrice as long
        if room.get(resource, 0) < amount:
            return False
    return True


def add(
    room: dict[str, int], requests: Iterable[tuple[str, int]], times: int = 1
) -> dict[str, int]:
    """Add to `room` in place, or subtract if `times` is negative, and return it."""
    for resource, amount in requests:
        room[resource] = room.get(resource, 0) + times * amount
    return room


@dataclass(slots=True)
class _Misses:
    """The nodes that were too full for something after the first `as_of` gains of room."""

    nodes: NodeSet = 0
    as_of: int = 0


class Room:
    """Unclaimed resources by node.

    A search skips the nodes that were found too full, until they gain room. One that lacks a pod's
    scarcest resource is skipped for every pod that asks for as much, whatever else it asks for.
    """

    def __init__(self, by_node: dict[str, dict[str, int]], eligibility: Eligibility) -> None:
        self.by_node = by_node
        self.changes: list[str] = []
        """The node of each `take` and `give` so far."""
        self._eligibility = eligibility
        self._eligible = functools.cache(lambda demand: eligibility.nodes(demand.constraints))
        self._misses: dict[Amounts, _Misses] = defaultdict(_Misses)
        self._gains: list[NodeSet] = []

    def take(self, node: str, requests: Amounts) -> None:
        add(self.by_node[node], requests, -1)
        self.changes.append(node)

    def give(self, node: str, requests: Amounts) -> None:
        add(self.by_node[node], requests)
        self.changes.append(node)
        self._gains.append(self._eligibility.bit[node])

    def admits(self, node: str, demand: Demand) -> bool:
        """Tell whether the pod could be placed on that node."""
        eligible = self._eligible(demand) & self._eligibility.bit.get(node, 0)
        return bool(eligible) and fits(demand.requests, self.by_node[node])

    def find(self, demand: Demand) -> str | None:
        """Return a node on which the pod could be placed."""
        requests, scarcest = demand.requests, demand.requests[:1]
        lacking, too_full = self._missed(scarcest), self._missed(requests)
        untried = self._eligible(demand) & ~(lacking.nodes | too_full.nodes)
        while untried:
            node = self._eligibility.first(untried)
            room, bit = self.by_node[node], self._eligibility.bit[node]
            if fits(requests, room):
                return node
            (too_full if fits(scarcest, room) else lacking).nodes |= bit
            untried ^= bit
        return None

    def _missed(self, requests: Amounts) -> _Misses:
        misses = self._misses[requests]
        if misses.nodes and misses.as_of < len(self._gains):
            misses.nodes &= ~union(self._gains[misses.as_of :])
        misses.as_of = len(self._gains)
        return misses


class Load:
    """How far the cluster is from the ceiling on CPU, memory and each extended resource."""

    def __init__(self, nodes: Sequence[Node], max_load: float) -> None:
        capacity: Counter[str] = Counter()
        used: Counter[str] = Counter()
        for node in nodes:
            capacity.update(node.allocatable)
            used.update(node.used)
        share = Fraction(str(max_load))
        self._headroom = {
            resource: int(total * share) - used[resource]
            for resource, total in capacity.items()
            if resource in ("cpu", "memory") or is_extended(resource)
        }

    def add(self, requests: Iterable[tuple[str, int]], times: int = 1) -> None:
        for resource, amount in requests:
            if resource in self._headroom:
                self._headroom[resource] -= times * amount

    def allows(self, requests: Amounts) -> bool:
        """Tell whether every resource that a pod requests would stay within the ceiling."""
        return all(self._headroom.get(resource, amount) >= amount for resource, amount in requests)

    def excess(self, requests: Amounts) -> str | None:
        """Return a resource that the pod requests and that is above the ceiling."""
        return next((name for name, _ in requests if self._headroom.get(name, 0) < 0), None)
