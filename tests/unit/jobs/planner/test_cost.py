"""A plan costs by the pods that exist, and not by the replicas that the job asks for."""

import gc
import sys

import pytest

from tests.support.jobs import pytorch_job
from tests.support.world import World
from trainop.jobs.planner.inputs import CreateFailure


def count_calls(function):
    """Count the calls that `function` makes, and no others.

    cProfile would add those of other threads, such as xdist's, and a garbage collection would add
    the finalizers of what earlier tests left.
    """
    events = []
    gc.disable()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
        gc.enable()
    return events.count("call") + events.count("c_call")


def calls_to_plan(workers, annotations, seconds):
    """Count the function calls in a plan for a job that a quota holds at its first 8 pods."""
    manifest = pytorch_job(workers=workers, failurePolicy={"startupTimeoutSeconds": 60})
    manifest["metadata"]["annotations"] = annotations
    world = World(manifest)
    for _, write in world.writes(world.plan()):
        write()
    world.seen["create_failure"] = CreateFailure(None, world.now.replace(year=2100))
    world.wait(seconds)
    return count_calls(world.plan)


@pytest.mark.parametrize("seconds", [0, 60], ids=["starting", "timed out"])
@pytest.mark.parametrize("annotations", [{}, {"trainop/shared-service": "true"}])
def test_asking_for_a_hundred_times_the_replicas_takes_no_more_work(annotations, seconds):
    few, many = (calls_to_plan(workers, annotations, seconds) for workers in (99, 9999))

    assert many < few * 1.1
