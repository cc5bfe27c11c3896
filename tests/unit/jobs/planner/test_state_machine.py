"""Drives the planner through failures, deletions, edits and lost writes in any order."""

import copy
import itertools
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support import jobs
from tests.support.world import UID, World
from trainop.jobs.model.index_ranges import parse_indexes

LABEL = "training.kubeflow.org/"
PICK = st.integers(0, 4)
STUMBLES = st.lists(st.sampled_from([{1}, {0}, set(), {2}, {1, 2}]), min_size=1, max_size=6)
FAILURE_POLICIES = [
    None,
    {"restartScope": "Gang"},
    {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}]},
]
JOB = {
    "restart": st.sampled_from(["OnFailure", "OnFailure", "ExitCode", "Never"]),
    "failure_policy": st.sampled_from(FAILURE_POLICIES),
    "limit": st.sampled_from([None, None, None, 2]),
    "clean": st.sampled_from([None, "Running", "All"]),
    "elastic": st.booleans(),
    "launched": st.booleans(),
}


class Planner(RuleBasedStateMachine):
    """The oracle is a ledger of its own, kept by pod UID.

    `owed` holds the restarts that must have been counted by the time the job next settles, and
    `possible` those that may be, because an edit or a deletion could erase them unseen.
    """

    @initialize(**JOB)
    def submit(self, restart, failure_policy, limit, clean, elastic, launched):
        policy = {"failurePolicy": failure_policy, "backoffLimit": limit, "cleanPodPolicy": clean}
        spec = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}} if elastic else {}
        manifest = jobs.pytorch_job(master=not elastic, restart=restart, spec=spec, **policy)
        self.world = World(manifest)
        self.gang = failure_policy == FAILURE_POLICIES[1]
        self.as_incidents = failure_policy is not None
        self.foreign, self.ending, self.counts = {}, None, (0, 0)
        self.owed, self.possible, self.attempts_hit = Counter(), 0, set()
        self.edited = self.disrupted = False
        if launched:
            self.world.launch(bound=True)

    @precondition(lambda self: self.ending)
    @rule(**JOB)
    def submit_another(self, **job):
        self.submit(**job)

    def pick(self, number, *phases):
        pods = [
            pod
            for name, pod in sorted(self.world.pods.items())
            if name not in self.foreign and pod["status"]["phase"] in phases
        ]
        return pods[number % len(pods)] if pods else None

    def recorded(self, pod, index_set):
        labels = pod["metadata"]["labels"]
        roles = self.world.status.get("attempt", {}).get("roles", {})
        record = roles.get(labels[LABEL + "replica-type"].title(), {})
        return int(labels[LABEL + "replica-index"]) in parse_indexes(record.get(index_set))

    def charge(self, pod):
        """Note a restart that is due, unless the operator has already given the pod up."""
        given_up = self.recorded(pod, "replacing") or self.world.status.get("attempt", {}).get(
            "draining"
        )
        if given_up or "deletionTimestamp" in pod["metadata"]:
            return
        self.possible += 1
        self.attempts_hit.add(pod["metadata"]["labels"].get("trainop/attempt"))
        if not self.edited:
            self.owed[pod["metadata"]["uid"]] += 1

    # The kubelet and other people

    @rule(number=PICK)
    def start(self, number):
        if pod := self.pick(number, "Pending"):
            pod["spec"]["nodeName"] = "node"
            pod["status"] = jobs.running()

    @rule(number=PICK, code=st.sampled_from([137, 137, 137, 1, 42, 0]))
    def exit(self, number, code):
        if pod := self.pick(number, "Running", "Pending"):
            restarts = sum(c["restartCount"] for c in pod["status"].get("containerStatuses", ()))
            pod["status"] = jobs.exited(code, at=self.world.now, restarts=restarts)
            if code:
                self.charge(pod)

    @rule(number=PICK)
    def restart_in_place(self, number):
        pod = self.pick(number, "Running")
        if pod and pod["spec"]["restartPolicy"] == "OnFailure":
            restarts = pod["status"]["containerStatuses"][0]["restartCount"]
            pod["status"] = jobs.restarted(restarts + 1, at=self.world.now)
            self.charge(pod)

    @rule(number=PICK, at_once=st.booleans())
    def delete(self, number, at_once):
        if pod := self.pick(number, "Pending", "Running", "Failed", "Succeeded"):
            self.owed.pop(pod["metadata"]["uid"], None)
            self.disrupted = True
            if self.recorded(pod, "started") and pod["status"]["phase"] != "Failed":
                self.charge(pod)
            elif pod["status"]["phase"] == "Running" and not at_once:
                # Its status shows that it ran, but only if a plan is made before it is gone.
                self.charge(pod)
                self.owed.pop(pod["metadata"]["uid"], None)
            self.world.delete(pod["metadata"]["name"], force=at_once)

    @rule()
    def finish_terminations(self):
        self.world.reap()

    @rule(index=st.integers(0, 3), owned=st.booleans())
    def take_a_name(self, index, owned):
        """Add a pod that is another job's with our labels, or nobody's without them."""
        name = f"j-worker-{index}"
        if name not in self.world.pods:
            metadata = {"name": name, "uid": f"foreign-{index}"}
            if owned:
                job = self.world.job
                labels = job.labels(job.roles["Worker"]) | {LABEL + "replica-index": str(index)}
                owner = job.stored.owner_reference() | {"uid": "another"}
                metadata |= {"labels": labels, "ownerReferences": [owner]}
            self.world.pods[name] = {"metadata": metadata, "spec": {}, "status": jobs.running()}
            self.foreign[name] = copy.deepcopy(self.world.pods[name])

    @rule(workers=st.integers(1, 4))
    def scale(self, workers):
        self.world.scale(workers)
        self.owed.clear()
        self.edited = True

    @rule(suspend=st.sampled_from([False, False, True]))
    def suspend(self, suspend):
        if suspend != self.world.policy.get("suspend", False):
            self.world.edit(suspend=suspend)
            self.owed.clear()
            self.edited = True

    @rule(seconds=st.sampled_from([1, 3, 400]))
    def wait(self, seconds):
        self.world.now += timedelta(seconds=seconds)

    # The operator

    def apply(self, what, write):
        world = self.world
        write()
        if what[:2] == ("create", "Pod"):
            assert what[3] < world.manifest["spec"]["pytorchReplicaSpecs"][what[2]]["replicas"]
            ours = [pod for name, pod in world.pods.items() if name not in self.foreign]
            assert len({pod["metadata"]["labels"].get("trainop/attempt") for pod in ours}) == 1

    @rule(passes=STUMBLES)
    def stumble(self, passes):
        """Make passes that each lose some of their writes. A lost save ends its pass."""
        for lost in passes:
            for position, (what, write) in enumerate(self.world.writes(self.world.plan())):
                if position not in lost:
                    self.apply(what, write)
                elif what == ("save",):
                    break
            self.world.now += timedelta(seconds=1)

    @rule(number=PICK, passes=STUMBLES)
    def crash_and_recover(self, number, passes):
        """The sequence that matters most, which chance alone would seldom put together."""
        self.exit(number, 137)
        self.stumble(passes)
        self.settle()
        self.finish_terminations()
        self.world.now += timedelta(seconds=300)
        self.settle()
        for _ in self.world.pods:
            self.start(0)

    @rule()
    def settle(self):
        world, done = self.world, []
        for seconds in (0, 2):  # an open incident gets its verdict
            world.now += timedelta(seconds=seconds)
            for _ in range(6):
                writes = world.writes(plan := world.plan())
                for what, write in writes:
                    self.apply(what, write)
                world.check_replan(plan)
                done += [what for what, _ in writes if what[0] not in ("save", "create")]
            again = world.plan()
            assert world.writes(again) == []  # An event would bring a save with it.
        assert len(done) == len(set(done)), "no write is made twice"

        if not self.ending_now():
            new, counted = (now - then for now, then in zip(world.counts, self.counts, strict=True))
            owed = min(self.owed.total(), 1) if self.as_incidents else self.owed.total()
            assert owed <= new <= (len(self.attempts_hit) if self.gang else self.possible)
            assert counted <= new if self.disrupted else counted == new
            self.counts = world.counts
        self.disrupted = False
        self.owed, self.possible, self.attempts_hit = Counter(), 0, set()
        self.edited = world.policy.get("suspend", False)

    def ending_now(self):
        return [each for each in self.world.states if each in ("Succeeded", "Failed")]

    @invariant()
    def a_job_ends_once_and_for_all(self):
        ending = self.ending_now()
        assert ending == (self.ending or ending[:1])
        if ending:
            assert self.world.states[-1] == ending[0]
            assert not {"Running", "Restarting"} & set(self.world.states)
            assert "completionTime" in self.world.status
            self.ending = ending

    @invariant()
    def the_limit_holds(self):
        limit = self.world.policy["backoffLimit"]
        if limit is not None and not self.ending_now():
            assert self.world.status.get("countedRestarts", 0) <= limit

    @invariant()
    def what_is_not_the_jobs_is_not_touched(self):
        for name, pod in self.foreign.items():
            assert self.world.pods[name] == pod
            assert UID not in str(pod["metadata"].get("ownerReferences"))


TestPlanner = Planner.TestCase
TestPlanner.settings = settings(max_examples=100, stateful_step_count=25)


@pytest.mark.parametrize("launched", [True, False])
@pytest.mark.parametrize("policy", FAILURE_POLICIES)
def test_one_failure_costs_one_restart_whichever_of_its_writes_are_lost(policy, launched):
    for passes in itertools.product([set(), {0}, {1}], repeat=3):
        planner = Planner()
        planner.submit("OnFailure", policy, None, None, elastic=False, launched=launched)
        planner.settle()

        planner.crash_and_recover(1, passes)

        assert planner.world.counts == (1, 1), passes
