"""Roles that run after others, and the status that Trainer's clients read, as in a TrainJob."""

import pytest

from tests.support import jobs
from tests.support.mpi import GANG
from tests.support.trainjob import runtime, shipped, staged_runtime, step, train_job, world_of
from tests.support.world import World
from trainop.jobs.model.objects import Pod
from trainop.jobs.reconcile.progress import logs_of
from trainop.kinds.trainjob import Train

DATASET, MODEL = "j-dataset-initializer-0-0", "j-model-initializer-0-0"
NODES = ["j-node-0-0", "j-node-0-1"]


def finish(world, *names, code=0):
    for name in names:
        world.exit(name, code)
    world.settle()


def training(policy=None, **options):
    """Return a world whose initializers are complete, and whose nodes run."""
    world = world_of(staged_runtime(**options), train_job(policy=policy)).launch(bound=True)
    finish(world, DATASET, MODEL)
    return world.launch(bound=True)


def steps(world):
    """Return the counts that are 1 for each step, in the runtime's order."""
    counts = ("active", "ready", "succeeded", "failed", "suspended")
    return [" ".join(c for c in counts if each[c]) for each in world.status["jobsStatus"]]


def conditions(world):
    return [(each["type"], each["reason"]) for each in world.status.get("conditions", ())]


def suspend(world, suspended):
    world.manifest["spec"]["suspend"] = suspended
    world.manifest["metadata"]["generation"] += 1
    world.settle()


def restart_gang(world):
    world.wait(3)
    world.reap()
    world.settle()


def test_a_step_starts_when_those_before_it_are_complete():
    world = world_of(staged_runtime())
    world.settle()
    assert (list(world.pods), steps(world)) == ([DATASET, MODEL], ["active", "active", ""])

    finish(world.launch(), DATASET)
    assert (list(world.pods), steps(world)) == ([DATASET, MODEL], ["succeeded", "active ready", ""])
    assert world.status["waiting"]["message"] == "node waits for model-initializer to complete"
    assert world.status["goodput"]["activity"] == "Starting"

    finish(world, MODEL)
    world.launch()
    assert (steps(world)[2], conditions(world)) == ("active ready", [])
    assert (world.states[-1], world.status.get("waiting")) == ("Running", None)
    assert world.status["goodput"]["activity"] == "Training"

    finish(world, *NODES)
    assert (steps(world), conditions(world)) == (
        ["succeeded"] * 3,
        [("Complete", "AllJobsCompleted")],
    )


@pytest.mark.parametrize("fate", ["kept", "deleted"])
def test_a_gang_restart_does_not_run_the_initializers_again(fate):
    world = training({"failurePolicy": GANG})
    if fate == "deleted":
        world.delete(DATASET)
    before = world.uids()

    finish(world, NODES[1], code=137)
    restart_gang(world)

    changed = [name for name, uid in world.uids().items() if before.get(name) != uid]
    assert (changed, world.counts) == (NODES, (1, 1))
    assert world.pods[NODES[0]]["metadata"]["labels"]["jobset.sigs.k8s.io/restart-attempt"] == "1"
    finish(world.launch(), *NODES)
    assert world.states[-1] == "Succeeded"


def test_a_suspension_keeps_what_is_complete_and_is_active_until_the_pods_are_gone():
    world = training()
    suspend(world, True)
    assert steps(world) == ["succeeded", "succeeded", "active suspended"]
    assert conditions(world) == [("Suspended", "Suspended")]

    world.reap()
    world.settle()
    assert (steps(world)[2], list(world.pods)) == ("suspended", [DATASET, MODEL])

    suspend(world, False)
    assert (list(world.pods), conditions(world)) == ([DATASET, MODEL, *NODES], [])


def test_a_step_that_would_run_again_does_not_give_its_quota_back():
    world = world_of(runtime(step("node", "trainer"), step("helper"))).launch()
    finish(world, "j-helper-0-0")

    assert steps(world) == ["active ready", "active ready"]


def test_each_stage_gets_the_whole_startup_timeout():
    world = world_of(
        staged_runtime(), train_job(policy={"failurePolicy": {"startupTimeoutSeconds": 60}})
    )
    world.settle()
    world.wait(50)
    world.launch().wait(3600)
    finish(world, DATASET, MODEL)
    world.wait(59)
    assert world.counts == (0, 0)

    world.wait(1)
    assert world.status["lastFailure"]["message"] == f"{', '.join(NODES)} did not start within 60 s"


def test_only_the_training_is_watched_for_progress_and_supervised():
    in_place = {"failurePolicy": GANG | {"restartStrategy": "InPlace"}}
    world = world_of(staged_runtime({"command": ["torchrun"]}), train_job(policy=in_place))
    world.launch(bound=True)
    assert logs_of(world.job, world.owned(Pod)) == []

    finish(world, DATASET, code=1)
    restart_gang(world)
    finish(world.launch(), DATASET, MODEL)

    assert world.status.get("inPlaceFallback") is None
    supervised = [
        n for n, pod in world.pods.items() if "trainop/order" in pod["metadata"]["annotations"]
    ]
    assert supervised == NODES


def test_a_step_after_the_training_runs_last():
    after = step("evaluate", depends={"node": "Complete"})
    world = world_of(runtime(step("node", "trainer"), after)).launch()
    assert (world.states[-1], world.status.get("waiting")) == ("Running", None)

    finish(world, *NODES)
    assert steps(world.launch()) == ["succeeded", "active ready"]
    finish(world, "j-evaluate-0-0")
    assert world.states[-1] == "Succeeded"


def test_in_order_has_each_step_wait_until_the_one_before_is_ready():
    in_order = {"startupPolicyOrder": "InOrder"}
    world = world_of(runtime(step("store"), step("node", "trainer"), startupPolicy=in_order))
    world.settle()
    assert list(world.pods) == ["j-store-0-0"]
    assert list(world.launch().pods) == ["j-store-0-0", *NODES]


@pytest.mark.parametrize(
    ("policy", "ends"),
    [
        (None, False),
        ({"operator": "Any"}, True),
        ({"operator": "All", "targetReplicatedJobs": ["node"]}, True),
        ({"operator": "Any", "targetReplicatedJobs": ["store"]}, False),
    ],
)
def test_the_success_policy_ends_the_job_and_stops_what_is_left(policy, ends):
    given = {"successPolicy": policy} if policy else {}
    world = world_of(runtime(step("store"), step("node", "trainer"), **given)).launch(bound=True)
    finish(world, *NODES)

    assert (world.states[-1] == "Succeeded") == ends
    assert ("activeDeadlineSeconds" in world.pods["j-store-0-0"]["spec"]) == ends


def test_a_step_of_no_pods_has_succeeded_but_ends_nothing():
    world = world_of(shipped("mlx-distributed")).launch()
    assert (steps(world), world.states[-1]) == (["succeeded", "active ready"], "Running")


def test_jobsets_ttl_deletes_the_pods_and_keeps_the_job():
    world = training(ttlSecondsAfterFinished=10)
    finish(world, *NODES)
    world.wait(9)
    assert len(world.pods) == 4
    world.wait(1)
    assert (world.pods, world.services, world.job_deleted) == ({}, {}, False)


def on_code(action, code):
    return {"action": action, "onExitCodes": {"operator": "In", "values": [code]}}


def jobset_rule(action, reason=None, target=None):
    matchers = {
        "onJobFailureReasons": reason and [reason],
        "targetReplicatedJobs": target and [target],
    }
    return {"name": "rule", "action": action, **{k: v for k, v in matchers.items() if v}}


FREE, FAIL = "RestartJobSetAndIgnoreMaxRestarts", "FailJobSet"


@pytest.mark.parametrize(
    ("rules", "code", "outcome"),
    [
        (None, 1, (1, 1, 1)),
        (None, 42, "FailedJobs"),
        (None, 43, (1, 0, 1)),
        ([], 1, (1, 1, 2)),
        ([], 42, (1, 1, 2)),
        ([jobset_rule(FAIL, "PodFailurePolicy")], 42, "FailJobSetFailurePolicyAction"),
        ([jobset_rule(FAIL, "PodFailurePolicy")], 1, (1, 1, 2)),
        ([jobset_rule(FREE, "PodFailurePolicy")], 42, (1, 0, 2)),
        ([jobset_rule(FAIL, "BackoffLimitExceeded")], 1, "FailJobSetFailurePolicyAction"),
        ([jobset_rule(FAIL, target="other"), jobset_rule(FREE)], 1, (1, 0, 2)),
    ],
)
def test_jobsets_and_the_steps_failure_policies_decide_together(rules, code, outcome):
    """The outcome is a reason, or the restarts, the counted ones and the nodes replaced."""
    own = {"rules": [on_code("FailJob", 42), on_code("Ignore", 43)]}
    node = step("node", "trainer", pod={"restartPolicy": "Never"}, podFailurePolicy=own)
    together = {} if rules is None else {"failurePolicy": {"maxRestarts": 3, "rules": rules}}
    world = world_of(runtime(node, step("other"), **together)).launch()
    before = world.uids()

    finish(world, NODES[1], code=code)
    restart_gang(world)

    if isinstance(outcome, str):
        assert (conditions(world), steps(world)) == ([("Failed", outcome)], ["failed", ""])
    else:
        assert (*world.counts, sum(world.uids()[n] != before[n] for n in NODES)) == outcome


def test_a_steps_rules_do_not_apply_to_another():
    node = step("node", "trainer", podFailurePolicy={"rules": [on_code("FailJob", 42)]})
    world = world_of(runtime(node, step("other"))).launch()
    finish(world, "j-other-0-0", code=42)
    restart_gang(world)

    assert (conditions(world), world.counts) == ([], (1, 1))


def test_the_reasons_for_a_limit_are_trainers():
    world = world_of(runtime(failurePolicy={"maxRestarts": 1}))
    for _ in range(2):
        finish(world.launch(), NODES[0], code=1)
        restart_gang(world)
    late = world_of(job=train_job(activeDeadlineSeconds=5)).launch()
    late.wait(5)

    assert conditions(world) == [("Failed", "ReachedMaxRestarts")]
    assert conditions(late) == [("Failed", "DeadlineExceeded")]


def test_a_job_waits_for_its_runtime_and_then_starts_as_a_new_one_would():
    world = World(train_job(policy={"failurePolicy": {"startupTimeoutSeconds": 5}}), kind=Train())
    world.settle()
    world.wait(600)
    assert world.status["waiting"]["message"] == "there is no TrainingRuntime named r"
    assert "startTime" not in world.status

    world.status["runtime"] = runtime()["spec"]
    world.settle()
    assert (list(world.pods), world.counts) == (NODES, (0, 0))
    world.wait(5)
    assert world.status["lastFailure"]["reason"] == "StartupTimeout"


@pytest.mark.parametrize(("name", "state"), [("Complete", "Succeeded"), ("Failed", "Failed")])
def test_a_job_that_finished_under_trainer_is_left_unwritten(name, state):
    ended = {
        "type": name,
        "status": "True",
        "reason": "R",
        "message": "",
        "lastTransitionTime": jobs.stamp(),
    }
    world = World(train_job() | {"status": {"conditions": [ended]}}, kind=Train())

    assert world.writes(world.plan()) == []
    assert world.job.stored.status.state == state


def test_the_trainings_own_progress_is_kept():
    world = world_of()
    world.status["trainerStatus"] = progress = {
        "progressPercentage": 40,
        "lastUpdatedTime": jobs.stamp(),
    }
    assert world.launch().status["trainerStatus"] == progress
