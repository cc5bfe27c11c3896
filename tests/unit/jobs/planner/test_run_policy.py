"""Deadlines, clean-up, suspension, scaling and an administrator's defaults."""

from datetime import timedelta

import pytest

from tests.support import jobs
from tests.support.jobs import pytorch_job, role
from tests.support.world import START, World, created_pods
from trainop.jobs import Settings
from trainop.jobs.planner.inputs import GangStatus
from trainop.jobs.planner.plan import SaveStatus
from trainop_api import RunPolicyDefaults, Waiting

GANG = {"restartScope": "Gang"}
RULES = [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]


def failed(**policy):
    world = World(pytorch_job(restart="Never", **policy)).launch(bound=True)
    world.exit("j-worker-0", 1)
    world.settle()
    return world


def active(world):
    return sum(each.get("active", 0) for each in world.status["replicaStatuses"].values())


def test_the_deadline_has_a_timer_that_follows_edits_and_resumes():
    world = World(pytorch_job(activeDeadlineSeconds=100)).launch()
    assert world.plan().next_run == START + timedelta(seconds=100)
    world.edit(activeDeadlineSeconds=50, suspend=True)
    assert world.wait(1000).next_run is None
    assert world.status["startTime"] == jobs.stamp(START)

    world.edit(suspend=False)
    world.settle()
    world.wait(49)
    assert world.states[-1] == "Suspended=False"
    world.wait(1)

    assert world.states[-1] == "Failed"


def test_the_longest_deadline_is_no_overflow():
    assert World(pytorch_job(activeDeadlineSeconds=2**63 - 1)).launch().states[-1] == "Running"


@pytest.mark.parametrize(
    ("policy", "stopped", "deleted", "services"),
    [
        (None, ["j-master-0", "j-worker-1"], [], 3),
        ("None", [], [], 3),
        ("none", [], [], 3),
        ("Running", [], ["j-master-0", "j-worker-1"], 1),
        ("All", [], ["j-master-0", "j-worker-0", "j-worker-1"], 0),
    ],
)
def test_what_a_failure_does_to_the_other_pods(policy, stopped, deleted, services):
    world = failed(cleanPodPolicy=policy)
    world.reap()
    world.settle()

    assert [n for n, pod in world.pods.items() if "activeDeadlineSeconds" in pod["spec"]] == stopped
    assert sorted({"j-master-0", "j-worker-0", "j-worker-1"} - world.pods.keys()) == deleted
    assert len(world.services) == services


def test_after_a_success_pods_are_left_to_finish_and_the_counts_stay():
    world = World(pytorch_job()).launch(bound=True)
    world.exit("j-master-0", 0)
    world.settle()
    status = world.status

    world.exit("j-worker-0", 1)
    world.settle()

    assert world.status == status
    assert not any("activeDeadlineSeconds" in pod["spec"] for pod in world.pods.values())


def test_the_ttl_applies_to_a_finished_job_that_is_suspended():
    world = failed(ttlSecondsAfterFinished=10)
    world.edit(suspend=True)

    assert world.wait(9).next_run == START + timedelta(seconds=10)
    assert (world.job_deleted, len(world.pods)) == (False, 3)
    world.wait(1)

    assert world.job_deleted


def test_a_job_that_finished_elsewhere_gets_only_its_own_ttl():
    ended = {"type": "Failed", "status": "True", "lastTransitionTime": jobs.stamp(START)}
    world = World(pytorch_job(ttlSecondsAfterFinished=60)).launch(bound=True)
    world.settings = Settings(RunPolicyDefaults(clean_pod_policy="All"))
    world.manifest["status"] = {"conditions": [ended]}

    assert world.writes(world.plan()) == []
    world.wait(60)

    assert world.job_deleted


def test_a_job_created_suspended_has_no_start_and_no_counts():
    world = World(pytorch_job(suspend=True))

    world.settle()

    assert (world.states, world.pods, world.services) == (["Created", "Suspended"], {}, {})
    assert not {"startTime", "replicaStatuses"} & world.status.keys()


def test_a_pod_stuck_on_a_dead_node_is_active_until_five_minutes_past_its_grace():
    world = World(pytorch_job()).launch(bound=True)
    world.edit(suspend=True)
    world.settle()

    world.wait(30 + 299)
    assert active(world) == 3
    world.wait(1)

    assert active(world) == 0


def test_a_resume_runs_finished_replicas_again():
    world = World(pytorch_job()).launch()
    world.exit("j-worker-0", 0)
    world.settle()
    world.edit(suspend=True)
    world.settle()
    assert world.status["replicaStatuses"]["Worker"]["succeeded"] == 1

    world.edit(suspend=False)
    world.settle()

    assert len(world.pods) == 3


def test_a_suspension_that_fell_between_two_passes_still_replaces_the_pods():
    world = World(pytorch_job()).launch()
    before = world.uids()
    world.seen["was_suspended"] = True
    world.settle()

    world.seen["was_suspended"] = False
    world.settle()

    assert len(world.pods) == 3
    assert not set(world.uids().values()) & set(before.values())


def test_scaling_down_never_refills_a_gap_and_a_surplus_success_ends_nothing():
    elastic = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}}
    world = World(pytorch_job(master=False, workers=4, spec=elastic)).launch(bound=True)
    world.scale(1)
    world.settle()

    del world.pods["j-worker-1"]
    world.exit("j-worker-3", 0)
    world.settle()

    assert list(world.pods) == ["j-worker-0", "j-worker-2", "j-worker-3"]
    assert (list(world.services), world.states[-1]) == (["j-worker-0"], "Running")


def test_a_scale_down_is_carried_out_though_the_job_ends_first():
    world = World(pytorch_job(workers=3)).launch()
    world.scale(1)
    world.exit("j-master-0", 0)

    world.settle()

    assert world.states[-1] == "Succeeded"
    assert list(world.pods) == list(world.services) == ["j-master-0", "j-worker-0"]


def test_a_scale_down_after_the_end_removes_nothing():
    world = World(pytorch_job(workers=3)).launch()
    world.exit("j-master-0", 0)
    world.settle()

    world.scale(1)
    world.settle()

    assert len(world.pods) == len(world.services) == 4


def test_no_replicas_means_no_objects_and_no_success():
    world = World(pytorch_job(master=False)).launch()
    world.scale(0)

    world.settle()

    assert (world.pods, world.services, world.states[-1]) == ({}, {}, "Running")


def test_resizing_a_fixed_job_keeps_its_pods_and_warns():
    world = World(pytorch_job()).launch()
    before = world.uids()
    world.scale(3)

    world.settle()

    assert before.items() < world.uids().items()
    assert world.reasons() == ["ResizedWhileRunning"]


def test_a_scale_that_cannot_be_carried_out_is_shown_and_harms_nothing():
    world = World(pytorch_job("j" * 54, workers=10)).launch()
    world.scale(11)

    world.settle()

    assert (len(world.pods), world.states[-1]) == (11, "Running")
    assert world.status["waiting"]["reason"] == "InvalidSpec"
    assert "-worker-10 is longer than 63" in world.status["waiting"]["message"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"roles": {}}, "no roles"),
        ({"roles": {"Master": {}}}, "no containers"),
        ({"restart": "Sometimes"}, "'Sometimes'"),
        ({"workers": 0, "spec": {"elasticPolicy": {}}}, "needs a Worker"),
    ],
)
def test_a_stored_job_of_which_no_pod_can_be_built_fails_and_says_why(options, cause):
    world = World(pytorch_job(**options))

    world.settle()

    assert (world.states, world.pods) == (["Created", "Failed"], {})
    assert cause in world.status["conditions"][-1]["message"]


def test_negative_limits_in_a_stored_job_cost_it_nothing():
    world = World(pytorch_job(activeDeadlineSeconds=-1, backoffLimit=-1)).launch()

    assert world.states[-1] == "Running"


def test_batches_grow_and_the_leader_is_in_the_first():
    world, batches = World(pytorch_job(workers=799)), []
    while created_pods(plan := world.plan()):
        batches.append([replica.name for replica in created_pods(plan)])
        for _, write in world.writes(plan):
            write()

    assert [len(batch) for batch in batches] == [8, 24, 96, 384, 288]
    assert batches[0][0] == "j-master-0"


def test_a_queued_job_has_no_pods_and_its_deadline_has_not_begun():
    gate = GangStatus(hold_pods=True, waiting=Waiting(reason="Queued", message="in line"))
    world = World(pytorch_job(activeDeadlineSeconds=5), gang=gate)
    world.settle()
    status = world.status

    world.wait(3600)

    assert (world.pods, world.services, world.status) == ({}, {}, status)
    assert status["waiting"]["reason"] == "Queued"


def defaulted(manifest, **defaults):
    return World(manifest, Settings(RunPolicyDefaults.model_validate(defaults)))


def test_defaults_fill_single_fields_and_are_saved_before_the_first_pod():
    own = pytorch_job(backoffLimit=1, failurePolicy={"stallTimeoutSeconds": 5})
    world = defaulted(own, backoffLimit=9, cleanPodPolicy="All", failurePolicy=GANG)
    assert isinstance(world.plan().actions[0], SaveStatus)
    world.settle()

    world.settings = Settings(RunPolicyDefaults(ttl_seconds_after_finished=0))

    assert world.status["defaults"] == {"cleanPodPolicy": "All", "failurePolicy": GANG}
    assert world.job.policy.to_wire() == {
        "suspend": False,
        "backoffLimit": 1,
        "cleanPodPolicy": "All",
        "failurePolicy": GANG | {"stallTimeoutSeconds": 5},
    }


@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ({}, ["restartScope", "rules"]),
        ({"spec": {"elasticPolicy": {}}}, ["rules"]),
        ({"roles": {"Master": role(1, "Never"), "Worker": role(1, "Always")}}, []),
        ({"failurePolicy": {"rules": []}}, ["restartScope"]),
    ],
)
def test_a_default_failure_policy_skips_the_jobs_that_it_would_harm(options, taken):
    world = defaulted(pytorch_job(**options), failurePolicy=GANG | {"rules": RULES})

    world.settle()

    assert list(world.status.get("defaults", {}).get("failurePolicy", {})) == taken


def test_a_job_that_already_has_pods_gets_no_defaults():
    world = World(pytorch_job()).launch()
    del world.manifest["status"]
    world.settings = Settings(RunPolicyDefaults(clean_pod_policy="All"))

    world.settle()

    assert "defaults" not in world.status


def test_the_pods_of_a_role_that_is_removed_run_on_and_decide_nothing():
    world = World(pytorch_job(restart="Never")).launch()
    before = world.uids()
    del world.manifest["spec"]["pytorchReplicaSpecs"]["Worker"]
    world.edit()

    world.exit("j-worker-0", 1)
    world.settle()

    assert (world.uids(), world.states[-1]) == (before, "Running")


def test_a_scale_down_forgets_the_finished_replicas_that_it_removes():
    world = World(pytorch_job()).launch()
    world.exit("j-worker-1", 0)
    world.settle()
    world.scale(1)
    world.settle()

    world.scale(2)
    world.settle()

    assert world.pods["j-worker-1"]["status"] == {"phase": "Pending"}
