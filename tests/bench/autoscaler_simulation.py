"""Simulates a day of jobs on a GPU cluster, with the real planner and without it.

    python -m tests.bench.autoscaler_simulation

Only the autoscaler's decisions are real. The jobs, the scheduler and the cost of a resize are
the models below.
"""

import argparse
import random
import statistics
from collections import Counter
from dataclasses import dataclass, field, replace

from tests.support.capacity import GPU, demand, job, node, pending
from trainop.scheduling.capacity.model import ClusterState
from trainop.scheduling.capacity.pacing import Pacer

HOUR = 3600
TICK = 15
NODES, GPUS_PER_NODE = 16, 8
ARRIVALS = 24 * HOUR
OFFERED_LOAD = 0.7
TERMINATION = 30
"""A removed pod holds its GPUs this long."""
REGROUPING = 60
"""A job makes no progress for this long after each change in its number of workers."""
SCALING = 0.9
"""n times the workers make n ** SCALING times the progress."""

POLICIES = {
    "Elastic jobs fixed at their minimum": lambda each: each.least,
    "Elastic jobs fixed at their maximum": lambda each: each.most,
    "Autoscaler": None,
}


@dataclass
class SimulatedJob:
    name: str
    arrives: float
    gpus: int
    least: int
    most: int
    work: float
    """Seconds that it would take at its least size."""
    placements: list = field(default_factory=list)
    started: float | None = None
    ended: float | None = None
    regroups_until: float = 0
    resizes: int = 0


def workload(seed):
    """Half of the jobs are elastic, up to four times their least size."""
    rng, jobs, offered = random.Random(seed), [], 0
    while offered < OFFERED_LOAD * NODES * GPUS_PER_NODE * ARRIVALS:
        gpus, least = rng.choice([1, 1, 2, 4]), rng.choice([1, 2, 2, 4])
        most = least * rng.choice([1, 4])
        work = rng.uniform(1, 8) * HOUR
        jobs.append(
            SimulatedJob(f"job-{len(jobs)}", rng.uniform(0, ARRIVALS), gpus, least, most, work)
        )
        offered += gpus * least * work
    return sorted(jobs, key=lambda each: each.arrives)


class Simulation:
    def __init__(self, jobs, fixed_size):
        self.jobs, self.fixed_size = jobs, fixed_size
        self.pacer = None if fixed_size else Pacer(max_load=0.97, cooldown=60)
        self.free = {f"node-{index}": GPUS_PER_NODE for index in range(NODES)}
        self.demands = {gpus: demand(gpus, cpu=0) for gpus in {each.gpus for each in jobs}}
        self.terminating, self.active = [], []
        self.now = self.held = self.useful = 0
        self.planned_from = None

    def run(self):
        coming = self.jobs[::-1]
        while coming or self.active:
            while coming and coming[-1].arrives <= self.now:
                self.active.append(each := coming.pop())
                each.placements = [None] * (
                    self.fixed_size(each) if self.fixed_size else each.least
                )
            for entry in [entry for entry in self.terminating if entry[0] <= self.now]:
                self.terminating.remove(entry)
                self.free[entry[1]] += entry[3]
            for each in self.active:
                self.schedule(each)
            if self.pacer:
                self.autoscale()
            for each in self.active:
                self.train(each)
            self.active = [each for each in self.active if each.ended is None]
            self.now += TICK
        return self

    def schedule(self, each):
        """A gang scheduler that backfills, and packs each pod onto the fullest node."""
        room = (
            sum(free // each.gpus for free in self.free.values()) if None in each.placements else 0
        )
        if room < (len(each.placements) if each.started is None else 1):
            return
        for index in [
            index for index, placement in enumerate(each.placements) if placement is None
        ][:room]:
            _, name = min((free, name) for name, free in self.free.items() if free >= each.gpus)
            self.free[name] -= each.gpus
            each.placements[index] = name
        each.started = self.now if each.started is None else each.started
        each.regroups_until = self.now + REGROUPING

    def train(self, each):
        workers = sum(placement is not None for placement in each.placements)
        speed = (workers / each.least) ** SCALING if self.now >= each.regroups_until else 0
        each.work -= speed * TICK
        if self.now < ARRIVALS:
            self.held += workers * each.gpus * TICK
            self.useful += speed * each.least * each.gpus * TICK
        if each.work <= 0:
            each.ended = self.now
            for placement in filter(None, each.placements):
                self.free[placement] += each.gpus

    def autoscale(self):
        state = [tuple(each.placements) for each in self.active], len(self.terminating)
        if state == self.planned_from and self.now < (self.pacer.next_round or float("inf")):
            return
        self.planned_from = state
        by_name = {each.name: each for each in self.active}
        for resize in self.pacer.decide(self.view(), self.now):
            each = by_name[resize.job]
            for placement in filter(None, each.placements[resize.after :]):
                self.terminating.append((self.now + TERMINATION, placement, each.name, each.gpus))
                each.regroups_until = self.now + REGROUPING
            each.placements = (each.placements + [None] * resize.after)[: resize.after]
            each.resizes += 1
            self.pacer.start_cooldown(resize.job, self.now)

    def view(self):
        leaving, shrinking = Counter(), set()
        for _, name, owner, gpus in self.terminating:
            leaving[name] += gpus
            shrinking.add(owner)
        nodes = [
            replace(
                node(name, GPUS_PER_NODE, busy=GPUS_PER_NODE - free - leaving[name]),
                terminating={GPU: 1000 * leaving[name]} if leaving[name] else {},
            )
            for name, free in self.free.items()
        ]
        jobs, groups = [], []
        for each in self.active:
            needs = self.demands[each.gpus]
            if each.started is None:
                groups.append(pending(each.name, *[needs] * each.least))
            elif each.least < each.most:
                steady = None not in each.placements and each.name not in shrinking
                jobs.append(
                    job(each.name, each.placements, each.least, each.most, needs, may_grow=steady)
                )
        return ClusterState(nodes, jobs, groups)


def measure(fixed_size, seeds):
    runs = [Simulation(workload(seed), fixed_size).run() for seed in range(seeds)]
    jobs = [each for run in runs for each in run.jobs]
    elastic = [each for each in jobs if each.least < each.most]
    waits = [(each.started - each.arrives) / 60 for each in jobs]
    capacity = seeds * NODES * GPUS_PER_NODE * ARRIVALS
    return {
        "GPUs held": f"{sum(run.held for run in runs) / capacity:.0%}",
        "GPUs doing useful work": f"{sum(run.useful for run in runs) / capacity:.0%}",
        "Wait, mean": f"{statistics.mean(waits):.1f} min",
        "Wait, 95th percentile": f"{statistics.quantiles(waits, n=20)[-1]:.1f} min",
        "Elastic job, submitted to finished": (
            f"{statistics.mean(each.ended - each.arrives for each in elastic) / HOUR:.1f} h"
        ),
        "Resizes per elastic job": f"{statistics.mean(each.resizes for each in elastic):.1f}",
    }


def table(seeds):
    columns = [measure(fixed_size, seeds) for fixed_size in POLICIES.values()]
    rows = [["", *POLICIES], *([name, *(each[name] for each in columns)] for name in columns[0])]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10, help="how many days to simulate")
    print(table(parser.parse_args().seeds))
