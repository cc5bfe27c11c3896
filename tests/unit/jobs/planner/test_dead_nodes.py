"""A node that is down, before Kubernetes evicts its pods."""

import pytest

from tests.support.jobs import pytorch_job
from tests.support.logs import LOST, raised
from tests.support.world import World, actions_of
from trainop.jobs.planner.inputs import DownNode, LogActivity
from trainop.jobs.planner.plan import CheckProgress

GANG = {"restartScope": "Gang", "avoidNodeAfterFailures": 1}
POD, NODE = "j-worker-0", "node-of-j-worker-0"


def launched(policy=GANG, restart=None):
    manifest = pytorch_job(restart=restart, backoffLimit=0, failurePolicy=policy)
    return World(manifest).launch(bound=True)


def goes_down(world, *, gone=False, progressing=False):
    world.down = {NODE}
    world.seen |= {"down_nodes": {NODE: DownNode(world.now, gone)}, "progressing": progressing}
    world.settle()
    return world


def assert_node_is_blamed(world):
    last = world.status["lastFailure"]
    assert (last["pod"], last["node"], last["category"]) == (POD, NODE, "LostNode")
    assert (world.states[-1], world.counts) == ("Restarting", (1, 0))
    assert "nodeFailures" not in world.status


@pytest.mark.parametrize(
    ("policy", "seconds"), [(GANG, 20), (GANG | {"nodeLostAfterSeconds": 90}, 90), ({}, 20)]
)
def test_a_pod_is_lost_once_its_node_has_been_down_for_long_enough(policy, seconds):
    world = goes_down(launched(policy))
    world.wait(seconds - 1)
    assert world.counts == (0, 0) and "incident" not in world.status["attempt"]

    world.wait(1)
    world.wait(2)

    assert_node_is_blamed(world)


def test_a_node_that_is_gone_is_not_waited_for():
    world = goes_down(launched(), gone=True, progressing=None)
    world.wait(2)

    assert_node_is_blamed(world)


@pytest.mark.parametrize("policy", [None, GANG | {"nodeLostAfterSeconds": 0}])
def test_it_is_off_without_a_failure_policy_or_at_0(policy):
    world = goes_down(launched(policy), gone=True)

    for _ in range(2):
        world.wait(1000)

    assert (world.states[-1], world.counts) == ("Running", (0, 0))


@pytest.mark.parametrize("alarm", ["returns", "progresses", "logs unread", "stale watch"])
def test_a_false_alarm_costs_no_restart(alarm):
    progressing = {"progresses": True, "logs unread": None}.get(alarm, False)
    world = goes_down(launched(), progressing=progressing)
    world.wait(19)
    if alarm == "returns":
        world.seen["down_nodes"] = {}
    if alarm in ("returns", "stale watch"):
        world.down = set()

    plans = [world.wait(100) for _ in range(2)]

    assert (world.states[-1], world.counts) == ("Running", (0, 0))
    assert actions_of(plans[-1], CheckProgress) == [CheckProgress(20)] * (progressing is not False)


def test_survivors_that_crash_before_the_node_is_marked_are_not_blamed():
    world = launched()
    for pod in ("j-master-0", "j-worker-1"):
        world.logs[pod] = raised(LOST)
        world.exit(pod, 1)
    world.settle()
    world.wait(50)

    assert_node_is_blamed(goes_down(world, progressing=None))


def test_a_stall_on_a_dead_node_is_not_counted_as_a_hang():
    world = launched(GANG | {"stallTimeoutSeconds": 5})
    world.seen["logs"] = LogActivity(logged_by="j-master-0/pytorch")
    world.settle()
    world.seen["logs"] = LogActivity(silent=True)

    goes_down(world).wait(20)
    world.wait(2)

    assert_node_is_blamed(world)


@pytest.mark.parametrize(("force_after", "grace"), [(None, 30), (100, 130), (0, None)])
def test_the_lost_pod_is_forced_out_after_its_grace_period_unless_that_is_off(force_after, grace):
    world = goes_down(launched(GANG | {"forceDeleteAfterSeconds": force_after}), gone=True)
    lost = world.uids()[POD]
    world.wait(2)
    for pod in ("j-master-0", "j-worker-1"):
        world.delete(pod, force=True)
    world.wait((grace or 1000) - 1)
    assert world.uids() == {POD: lost}

    world.wait(1)

    assert (len(world.pods), world.uids()[POD] == lost) == ((3, False) if grace else (1, True))


def test_a_pod_that_somebody_else_deleted_is_not_forced_out_unasked():
    world = goes_down(launched({}), progressing=True)
    lost = world.uids()[POD]
    world.delete(POD)

    for _ in range(2):
        world.wait(1000)

    assert world.uids()[POD] == lost


def test_a_pod_that_never_ran_is_replaced_for_nothing():
    world = World(pytorch_job(restart="Never", failurePolicy=GANG))
    world.settle()
    world.pods[POD]["spec"]["nodeName"] = NODE
    lost = world.uids()[POD]

    goes_down(world, gone=True).wait(30)

    assert world.uids()[POD] != lost
    assert (world.counts, world.status.get("lastFailure")) == ((0, 0), None)


def test_a_lost_pod_that_stays_on_its_node_does_not_hide_a_later_stall():
    world = launched({"stallTimeoutSeconds": 5, "forceDeleteAfterSeconds": 0})
    world.seen["logs"] = LogActivity(logged_by="j-master-0/pytorch")
    goes_down(world, gone=True)

    world.seen["logs"] = LogActivity(silent=True)
    world.settle()

    assert world.status["lastFailure"]["reason"] == "Stalled"
