"""What a pod's end is taken for when nobody watched it, or its node's clock is wrong."""

from datetime import timedelta

import pytest

from tests.support import jobs
from tests.support.jobs import container, pytorch_job, running, stamp
from tests.support.world import World

FAIL_ON_1 = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}}


def launched(**options):
    world = World(pytorch_job(**options)).launch(bound=True)
    world.now += timedelta(days=1)
    return world


def ago(world, seconds):
    return world.now - timedelta(seconds=seconds)


def held_by_finalizer(world, name):
    """The kubelet's last step, or the deletion of a finished pod, leaves no grace period."""
    deleted = {"deletionTimestamp": stamp(world.now), "deletionGracePeriodSeconds": 0}
    world.pods[name]["metadata"] |= deleted


@pytest.mark.parametrize("behind", [-3600, 0, 3, 3600])
@pytest.mark.parametrize(("restart", "code"), [("OnFailure", 0), ("ExitCode", 0), ("ExitCode", 1)])
def test_an_exit_in_the_grace_period_is_a_disruption_whatever_its_time(restart, code, behind):
    world = launched(restart=restart)
    world.delete("j-master-0")
    world.exit("j-master-0", code, ago=behind)

    world.settle()

    assert (world.states[-1], world.counts) == ("Restarting", (1, 0))


@pytest.mark.parametrize(
    ("seconds", "state"), [(1, "Restarting"), (290, "Restarting"), (3600, "Succeeded")]
)
def test_a_deleted_pod_with_a_finalizer_has_succeeded_only_if_long_before(seconds, state):
    world = launched()
    world.exit("j-master-0", 0, ago=seconds)
    held_by_finalizer(world, "j-master-0")

    world.settle()

    assert world.states[-1] == state


@pytest.mark.parametrize(("watched", "state"), [(True, "Succeeded"), (False, "Restarting")])
def test_an_exit_just_before_an_eviction_is_a_success_only_if_it_was_seen_first(watched, state):
    world = launched()
    world.exit("j-master-0", 0, ago=3)
    if watched:
        world.watch("j-master-0")
    target = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": stamp(world.now)}
    world.pods["j-master-0"]["status"]["conditions"].append(target)
    world.watch("j-master-0")

    world.settle()

    assert world.states[-1] == state


@pytest.mark.parametrize("behind", [-3600, 120])
def test_an_injected_sidecar_gets_its_minute_by_the_operators_clock(behind):
    world = launched()
    done = container(code=0, at=ago(world, behind))
    world.report("j-master-0", running(done, container("istio-proxy")))
    world.watch("j-master-0")

    world.wait(59)
    assert world.states[-1] == "Running"
    world.wait(1)

    assert world.states[-1] == "Succeeded"


def test_a_killed_rank_is_judged_and_not_its_peer_on_a_node_whose_clock_is_behind():
    world = launched(failurePolicy={"restartScope": "Gang", "rules": [FAIL_ON_1]})
    world.exit("j-worker-1", 137)
    world.exit("j-master-0", 1, ago=30)
    world.settle()

    world.wait(2)

    assert (world.states[-1], world.status["lastFailure"]["pod"]) == ("Restarting", "j-worker-1")


def test_giving_up_on_the_master_is_free_if_the_masters_clock_may_be_behind():
    world = World(pytorch_job(restart="Never"))
    world.settle()
    for name, pod in world.pods.items():
        pod["spec"]["nodeName"] = f"node-of-{name}"
    world.report("j-master-0", running(container(at=ago(world, 30))))
    world.report("j-worker-0", jobs.init_failed("init-pytorch", at=world.now))

    world.settle()

    assert (world.states[-1], world.counts) == ("Restarting", (1, 0))


@pytest.mark.parametrize(
    ("status", "state"),
    [
        (running(), "Failed"),
        (jobs.exited(0), "Failed"),
        (jobs.exited(143), "Failed"),
        (jobs.stuck("ImagePullBackOff", "no"), "Created"),
        (jobs.exited(137, reason="ContainerStatusUnknown"), "Created"),
        (jobs.init_failed("fetch", 143), "Created"),
    ],
    ids=["runs", "exit 0", "exit 143", "never pulled", "made-up exit", "init container"],
)
def test_a_pod_first_seen_terminating_is_lost_if_its_status_shows_that_it_ran(status, state):
    world = World(pytorch_job(restart="Never"))
    world.settle()
    world.pods["j-master-0"]["spec"]["nodeName"] = "node"
    world.delete("j-master-0")
    world.report("j-master-0", status)

    world.settle()

    assert world.states[-1] == state


def test_pods_that_another_operator_deleted_for_a_suspension_are_not_lost():
    world = launched(restart="Never")
    for name in list(world.pods):
        world.delete(name)
    world.manifest["status"] = {"conditions": [{"type": "Suspended", "status": "True"}]}

    world.settle()
    world.reap()
    world.launch()

    assert (world.states[-1], world.counts) == ("Running", (0, 0))
