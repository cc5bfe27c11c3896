"""What a corrected template, a resize beyond the bounds and a restored backup do to a job."""

import pytest

from tests.support import jobs
from tests.support.jobs import container, pytorch_job, running
from tests.support.world import World
from trainop.jobs.model.labels import ATTEMPT, JOB_NAME, TEMPLATE_HASH

NO_IMAGE = jobs.stuck("ImagePullBackOff", "not found")
INIT_CRASHES = {
    "phase": "Pending",
    "initContainerStatuses": jobs.stuck("CrashLoopBackOff", "back-off")["containerStatuses"],
}


def with_worker(status, **options):
    world = World(pytorch_job(restart="Never", backoffLimit=0, **options))
    world.settle()
    world.report("j-master-0", running())
    world.report("j-worker-1", running())
    world.report("j-worker-0", status)
    world.settle()
    return world, world.uids()


def correct_image(world):
    template = world.manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]
    template["spec"]["containers"][0]["image"] = "trainer:2"
    world.edit()


def replaced(world, before):
    return [name for name, uid in world.uids().items() if uid != before[name]]


@pytest.mark.parametrize("policy", [{}, {"failurePolicy": {"restartScope": "Gang"}}])
@pytest.mark.parametrize(
    "status",
    [NO_IMAGE, jobs.stuck("CreateContainerConfigError", "no"), jobs.unschedulable(), INIT_CRASHES],
    ids=["image", "secret", "unschedulable", "init container"],
)
def test_a_pod_that_cannot_start_is_replaced_at_no_cost_when_its_template_changes(status, policy):
    world, before = with_worker(status, **policy)

    correct_image(world)
    world.settle()
    world.report("j-worker-0", status)
    world.wait(3600)

    assert (replaced(world, before), world.counts) == (["j-worker-0"], (0, 0))
    assert world.pods["j-worker-0"]["spec"]["containers"][0]["image"] == "trainer:2"
    assert world.reasons().count("TemplateChanged") == 1


def test_another_edit_replaces_nothing():
    world, before = with_worker(NO_IMAGE)

    world.edit(ttlSecondsAfterFinished=5)
    world.settle()

    assert replaced(world, before) == []


def test_a_pod_that_gets_stuck_only_after_the_edit_is_replaced_then():
    world, before = with_worker({"phase": "Pending", "initContainerStatuses": [container("wait")]})
    correct_image(world)
    world.wait(3600)
    assert replaced(world, before) == []

    world.report("j-worker-0", NO_IMAGE)
    world.settle()

    assert replaced(world, before) == ["j-worker-0"]


def test_a_pod_whose_volume_never_mounts_is_replaced_after_two_minutes():
    world, before = with_worker(jobs.stuck("ContainerCreating", ""))
    world.pods["j-worker-0"]["spec"]["nodeName"] = "node"
    correct_image(world)
    world.wait(119)
    assert "TemplateChanged" not in world.reasons()

    world.wait(1)
    world.reap()
    world.settle()

    assert replaced(world, before) == ["j-worker-0"]


def test_a_stuck_pod_with_no_hash_is_kept_until_the_job_is_edited():
    world, before = with_worker(NO_IMAGE)
    del world.pods["j-worker-0"]["metadata"]["annotations"][TEMPLATE_HASH]
    world.manifest["metadata"]["generation"] = 7
    world.manifest["status"] = {}
    world.settle()
    assert replaced(world, before) == []

    correct_image(world)
    world.settle()

    assert replaced(world, before) == ["j-worker-0"]


def elastic(master, workers, **bounds):
    manifest = pytorch_job(master=master, workers=workers, spec={"elasticPolicy": bounds})
    return World(manifest).launch()


@pytest.mark.parametrize(
    ("master", "bounds", "asked", "pods"),
    [
        (False, {"minReplicas": 2, "maxReplicas": 5}, 0, 2),
        (False, {"minReplicas": 2, "maxReplicas": 5}, 9, 5),
        (True, {"minReplicas": 2, "maxReplicas": 5}, 0, 2),
        (True, {"minReplicas": 2, "maxReplicas": 5}, 5, 5),
        (False, {"minReplicas": 0, "maxReplicas": 5}, 0, 1),
        (False, {}, 0, 1),
    ],
)
def test_a_job_scaled_beyond_its_bounds_stays_within_them_and_says_so(master, bounds, asked, pods):
    world = elastic(master, 3, **bounds)

    world.scale(asked)
    world.launch()

    assert (len(world.pods), world.status["ready"]) == (pods, f"{pods}/{pods}")
    assert world.status["waiting"]["reason"] == "InvalidSpec"
    assert f"scaled to {asked}" in world.status["waiting"]["message"]
    world.scale(3)
    world.launch()
    assert (len(world.pods), world.status.get("waiting")) == (3 + master, None)


def test_a_job_with_no_stated_bounds_grows_beside_its_master():
    world = elastic(True, 2)

    world.scale(3)
    world.launch()

    assert (len(world.pods), world.status.get("waiting")) == (4, None)


def test_a_job_that_began_outside_its_bounds_keeps_its_pods_but_goes_no_further():
    world = elastic(True, 4, minReplicas=2, maxReplicas=3)
    assert (len(world.pods), world.status.get("waiting")) == (5, None)

    world.scale(6)
    world.launch()

    assert len(world.pods) == 5


def test_a_resumed_job_is_never_larger_than_the_spec_that_its_queue_admitted():
    world = elastic(False, 4, minReplicas=4, maxReplicas=8)
    world.scale(1)
    world.edit(suspend=True)
    world.settle()

    world.edit(suspend=False)
    world.settle()

    assert len(world.pods) == 1


def test_a_fixed_job_scaled_to_nothing_says_so():
    world = World(pytorch_job(master=False)).launch()

    world.scale(0)
    world.settle()

    assert world.status["waiting"]["message"] == "the job is scaled to 0 replicas"


def restarted_twice():
    world = World(pytorch_job(failurePolicy={"restartScope": "Gang"})).launch()
    backup = world.status
    for _ in range(2):
        world.exit("j-master-0", 1)
        world.settle()
        world.wait(2)
        world.wait(2)
        world.launch()
    return world, backup


@pytest.mark.parametrize("stale", [False, True], ids=["no status", "an older status"])
def test_a_restored_job_goes_on_from_the_attempt_of_its_pods(stale):
    world, backup = restarted_twice()
    before = world.uids()

    world.manifest["status"] = backup if stale else {}
    world.settle()
    assert (world.status["attempt"]["number"], world.uids()) == (2, before)
    world.exit("j-master-0", 1)
    world.settle()
    world.wait(2)

    assert {pod["metadata"]["labels"][ATTEMPT] for pod in world.pods.values()} == {"3"}


def test_a_restored_job_that_is_suspended_at_once_counts_on_too():
    world, _ = restarted_twice()
    world.manifest["status"] = {}

    world.edit(suspend=True)
    world.settle()

    assert world.status["attempt"]["number"] == 3


def test_a_pod_that_has_lost_a_label_of_its_service_says_so():
    world = World(pytorch_job()).launch()

    del world.pods["j-worker-0"]["metadata"]["labels"][JOB_NAME]
    world.settle()

    assert JOB_NAME in world.status["waiting"]["message"]
