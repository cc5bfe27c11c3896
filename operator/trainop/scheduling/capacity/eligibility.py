"""Finds the nodes that a pod's selector, affinity and tolerations allow, ignoring free capacity.

A set of nodes is an integer with one bit for each, so that hundreds of different selectors over
thousands of nodes cost milliseconds.
"""

import functools
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from trainop.scheduling.capacity.model import Constraints, NodeInfo, Taint
from trainop.scheduling.podspec import Requirement, Term, Toleration

NodeSet = int

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt}


class Eligibility:
    """Indexes nodes by label and taint, and caches the result for each set of constraints."""

    def __init__(self, nodes: Sequence[NodeInfo]) -> None:
        self._names = sorted(node.name for node in nodes)
        self.bit = {name: 1 << position for position, name in enumerate(self._names)}
        """For each node's name, the set that holds only that node."""
        self._all = (1 << len(nodes)) - 1
        self._by_label: dict[str, dict[str, NodeSet]] = defaultdict(lambda: defaultdict(int))
        self._by_taint: dict[Taint, NodeSet] = defaultdict(int)
        self._cache: dict[Constraints, NodeSet] = {}
        for node in nodes:
            for key, value in node.labels.items():
                self._by_label[key][value] |= self.bit[node.name]
            for taint in node.taints:
                if taint.effect in ("NoSchedule", "NoExecute"):
                    self._by_taint[taint] |= self.bit[node.name]

    def nodes(self, constraints: Constraints) -> NodeSet:
        """Return the nodes that match the selector and affinity, and whose taints are tolerated."""
        if (nodes := self._cache.get(constraints)) is None:
            nodes = self._cache[constraints] = self._find(constraints)
        return nodes

    def allows(self, constraints: Constraints, node: str) -> bool:
        """Return whether the constraints allow that node. An unknown node is never allowed."""
        return bool(self.nodes(constraints) & self.bit.get(node, 0))

    def first(self, nodes: NodeSet) -> str:
        """Return the first name in a set that is not empty."""
        return self._names[(nodes & -nodes).bit_length() - 1]

    def _find(self, constraints: Constraints) -> NodeSet:
        nodes = self._all
        for key, value in constraints.selector:
            nodes &= self._by_label[key].get(value, 0)
        if constraints.affinity is not None:
            nodes &= union(map(self._matching_term, constraints.affinity))
        for taint, tainted in self._by_taint.items():
            if not any(_tolerates(each, taint) for each in constraints.tolerations):
                nodes &= ~tainted
        return nodes

    def _matching_term(self, term: Term) -> NodeSet:
        """Return the nodes that match all of a term. An empty term matches no node."""
        matches = [
            *(
                self._matching_requirement(each, self._by_label[each.key])
                for each in term.match_expressions
            ),
            *(self._matching_requirement(each, self.bit) for each in term.match_fields),
        ]
        return functools.reduce(operator.and_, matches) if matches else 0

    def _matching_requirement(
        self, requirement: Requirement, by_value: Mapping[str, NodeSet]
    ) -> NodeSet:
        values = requirement.values
        match requirement.operator:
            case "In" | "NotIn":
                nodes = union(by_value.get(value, 0) for value in values)
            case "Exists" | "DoesNotExist":
                nodes = union(by_value.values())
            case comparison if len(values) == 1:
                return union(
                    nodes
                    for value, nodes in by_value.items()
                    if _compares(comparison, value, values[0])
                )
            case _:
                return 0
        return nodes if requirement.operator in ("In", "Exists") else self._all & ~nodes


def union(sets: Iterable[NodeSet]) -> NodeSet:
    return functools.reduce(operator.or_, sets, 0)


def _compares(comparison: str, value: str, bound: str) -> bool:
    if comparison in _COMPARISONS and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
        return bool(_COMPARISONS[comparison](int(value), int(bound)))
    return False


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("", "Equal"):
        return toleration.value == taint.value
    return toleration.operator == "Exists" or _compares(
        toleration.operator, taint.value, toleration.value
    )
