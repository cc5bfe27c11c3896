"""Tracks the capacity that is left on each node, and the load of the whole cluster."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from trainop.scheduling.capacity.eligibility import Eligibility, NodeSet, union
from trainop.scheduling.capacity.model import Amounts, Demand, NodeInfo, is_extended


def fits(requests: Amounts, free: Mapping[str, int]) -> bool:
    for resource, amount in requests:  # noqa: SIM110  # the hottest loop: `all` is 3 times slower
        if free.get(resource, 0) < amount:
            return False
    return True


def add(
    total: dict[str, int], requests: Iterable[tuple[str, int]], times: int = 1
) -> dict[str, int]:
    """Add to `total` in place, or subtract if `times` is negative, and return it."""
    for resource, amount in requests:
        total[resource] = total.get(resource, 0) + times * amount
    return total


@dataclass(slots=True)
class _FullNodes:
    """The nodes that are known to be too full for some requests."""

    nodes: NodeSet = 0
    as_of: int = 0
    """How many calls of `release` this takes into account."""


class NodeCapacity:
    """The resources that are left on each node, with a fast search for a node that fits a pod.

    The search remembers the nodes that it found too full, and skips them until something is
    released there. A node that lacks a pod's scarcest resource is skipped for every pod that
    requests the same amount of it, whatever else that pod requests.
    """

    def __init__(self, by_node: dict[str, dict[str, int]], eligibility: Eligibility) -> None:
        self.by_node = by_node
        self.changes: list[str] = []
        """The node of each `take` and `release` so far."""
        self._eligibility = eligibility
        self._eligible = functools.cache(lambda demand: eligibility.nodes(demand.constraints))
        self._full: dict[Amounts, _FullNodes] = defaultdict(_FullNodes)
        self._releases: list[NodeSet] = []

    def take(self, node: str, requests: Amounts) -> None:
        add(self.by_node[node], requests, -1)
        self.changes.append(node)

    def release(self, node: str, requests: Amounts) -> None:
        add(self.by_node[node], requests)
        self.changes.append(node)
        self._releases.append(self._eligibility.bit[node])

    def fits_on(self, node: str, demand: Demand) -> bool:
        """Return whether the pod could be scheduled on that node."""
        eligible = self._eligible(demand) & self._eligibility.bit.get(node, 0)
        return bool(eligible) and fits(demand.requests, self.by_node[node])

    def find(self, demand: Demand) -> str | None:
        """Return a node on which the pod could be scheduled."""
        requests, scarcest = demand.requests, demand.requests[:1]
        lacking, too_full = self._too_full_for(scarcest), self._too_full_for(requests)
        untried = self._eligible(demand) & ~(lacking.nodes | too_full.nodes)
        while untried:
            node = self._eligibility.first(untried)
            free, bit = self.by_node[node], self._eligibility.bit[node]
            if fits(requests, free):
                return node
            (too_full if fits(scarcest, free) else lacking).nodes |= bit
            untried ^= bit
        return None

    def _too_full_for(self, requests: Amounts) -> _FullNodes:
        """Return the record for these requests, less the nodes that have had a release since."""
        full = self._full[requests]
        if full.nodes and full.as_of < len(self._releases):
            full.nodes &= ~union(self._releases[full.as_of :])
        full.as_of = len(self._releases)
        return full


class ClusterLoad:
    """How far the cluster is from the ceiling on CPU, memory and each extended resource."""

    def __init__(self, nodes: Sequence[NodeInfo], max_load: float) -> None:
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
        """Return whether every resource that a pod requests would stay within the ceiling."""
        return all(self._headroom.get(resource, amount) >= amount for resource, amount in requests)

    def above_ceiling(self, requests: Amounts) -> str | None:
        """Return a resource that the pod requests and that is above the ceiling."""
        return next((name for name, _ in requests if self._headroom.get(name, 0) < 0), None)
