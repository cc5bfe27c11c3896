"""The planner's input (`ClusterState`) and its output (`ResizePlan`), as plain data.

Amounts of a resource are whole thousandths throughout, so that sums are exact. A *reservation* is
capacity that the autoscaler keeps free on a node for a pending pod. It exists only in the
autoscaler's memory: the scheduler does not know of it, and may pick another node.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from kubeloop import compact
from trainop.scheduling.podspec import Requirement, SchedulingSpec, Term, Toleration

Amounts = tuple[tuple[str, int], ...]
"""Pairs of a resource's name and its amount, which is above 0."""


def is_extended(resource: str) -> bool:
    """Return whether this is an extended resource, such as `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource


def scarcest_first(requests: Mapping[str, int]) -> Amounts:
    """Sort requests with extended resources first.

    A full node usually lacks those, so the check whether a pod fits can stop at the first entry.
    """
    return tuple(sorted(requests.items(), key=lambda each: (not is_extended(each[0]), each[0])))


class Constraints(NamedTuple):
    """A pod's node selector, required node affinity and tolerations."""

    selector: tuple[tuple[str, str], ...] = ()
    affinity: tuple[Term, ...] | None = None
    """One term must match. `None` means that there is no required node affinity."""
    tolerations: tuple[Toleration, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """What one pod needs from a node. It is compared by identity, which makes it a cheap key."""

    requests: Amounts
    constraints: Constraints = field(default_factory=Constraints)

    @staticmethod
    def of(spec: SchedulingSpec) -> "Demand":
        """Return a pod's demand. Pods with equal requests and constraints share one object."""
        required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
        terms = required.node_selector_terms if required else None
        selector = tuple(sorted(spec.node_selector.items()))
        requests = scarcest_first({**spec.requests(), "pods": 1000})
        return shared_demand(requests, Constraints(selector, terms, spec.tolerations))

    @property
    def size_key(self) -> tuple[int, list[int]]:
        """Sorts pods from easy to hard to schedule. A GPU outweighs any amount of CPU."""
        return len(self.requests), [amount for _, amount in self.requests]

    def pinned(self, node: str) -> "Demand":
        """Return this demand, restricted to one node."""
        named = Requirement(key="metadata.name", operator="In", values=(node,))
        constraints = self.constraints._replace(affinity=(Term(match_fields=(named,)),))
        return shared_demand(self.requests, constraints)


shared_demand = functools.lru_cache(maxsize=8192)(Demand)


@compact
class Taint:
    key: str = ""
    value: str = ""
    effect: str = ""


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """A schedulable node, and what the pods on it request."""

    name: str
    allocatable: Mapping[str, int]
    used: Mapping[str, int] = field(default_factory=dict)
    """Requested by the pods that stay, including those of elastic jobs."""
    terminating: Mapping[str, int] = field(default_factory=dict)
    """Requested by pods that are terminating, or about to be deleted. It can be reserved for a
    pending pod, but no job may grow into it yet."""
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()


class Placement(NamedTuple):
    """The node of one pod, and what the pod requests there."""

    node: str | None
    """`None` until the pod is scheduled."""
    requests: Amounts


@dataclass(frozen=True, slots=True)
class ElasticJob:
    """The resizable role of one job. Shrinking removes its highest indexes."""

    name: str
    min_size: int
    max_size: int
    demand: Demand
    """What one more pod would need."""
    placements: Sequence[Placement]
    """One for each index below its current `replicas`."""
    may_grow: bool = True

    def fulfilment(self, size: int) -> float:
        """Return where `size` lies between the minimum (0) and the maximum (1)."""
        return (size - self.min_size) / max(self.max_size - self.min_size, 1)


class PendingPod(NamedTuple):
    """A pod that is not scheduled yet. It may not have been created yet either."""

    name: str
    demand: Demand


@dataclass(frozen=True, slots=True)
class PendingGroup:
    """Pending pods that are useful only together: those of a job or a PodGroup, or a lone pod."""

    name: str
    """Unique, and the same from one round to the next."""
    display_name: str
    """What events call it."""
    pods: Sequence[PendingPod]
    min_pods: int
    """No job shrinks for any of the pods unless the first `min_pods` of them would all fit."""
    may_preempt: bool = True
    """Whether jobs shrink for it. If not, it can still reserve capacity that is free."""


@dataclass(frozen=True, slots=True)
class ClusterState:
    """Everything that one round of planning reads."""

    nodes: Sequence[NodeInfo]
    jobs: Sequence[ElasticJob]
    pending: Sequence[PendingGroup] = ()
    """Highest priority first, then oldest first."""
    reservations: Mapping[str, str] = field(default_factory=dict)
    """Those of the previous plan. Keeping them stops jobs from shrinking twice for one pod."""


class ResizeCause(Enum):
    """Why a job is resized."""

    IDLE_CAPACITY = auto()
    """It grows, because nodes have room."""
    PREEMPTED = auto()
    """It shrinks to make room for a pending pod."""
    ABOVE_CEILING = auto()
    """It shrinks, because the cluster's load is above `--max-load-desired`."""
    UNSCHEDULABLE = auto()
    """It shrinks, because some of its own pods fit no node."""
    ABOVE_MAXIMUM = auto()
    """It shrinks to its maximum size."""


@dataclass(frozen=True, slots=True)
class Resize:
    """A change to one job's `replicas`."""

    job: str
    before: int
    placements: Sequence[Placement]
    """Where its pods are expected to be afterwards."""
    reasons: Mapping[ResizeCause, str]
    """Each cause, with the text that the event gives for it."""
    competes: bool
    """Whether the job's pods could be scheduled on a node reserved for a group that may preempt."""

    @property
    def after(self) -> int:
        return len(self.placements)


@dataclass(frozen=True, slots=True)
class ResizePlan:
    """What one round decides."""

    resizes: Sequence[Resize] = ()
    reservations: Mapping[str, str] = field(default_factory=dict)
    """The reserved node of each pending pod, by the pod's name."""
    schedulable: frozenset[str] = frozenset()
    """The groups that may preempt and whose reserved capacity is already free, so that they wait
    only for the scheduler."""
