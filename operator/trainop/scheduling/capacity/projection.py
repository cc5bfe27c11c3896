"""The planner's working copy: the cluster as it would be after the decisions made so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from trainop.scheduling.capacity.accounting import ClusterLoad, NodeCapacity, add
from trainop.scheduling.capacity.eligibility import Eligibility
from trainop.scheduling.capacity.model import (
    ClusterState,
    ElasticJob,
    PendingPod,
    Placement,
    ResizeCause,
)


@dataclass(slots=True, eq=False)
class ProjectedJob:
    """An elastic job, with the pods that it would have."""

    current: ElasticJob
    """The job as it was when the round began."""
    placements: list[Placement]
    order: int
    """Breaks ties between equally fulfilled jobs: the one with the smaller pod comes first."""
    reasons: dict[ResizeCause, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.placements)

    @property
    def surplus(self) -> list[Placement]:
        """The pods above the job's minimum size."""
        return self.placements[self.current.min_size :]

    def fulfilment_key(self, size: int) -> tuple[float, int]:
        """Return a key that sorts jobs by their fulfilment, with this job at `size`."""
        return self.current.fulfilment(size), self.order


class ProjectedCluster:
    """Keeps three accounts up to date as the planner adds and removes pods.

    - `free`: what no pod or reservation holds, on each node.
    - `obtainable`: what would be free on each node if every elastic job shrank to its minimum.
    - `load`: the requests of the whole cluster, against the ceiling.
    """

    def __init__(self, current: ClusterState, max_load: float) -> None:
        self.current = current
        self.eligibility = Eligibility(current.nodes)
        jobs = sorted(current.jobs, key=lambda job: (job.demand.size_key, job.name))
        self.jobs = [ProjectedJob(job, list(job.placements), i) for i, job in enumerate(jobs)]
        self.reservations: dict[str, str] = {}
        self.load = ClusterLoad(current.nodes, max_load)
        free = {n.name: add(dict(n.allocatable), n.used.items(), -1) for n in current.nodes}
        obtainable = {node: dict(amounts) for node, amounts in free.items()}
        for job in self.jobs:
            for node, requests in job.surplus:
                if node in free:
                    add(obtainable[node], requests)
        self.free = NodeCapacity(free, self.eligibility)
        self.obtainable = NodeCapacity(obtainable, self.eligibility)

    def progress(self) -> tuple[int, int, int]:
        """Return the numbers of reservations, of elastic pods, and of those without a node.

        Before growth begins, each number moves in one direction only. So equal results mean that
        nothing has changed in between.
        """
        pods = [placement for job in self.jobs for placement in job.placements]
        return len(self.reservations), len(pods), sum(pod.node is None for pod in pods)

    def is_accounted(self, placement: Placement) -> bool:
        """Return whether the pod is on a schedulable node. The accounts leave out all others."""
        return placement.node in self.free.by_node

    def reserve(self, pod: PendingPod, node: str) -> None:
        """Reserve capacity on a node for a pending pod."""
        self.reservations[pod.name] = node
        self.obtainable.take(node, pod.demand.requests)
        self.occupy(Placement(node, pod.demand.requests))

    def occupy(self, placement: Placement) -> None:
        """Charge a pod's requests to its node and to the cluster's load."""
        if placement.node is not None and self.is_accounted(placement):
            self.free.take(placement.node, placement.requests)
            self.load.add(placement.requests)

    def shrink(self, job: ProjectedJob) -> Placement:
        """Remove the job's highest index, and return where that pod was."""
        placement = job.placements.pop()
        if placement.node is not None and self.is_accounted(placement):
            self.free.release(placement.node, placement.requests)
            self.load.add(placement.requests, -1)
        return placement

    def terminating(self) -> Iterator[Placement]:
        """Yield what is still held by terminating pods, and by those that this plan removes."""
        for node in self.current.nodes:
            if node.terminating:
                yield Placement(node.name, tuple(node.terminating.items()))
        for job in self.jobs:
            yield from filter(self.is_accounted, job.current.placements[job.size :])
