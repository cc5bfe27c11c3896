"""Book-keeping for a plan: the room on each node, and the load on the whole cluster."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction

from trainop.scheduling.capacity.cluster import Amounts, Demand, Node, is_extended
from trainop.scheduling.capacity.eligibility import Eligibility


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
class _Search:
    eligible: Set[str]
    untried: list[str]
    gains_seen: int


class Room:
    """Unclaimed resources by node.

    A search for a demand goes on from where its last one stopped, and returns only to nodes that
    have gained room since. Placing any number of like pods thus reads each node about once.
    """

    def __init__(self, by_node: dict[str, dict[str, int]], eligibility: Eligibility) -> None:
        self.by_node = by_node
        self._eligibility = eligibility
        self._order = sorted(by_node, reverse=True)
        self._searches: dict[Demand, _Search] = {}
        self._gains: list[str] = []

    def take(self, node: str, requests: Amounts) -> None:
        add(self.by_node[node], requests, -1)

    def give(self, node: str, requests: Amounts) -> None:
        add(self.by_node[node], requests)
        self._gains.append(node)

    def admits(self, node: str, demand: Demand) -> bool:
        """Tell whether the pod could be placed on that node."""
        return node in self._search(demand).eligible and fits(demand.requests, self.by_node[node])

    def find(self, demand: Demand) -> str | None:
        """Return a node on which the pod could be placed."""
        search = self._search(demand)
        untried = search.untried
        untried += [node for node in self._gains[search.gains_seen :] if node in search.eligible]
        search.gains_seen = len(self._gains)
        while untried:
            if fits(demand.requests, self.by_node[untried[-1]]):
                return untried[-1]
            untried.pop()
        return None

    def _search(self, demand: Demand) -> _Search:
        if (search := self._searches.get(demand)) is None:
            eligible = self._eligibility.nodes(demand.constraints)
            untried = list(filter(eligible.__contains__, self._order))
            search = self._searches[demand] = _Search(eligible, untried, len(self._gains))
        return search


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
