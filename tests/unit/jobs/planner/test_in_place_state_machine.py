"""Drives a job that restarts in place through failures, late orders and lost writes in any order.

`InPlaceWorld` itself checks that no two attempts ever have processes at the same time.
"""

from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support.in_place_world import InPlaceWorld, in_place_job

PICK = st.integers(0, 3)
LOST = st.lists(st.sets(st.integers(0, 3), max_size=2), min_size=1, max_size=4)


class InPlace(RuleBasedStateMachine):
    """The oracle is a ledger of the attempts that were harmed, and of the pods that were."""

    @initialize(limit=st.sampled_from([None, None, 2]), after=st.sampled_from([0, 0, 2]))
    def submit(self, limit, after):
        policy = {"recreateAfterRestarts": after}
        self.world = InPlaceWorld(in_place_job(policy=policy, backoffLimit=limit)).run()
        self.crashed, self.disrupted = set(), set()
        self.healthy = self.world.uids()
        self.may_recreate = bool(after)
        self.edited = False

    def pick(self, number, phase="Running"):
        names = sorted(n for n, pod in self.world.pods.items() if pod["status"]["phase"] == phase)
        return names[number % len(names)] if names else None

    @property
    def attempt(self):
        return self.world.status["attempt"]["number"]

    @property
    def has_failed(self):
        return "Failed" in self.world.states

    # The pods, the kubelet and other people

    @rule(number=PICK, code=st.sampled_from([1, 137]))
    def crash(self, number, code):
        name = self.pick(number)
        if name and (supervisor := self.world.supervisor(name)).state == "running":
            self.crashed.add(supervisor.attempt)
            if not supervisor.order.get("hold"):
                self.healthy.pop(name, None)
            supervisor.exit(code)

    @rule(number=PICK, at_once=st.booleans())
    def delete(self, number, at_once):
        if name := self.pick(number):
            self.disrupted.add(self.attempt)
            self.healthy.pop(name, None)
            self.world.delete(name, force=at_once)

    @rule(number=PICK)
    def deliver(self, number):
        if name := self.pick(number):
            self.world.deliver(name)

    @rule(number=PICK)
    def start(self, number):
        name = self.pick(number, "Pending")
        if name and "deletionTimestamp" not in self.world.pods[name]["metadata"]:
            self.world.start(name)

    @rule(number=PICK)
    def linger(self, number):
        if name := self.pick(number):
            self.world.supervisor(name).lingers = True

    @rule(number=PICK)
    def fall_silent(self, number):
        if name := self.pick(number):
            self.world.silent.add(name)

    @rule()
    def finish_terminations(self):
        self.world.reap()

    @rule(seconds=st.sampled_from([1, 1, 3, 100]))
    def wait(self, seconds):
        self.world.now += timedelta(seconds=seconds)
        self.may_recreate |= seconds > 3  # long enough for a pod to be given up

    @precondition(lambda self: self.crashed)
    @rule(workers=st.integers(1, 3))
    def scale(self, workers):
        self.world.scale(workers)
        self.edited = self.may_recreate = True

    # The operator

    @rule(passes=LOST, restarts=st.booleans())
    def stumble(self, passes, restarts):
        """Make passes that each lose some of their writes. A lost save ends its pass."""
        for lost in passes:
            if restarts:
                self.world.restart_operator()
            for position, (what, write) in enumerate(self.world.writes(self.world.plan())):
                if position not in lost:
                    write()
                elif what == ("save",):
                    break

    @rule(number=PICK, passes=LOST, late=PICK)
    def crash_and_stumble(self, number, passes, late):
        """The sequence that matters most, which chance alone would seldom put together."""
        self.crash(number, 137)
        for _ in range(3):
            self.stumble(passes, restarts=True)
            for other in set(range(4)) - {late}:
                self.deliver(other)

    @rule()
    def recover(self):
        """Once the faults are over, the job runs one attempt everywhere, or has ended all."""
        world = self.world
        world.silent.clear()
        for name in world.pods:
            if supervisor := world.supervisor(name):
                supervisor.lingers = False
        world.run().run(2).run(300)
        if self.has_failed:
            assert world.running() == {}
            return
        assert list(world.running().values()) == [self.attempt] * world.job.size
        assert (world.states[-1], world.status.get("inPlaceFallback")) == ("Running", None)
        if not self.edited:
            assert len(self.crashed) <= world.counts[0]
        if not self.may_recreate:
            assert self.healthy.items() <= world.uids().items()
        self.healthy = world.uids()

    def teardown(self):
        if hasattr(self, "world"):
            self.recover()

    @invariant()
    def an_attempt_costs_one_restart_at_most(self):
        restarts, counted = self.world.counts
        assert restarts <= len(self.crashed | self.disrupted)
        assert counted <= len(self.crashed)
        assert self.world.status.get("inPlaceRestarts", 0) <= restarts

    @invariant()
    def no_pod_runs_an_attempt_twice(self):
        for supervisor in filter(None, map(self.world.supervisor, self.world.pods)):
            assert supervisor.started == sorted(set(supervisor.started))


TestInPlace = InPlace.TestCase
TestInPlace.settings = settings(max_examples=60, stateful_step_count=25)
