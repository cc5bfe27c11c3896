"""Which nodes the scheduler would consider for a pod, room aside.

Constraints are answered with sets of node names, so that hundreds of different selectors over
thousands of nodes cost milliseconds.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set

from trainop.scheduling.capacity.cluster import Constraints, Node, Taint
from trainop.scheduling.podspec import Requirement, Term, Toleration

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt}


class Eligibility:
    """Answers for one set of nodes."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._all = frozenset(node.name for node in nodes)
        self._by_name = {name: {name} for name in self._all}
        self._by_label: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._by_taint: dict[Taint, set[str]] = defaultdict(set)
        self._answers: dict[Constraints, Set[str]] = {}
        for node in nodes:
            for key, value in node.labels.items():
                self._by_label[key][value].add(node.name)
            for taint in node.taints:
                if taint.effect in ("NoSchedule", "NoExecute"):
                    self._by_taint[taint].add(node.name)

    def nodes(self, constraints: Constraints) -> Set[str]:
        """Return the nodes that match the selector and affinity, and whose taints are tolerated."""
        if (answer := self._answers.get(constraints)) is None:
            answer = self._answers[constraints] = self._find(constraints)
        return answer

    def _find(self, constraints: Constraints) -> Set[str]:
        nodes = set(self._all)
        for key, value in constraints.selector:
            nodes &= self._by_label[key].get(value, set())
        if constraints.affinity is not None:
            nodes &= _union(map(self._matching, constraints.affinity))
        for taint, tainted in self._by_taint.items():
            if not any(_tolerates(each, taint) for each in constraints.tolerations):
                nodes -= tainted
        return nodes

    def _matching(self, term: Term) -> Set[str]:
        """An empty term matches no node."""
        matches = [
            *(self._meeting(each, self._by_label[each.key]) for each in term.match_expressions),
            *(self._meeting(each, self._by_name) for each in term.match_fields),
        ]
        return set(matches[0]).intersection(*matches[1:]) if matches else set()

    def _meeting(self, requirement: Requirement, by_value: Mapping[str, Set[str]]) -> Set[str]:
        values = requirement.values
        match requirement.operator:
            case "In" | "NotIn":
                nodes = _union(by_value.get(value, ()) for value in values)
            case "Exists" | "DoesNotExist":
                nodes = _union(by_value.values())
            case comparison if len(values) == 1:
                return _union(
                    nodes
                    for value, nodes in by_value.items()
                    if _compares(comparison, value, values[0])
                )
            case _:
                return set()
        return nodes if requirement.operator in ("In", "Exists") else self._all - nodes


def _union(sets: Iterable[Iterable[str]]) -> set[str]:
    return set[str]().union(*sets)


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
