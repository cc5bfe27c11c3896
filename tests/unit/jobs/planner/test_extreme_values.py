"""No value that the API server accepts keeps a job from being planned."""

import pytest

from tests.support.jobs import container, pytorch_job, running
from tests.support.world import World
from trainop.jobs.render.events import spec_warnings

INT32, INT64 = 2**31 - 1, 2**63 - 1
TIMEOUTS = ("startupTimeoutSeconds", "stallTimeoutSeconds", "forceDeleteAfterSeconds")
LARGEST = {
    "activeDeadlineSeconds": INT64,
    "ttlSecondsAfterFinished": INT32,
    "backoffLimit": INT32,
    "failurePolicy": dict.fromkeys(TIMEOUTS, INT64) | {"avoidNodeAfterFailures": INT32},
    "annotations": {"trainop/sidecar-grace-seconds": "9" * 5000},
}


@pytest.mark.parametrize("stamp", ["0001-01-01T00:00:00Z", "2272-01-01T00:00:00Z"])
@pytest.mark.parametrize("grace", [99999999999, INT64])
def test_a_deleted_pod_with_an_endless_grace_period_is_a_disruption(grace, stamp):
    world = World(pytorch_job(restart="Never", **LARGEST)).launch(bound=True)
    deleted = {"deletionTimestamp": stamp, "deletionGracePeriodSeconds": grace}
    world.pods["j-master-0"]["metadata"] |= deleted

    world.settle()

    assert (world.states[-1], world.status["lastFailure"]["reason"]) == ("Failed", "Deleted")


@pytest.mark.parametrize("stamp", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"])
def test_the_largest_limits_and_any_time_of_exit_let_a_job_run_to_its_end(stamp):
    world = World(pytorch_job(**LARGEST)).launch(bound=True)
    crash = {"terminated": {"exitCode": 1, "finishedAt": stamp}}
    done = container() | {"state": {"terminated": {"exitCode": 0, "finishedAt": stamp}}}
    for name in ("j-worker-0", "j-worker-1"):
        world.report(name, running(container(restarts=1) | {"lastState": crash}))
        world.settle()
    world.report("j-master-0", running(done, container("istio-proxy")))
    world.watch("j-master-0")
    world.settle()

    world.report("j-master-0", running(done) | {"phase": "Succeeded"})
    world.settle()

    assert (world.states[-1], world.job_deleted) == ("Succeeded", False)


@pytest.mark.parametrize("processes", ["9" * 4300, "-1", "0", "²", "", " 2"])
def test_any_nproc_per_node_gives_pods(processes):
    world = World(pytorch_job(workers=20, spec={"nprocPerNode": processes}))

    world.settle()

    assert (len(world.pods), list(spec_warnings(world.job))) == (21, [])
