"""What the autoscaler decides from, and what it decides. Nothing here knows a kind of job."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from kubeloop import compact
from trainop.scheduling.podspec import PodSpec, Requirement, Term, Toleration

Amounts = tuple[tuple[str, int], ...]
"""Thousandths of each resource, all above 0."""


def is_extended(resource: str) -> bool:
    """Tell a resource such as `nvidia.com/gpu` from those that Kubernetes defines."""
    return "/" in resource and "kubernetes.io/" not in resource


def scarcest_first(requests: Mapping[str, int]) -> Amounts:
    """Order requests so that a test for room on a full node fails at its first step."""
    return tuple(sorted(requests.items(), key=lambda each: (not is_extended(each[0]), each[0])))


class Constraints(NamedTuple):
    """Which nodes a pod accepts, and which taints it puts up with."""

    selector: tuple[tuple[str, str], ...] = ()
    affinity: tuple[Term, ...] | None = None
    """One term must match. `None` means that there is no required node affinity."""
    tolerations: tuple[Toleration, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """What one pod needs of a node. Compared by identity, so that it is a cheap key."""

    requests: Amounts
    constraints: Constraints = field(default_factory=Constraints)

    @staticmethod
    def of(spec: PodSpec) -> "Demand":
        """Return a pod's demand: the same object for pods that ask for the same."""
        required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
        terms = required.node_selector_terms if required else None
        selector = tuple(sorted(spec.node_selector.items()))
        requests = scarcest_first({**spec.requests(), "pods": 1000})
        return shared_demand(requests, Constraints(selector, terms, spec.tolerations))

    @property
    def bulk(self) -> tuple[int, list[int]]:
        """Orders pods by how hard they are to place. Asking for a GPU outweighs any CPU."""
        return len(self.requests), [amount for _, amount in self.requests]

    def pinned(self, node: str) -> "Demand":
        """Return this demand, confined to one node."""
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
class Node:
    """A node that takes new pods. Amounts are in thousandths."""

    name: str
    allocatable: Mapping[str, int]
    used: Mapping[str, int] = field(default_factory=dict)
    """Requested by the pods that stay, elastic ones included."""
    leaving: Mapping[str, int] = field(default_factory=dict)
    """Requested by pods on their way out. It can be promised, but not yet grown into."""
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()


class Seat(NamedTuple):
    """Where one replica of an elastic role is."""

    node: str | None
    """`None` while it has no node."""
    requests: Amounts


@dataclass(frozen=True, slots=True)
class ElasticJob:
    """A role that may be resized. Shrinking removes its highest indexes."""

    name: str
    least: int
    most: int
    demand: Demand
    """What a further pod would need."""
    seats: Sequence[Seat]
    """One for each index below its present `replicas`."""
    may_grow: bool = True

    def fulfilment(self, size: int) -> float:
        """Return 0 at the job's least size and 1 at its greatest."""
        return (size - self.least) / max(self.most - self.least, 1)


class Claimant(NamedTuple):
    """A pod that has no node."""

    name: str
    demand: Demand


@dataclass(frozen=True, slots=True)
class Claim:
    """Pods that wait for nodes, and are of use only together."""

    name: str
    """Unique, and the same from one round to the next."""
    title: str
    """What events call it."""
    pods: Sequence[Claimant]
    needed: int
    """No room is made for any pod unless the first `needed` can all have it."""
    insists: bool = True
    """Whether jobs shrink for it. If not, it only keeps them from growing into its room."""


@dataclass(frozen=True, slots=True)
class Cluster:
    """Everything that one round of planning reads."""

    nodes: Sequence[Node]
    jobs: Sequence[ElasticJob]
    claims: Sequence[Claim] = ()
    """The most deserving first."""
    promises: Mapping[str, str] = field(default_factory=dict)
    """Those of the plan before. Keeping them stops room from being made twice for one pod."""


class Cause(Enum):
    """Why a job is resized."""

    IDLE = auto()
    WAITING = auto()
    CEILING = auto()
    UNPLACED = auto()
    BOUNDS = auto()


@dataclass(frozen=True, slots=True)
class Resize:
    """A change to one job's `replicas`."""

    job: str
    before: int
    seats: Sequence[Seat]
    """Where its pods are expected to be afterwards."""
    reasons: Mapping[Cause, str]
    """Each cause, in words."""
    contested: bool
    """Whether the scheduler could put the job's pods on a node that an insisting claim awaits."""

    @property
    def after(self) -> int:
        return len(self.seats)


@dataclass(frozen=True, slots=True)
class Plan:
    """What one round decides."""

    resizes: Sequence[Resize] = ()
    promises: Mapping[str, str] = field(default_factory=dict)
    """The node on which room is kept, by claimant."""
    unobstructed: frozenset[str] = frozenset()
    """Insisting claims whose room is free already, so that only the scheduler holds them up."""
