"""The annotation `trainop/cancel` ends a job, and keeps its logs."""

import pytest

from tests.support import jobs
from tests.support.in_place_world import InPlaceWorld, in_place_job
from tests.support.world import World


def cancelled(world):
    world.manifest["metadata"]["annotations"] = {"trainop/cancel": "true"}
    world.settle()
    return world.states[-1], world.status.get("currentReason")


@pytest.mark.parametrize("clean", [None, "None", "Running", "All"])
def test_its_pods_are_stopped_and_kept_whatever_its_clean_pod_policy(clean):
    world = World(jobs.pytorch_job(cleanPodPolicy=clean)).launch(bound=True)
    assert cancelled(world) == ("Failed", "Cancelled")
    assert [pod["spec"].get("activeDeadlineSeconds") for pod in world.pods.values()] == [1] * 3
    assert not any("deletionTimestamp" in pod["metadata"] for pod in world.pods.values())
    assert "history" not in world.status


@pytest.mark.parametrize("suspend", [False, True])
def test_a_job_that_has_not_begun_gets_no_pod(suspend):
    world = World(jobs.pytorch_job(suspend=suspend))
    assert (cancelled(world), world.pods) == (("Failed", "Cancelled"), {})


def test_a_job_that_has_succeeded_stays_so():
    world = World(jobs.pytorch_job()).launch()
    world.exit("j-master-0", 0)
    world.settle()
    assert cancelled(world) == ("Succeeded", None)


def test_supervisors_stop_their_commands():
    world = InPlaceWorld(in_place_job(cleanPodPolicy="None")).run()
    cancelled(world)
    assert [pod["status"]["phase"] for pod in world.run().pods.values()] == ["Failed"] * 3
