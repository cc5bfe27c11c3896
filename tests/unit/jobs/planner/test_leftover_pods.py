"""Pods that run on after their job has succeeded."""

import pytest

from tests.support import jobs
from tests.support.jobs import pytorch_job
from tests.support.world import World

WORKERS = ["j-worker-0", "j-worker-1"]


def succeeded(restarts_before=0, **options):
    world = World(pytorch_job(**options)).launch(bound=True)
    if restarts_before:
        world.report("j-worker-0", jobs.restarted(restarts_before))
    world.exit("j-master-0", 0)
    world.settle()
    return world


def stopped(world):
    assert world.states[-1] == "Succeeded"
    return [name for name, pod in world.pods.items() if "activeDeadlineSeconds" in pod["spec"]]


def warnings(world):
    return [each.reason for each in world.notices if each.warning]


def test_the_deadline_still_stops_them():
    world = succeeded(activeDeadlineSeconds=20)
    plan = world.wait(19)
    assert (stopped(world), (plan.next_run - world.now).total_seconds()) == ([], 1)

    world.wait(1)

    assert (stopped(world), warnings(world)) == (WORKERS, ["StoppedLeftoverPods"])
    assert "activeDeadlineSeconds" in world.notices[0].message


@pytest.mark.parametrize(
    ("limit", "before", "after", "stops"),
    [
        (0, 0, 0, False),
        (1, 0, 1, True),
        (3, 1, 1, False),
        (3, 2, 1, True),
        (None, 5, 2, False),
        (None, 5, 3, True),
    ],
)
def test_the_backoff_limit_or_a_third_crash_stops_them(limit, before, after, stops):
    world = succeeded(before, backoffLimit=limit)
    world.report("j-worker-0", jobs.restarted(before + after))

    world.settle()

    assert stopped(world) == (WORKERS if stops else [])


def test_the_third_crash_counts_before_the_kubelet_has_restarted_it():
    world = succeeded()
    status = jobs.restarted(2)
    status["containerStatuses"][0]["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
    world.report("j-worker-1", status)

    world.settle()

    assert stopped(world) == WORKERS


@pytest.mark.parametrize("policy", [{}, {"cleanPodPolicy": "None", "activeDeadlineSeconds": 5}])
def test_one_that_only_runs_on_is_left_with_a_warning_after_ten_minutes(policy):
    world = succeeded(**policy)
    world.wait(599)
    assert warnings(world) == []

    world.wait(1)

    assert (stopped(world), warnings(world)) == ([], ["PodsStillRunning"])


def test_a_job_whose_pods_have_all_ended_needs_no_timer():
    world = succeeded(activeDeadlineSeconds=20)
    for name in WORKERS:
        world.exit(name, 0)

    assert (world.settle().next_run, warnings(world)) == (None, [])
