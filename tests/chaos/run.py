"""Keeps scripted jobs going on two replicas of the operator, while faults are injected.

The seed fixes each job's script and the order of the faults. Timing differs from run to run.
"""

import argparse
import asyncio
import collections
import contextlib
import inspect
import sys
import tempfile
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from random import Random

from kubeloop.envtest import ControlPlane, Expire, FaultProxy, eventually
from tests.chaos import checks
from tests.chaos.faults import Faults
from tests.chaos.in_place import InPlaceScript
from tests.chaos.instrumented import DEFECTS
from tests.chaos.operators import Operators
from tests.chaos.scripts import Script
from tests.chaos.world import World
from tests.support import jobs
from trainop.crds import definition
from trainop_api import PyTorchJob

LEVELS = ("tasks", "sockets", "blocks", "megabytes")
KEPT_TO_THE_END = 10
FEWEST_GOING = 20


@dataclass(frozen=True)
class Settings:
    seed: int = 1
    jobs: int = 200
    """More are run, a few at a time, for as long as some fault has hit nothing."""
    at_once: int = 200
    seconds: float = 0
    """If given, submissions are spread over this long, and those not made by then never are."""
    faults: Collection[str] = Faults.ALL
    build: str = "sound"
    patience: float = 120
    """The longest wait for a job's next step."""
    settling: float = 60
    """The longest wait for a check to hold, once the faults are over."""


@dataclass
class Report:
    violations: list[str] = field(default_factory=list)
    outcomes: collections.Counter = field(default_factory=collections.Counter)
    restarts: int = 0
    in_place_restarts: int = 0
    hits: collections.Counter = field(default_factory=collections.Counter)
    levels: dict[str, tuple[int, int]] = field(default_factory=dict)
    jobs_of_last_leader: int = 0

    def __str__(self):
        return "\n".join(
            [
                f"{self.outcomes.total()} jobs {dict(self.outcomes)}, {self.restarts} restarts",
                f"{self.in_place_restarts} of those were in place",
                f"Hit by faults: {dict(self.hits)}",
                f"The leader before, and after {self.jobs_of_last_leader} jobs: {self.levels}",
                f"{len(self.violations)} violations",
                *self.violations[:10],
            ]
        )


async def run(control_plane, namespace, settings):
    """Return the `Report` of a run in a namespace that exists."""
    await control_plane.install_crds(definition(PyTorchJob))
    world = World(control_plane, namespace, settings.patience)
    await world.node()
    async with (
        FaultProxy(control_plane) as proxy,
        world.witness.running(),
        asyncio.TaskGroup() as tasks,
    ):
        operators = Operators(world, proxy, settings.build)
        background = [*await operators.start(tasks), tasks.create_task(world.run_kubelets())]
        report = await _Run(settings, world, proxy, operators).play()
        for task in background:
            task.cancel()
    if report.violations:
        with tempfile.NamedTemporaryFile("w", prefix="chaos-", suffix=".log", delete=False) as log:
            log.write(operators.log)
        print(f"The operators' log is in {log.name}")
    return report


class _Run:
    def __init__(self, settings, world, proxy, operators):
        self.settings, self.world, self.proxy, self.operators = settings, world, proxy, operators
        self.report, self.creations = Report(), checks.Creations(proxy)
        self.random = Random(settings.seed)
        self.faults = Faults(proxy, operators, world.control_plane, Random(settings.seed))
        self.submitted, self.ended, self.kept = 0, [], collections.deque()
        self.ended_before_leader = {}
        self.start, self.over = 0.0, False

    async def play(self):
        planted = await checks.plant_foreign_objects(self.world, [f"j{n}" for n in range(10)])
        before = await self._level()
        self.start = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            for deck in Faults.DECKS:
                tasks.create_task(self._inject([f for f in deck if f in self.settings.faults]))
            await self._keep_jobs_going()

        await self._check(checks.caches_equal_fresh_lists, self.world, self.operators)
        await self._delete_the_rest_unseen()
        await self._check(checks.only_foreign_objects_remain, self.world, planted)
        await self._check(checks.caches_equal_fresh_lists, self.world, self.operators)
        await self._check(self.creations.are_what_scripts_demand, self.world, self.ended)
        if not self.report.violations and (
            after := await self._check(checks.back_at_level, self.operators, before)
        ):
            self.report.levels = {name: (before[name], after[name]) for name in LEVELS}
            since = self.ended_before_leader.get(await self.operators.leader(), len(self.ended))
            self.report.jobs_of_last_leader = len(self.ended) - since
        await self._check(checks.nothing_crashed, self.operators)
        return self.report

    async def _level(self):
        """Return what a leader holds at rest, after one job: much is built on first use."""
        world, operators = self.world, self.operators
        first = jobs.pytorch_job("first", failurePolicy={})  # It starts the watch of nodes.
        await world.launch(first, await world.node())
        await world.report("first-master-0", jobs.exited(0))
        await world.wait_state("Succeeded", "first")
        await world.collect("first")
        await eventually(lambda: checks.caches_equal_fresh_lists(world, operators), world.patience)

        async def samples():
            return [await operators.inspect(await operators.leader()) for _ in range(3)]

        taken = await eventually(samples, world.patience)
        return taken[-1] | {name: max(each[name] for each in taken) for name in LEVELS}

    async def _keep_jobs_going(self):
        settings, going = self.settings, set()
        async with asyncio.TaskGroup() as tasks:
            while not self.report.violations:
                extra = self.submitted - settings.jobs
                if self._progress() >= 1 and all(self.report.hits[f] for f in settings.faults):
                    break
                assert extra < 1000, f"some fault never hit anything: {self.report.hits}"
                share = (self.submitted - settings.at_once) / settings.jobs
                if len(going) >= (settings.at_once if extra < 0 else FEWEST_GOING):
                    await asyncio.wait(going, return_when=asyncio.FIRST_COMPLETED)
                    continue
                await asyncio.sleep(self.start + settings.seconds * share - time.monotonic())
                going.add(task := tasks.create_task(self._play(f"j{self.submitted}")))
                task.add_done_callback(going.discard)
                self.submitted += 1
            while len(going) > settings.at_once / 4:
                await asyncio.wait(going, return_when=asyncio.FIRST_COMPLETED)
            self.over = True  # The last jobs end in peace.

    def _progress(self):
        by_time = self.settings.seconds and (time.monotonic() - self.start) / self.settings.seconds
        return max(self.submitted / self.settings.jobs, by_time)

    async def _play(self, name):
        random = Random(f"{self.settings.seed} {name}")
        in_place = int(name[1:]) % 5 == 4
        script = (InPlaceScript if in_place else Script)(self.world, name, random)
        try:
            await script.play()
        except AssertionError as error:
            self.report.violations.append(f"{error}: {script}")
            self.kept.appendleft(name)
            return
        self.ended.append(script)
        self.report.outcomes[script.state] += 1
        self.report.restarts += script.restarts
        self.report.in_place_restarts += script.status.in_place_restarts or 0
        if len(self.ended) % 250 == 0:
            print(f"{len(self.ended)} jobs have ended", flush=True)
        self.kept.append(name)
        if len(self.kept) > KEPT_TO_THE_END:
            await self.world.collect(self.kept.popleft())

    async def _inject(self, deck):
        """Deal each fault in turn, in a random order, again and again.

        Processes are left alone in the second half of the run, so that the last leader lives
        long enough to show a leak.
        """
        random = Random(self.random.random())
        while deck and not self.over:
            for name in random.sample(deck, len(deck)):
                is_late = self._progress() > 0.5 and self.report.hits[name]
                if not self.over and not (is_late and name in Faults.OF_PROCESSES):
                    hits = await getattr(self.faults, name)()
                    self.report.hits[name] += hits
                    if name in Faults.OF_PROCESSES:
                        self.world.last_outage = time.monotonic()
                leader = await self.operators.leader()
                self.ended_before_leader.setdefault(leader, len(self.ended))
                await self._check(self.creations.none_was_refused_as_a_repeat)
                if self.report.violations:
                    return
                rest = 2 + self.settings.seconds / 40 if name in Faults.OF_PROCESSES else 0
                await self._rest(random.uniform(0.2, 1) + rest)

    async def _rest(self, seconds):
        with contextlib.suppress(AssertionError):
            await eventually(lambda: self.over, seconds)

    async def _delete_the_rest_unseen(self):
        """The operator can learn of these deletions only by comparing its cache with a list."""
        with self.proxy.holding_watches():
            for name in self.kept:
                await self.world.collect(name)
            self.proxy.interrupt_watches(Expire())

    async def _check(self, check, *arguments):
        try:
            if inspect.iscoroutinefunction(check):
                return await eventually(lambda: check(*arguments), self.settings.settling)
            return check(*arguments)
        except AssertionError as error:
            self.report.violations.append(str(error))


async def main(settings):
    async with ControlPlane() as control_plane:
        report = await run(control_plane, "default", settings)
    print(report)
    return bool(report.violations)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=Settings.seed)
    parser.add_argument("--jobs", type=int, default=Settings.jobs)
    parser.add_argument("--seconds", type=float, default=0, help="spread the jobs over this long")
    parser.add_argument("--build", choices=["sound", *DEFECTS], default="sound")
    sys.exit(asyncio.run(main(Settings(**vars(parser.parse_args())))))
