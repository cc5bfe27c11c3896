"""A plan costs by the pods that exist, and not by the replicas that the job asks for."""

import cProfile
import pstats

import pytest

from tests.support.jobs import pytorch_job
from tests.support.world import World
from trainop.jobs.planner.inputs import CreateFailure


def calls_to_plan(workers, annotations, seconds):
    """Count the function calls in a plan for a job that a quota holds at its first 8 pods."""
    manifest = pytorch_job(workers=workers, failurePolicy={"startupTimeoutSeconds": 60})
    manifest["metadata"]["annotations"] = annotations
    world = World(manifest)
    for _, write in world.writes(world.plan()):
        write()
    world.seen["create_failure"] = CreateFailure(None, world.now.replace(year=2100))
    world.wait(seconds)
    with cProfile.Profile() as profile:
        world.plan()
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("seconds", [0, 60], ids=["starting", "timed out"])
@pytest.mark.parametrize("annotations", [{}, {"trainop/shared-service": "true"}])
def test_asking_for_a_hundred_times_the_replicas_takes_no_more_work(annotations, seconds):
    few, many = (calls_to_plan(workers, annotations, seconds) for workers in (99, 9999))

    assert many < few * 1.1
