"""The cluster as it would be after the decisions made so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from trainop.scheduling.capacity.cluster import Cause, Claimant, Cluster, ElasticJob, Seat
from trainop.scheduling.capacity.eligibility import Eligibility
from trainop.scheduling.capacity.room import Load, Room, add


@dataclass(slots=True, eq=False)
class Sizing:
    """One job in the draft."""

    job: ElasticJob
    seats: list[Seat]
    order: int
    """Its place among equally fulfilled jobs: the one with the smaller pod comes first."""
    reasons: dict[Cause, str] = field(default_factory=dict)

    @property
    def surplus(self) -> list[Seat]:
        """The seats that the job can do without."""
        return self.seats[self.job.least :]

    def rank(self, size: int) -> tuple[float, int]:
        """Order jobs by their fulfilment at that size."""
        return self.job.fulfilment(size), self.order


class Draft:
    """Keeps three accounts in step as pods are added and removed.

    `free` is what no pod would hold. `within_reach` adds the pods that elastic jobs can do
    without, so it says what shrinking could achieve. `load` sums over the cluster.
    """

    def __init__(self, cluster: Cluster, max_load: float) -> None:
        self.cluster = cluster
        self.eligibility = Eligibility(cluster.nodes)
        jobs = sorted(cluster.jobs, key=lambda job: (job.demand.bulk, job.name))
        self.sizings = [Sizing(job, list(job.seats), order) for order, job in enumerate(jobs)]
        self.promises: dict[str, str] = {}
        self.load = Load(cluster.nodes, max_load)
        free = {n.name: add(dict(n.allocatable), n.used.items(), -1) for n in cluster.nodes}
        within_reach = {node: dict(room) for node, room in free.items()}
        for sizing in self.sizings:
            for node, requests in sizing.surplus:
                if node in free:
                    add(within_reach[node], requests)
        self.free = Room(free, self.eligibility)
        self.within_reach = Room(within_reach, self.eligibility)

    def progress(self) -> tuple[int, int, int]:
        """Count promises, seats and seats with no node. Until growth, each moves one way only."""
        seats = [seat for sizing in self.sizings for seat in sizing.seats]
        return len(self.promises), len(seats), sum(seat.node is None for seat in seats)

    def counts(self, seat: Seat) -> bool:
        """False for a pod with no node, or on one that takes no new pods and is left out."""
        return seat.node in self.free.by_node

    def promise(self, pod: Claimant, node: str) -> None:
        """Keep room on a node for a waiting pod."""
        self.promises[pod.name] = node
        self.within_reach.take(node, pod.demand.requests)
        self.occupy(Seat(node, pod.demand.requests))

    def occupy(self, seat: Seat) -> None:
        if seat.node is not None and self.counts(seat):
            self.free.take(seat.node, seat.requests)
            self.load.add(seat.requests)

    def shrink(self, sizing: Sizing) -> Seat:
        """Remove a job's highest index, and return its seat."""
        seat = sizing.seats.pop()
        if seat.node is not None and self.counts(seat):
            self.free.give(seat.node, seat.requests)
            self.load.add(seat.requests, -1)
        return seat

    def leaving(self) -> Iterator[Seat]:
        """Yield what pods still hold although they are on their way out, or soon will be."""
        for node in self.cluster.nodes:
            if node.leaving:
                yield Seat(node.name, tuple(node.leaving.items()))
        for sizing in self.sizings:
            yield from filter(self.counts, sizing.job.seats[len(sizing.seats) :])
