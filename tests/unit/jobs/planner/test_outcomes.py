"""Who ends a job, and what a failure does when there is no failure policy."""

from datetime import timedelta

import pytest

from tests.support import jobs
from tests.support.jobs import container, pytorch_job, role, running
from tests.support.world import START, World
from trainop.jobs.planner.inputs import GangStatus
from trainop.jobs.planner.plan import SyncCompanions

ELASTIC = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}}
EVICTED = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}


def launched(bound=False, **options):
    return World(pytorch_job(**options)).launch(bound)


def message(world):
    return world.status["conditions"][-1]["message"]


@pytest.mark.parametrize(
    ("options", "finishers", "state"),
    [
        ({}, ["j-master-0"], "Succeeded"),
        ({}, ["j-worker-0", "j-worker-1"], "Running"),
        ({"spec": ELASTIC}, ["j-worker-0"], "Running"),
        ({"master": False}, ["j-worker-0"], "Running"),
        ({"master": False}, ["j-worker-0", "j-worker-1"], "Succeeded"),
        ({"master": False, "spec": ELASTIC}, ["j-worker-1"], "Succeeded"),
    ],
)
def test_who_ends_the_job(options, finishers, state):
    world = launched(**options)
    for name in finishers:
        world.exit(name, 0)

    world.settle()

    assert world.states[-1] == state


@pytest.mark.parametrize(
    ("restart", "code", "state", "counts"),
    [
        ("Never", 137, "Failed", (0, 0)),
        ("OnFailure", 1, "Restarting", (1, 1)),
        ("Always", 1, "Restarting", (1, 1)),
        ("ExitCode", 127, "Failed", (0, 0)),
        ("ExitCode", 128, "Restarting", (1, 1)),
    ],
)
def test_the_restart_policy_decides_what_a_failed_pod_does(restart, code, state, counts):
    world = launched(restart=restart)
    before = world.uids()
    world.exit("j-worker-1", code)

    world.settle()

    assert (world.states[-1], world.counts) == (state, counts)
    replaced = [name for name, uid in world.uids().items() if uid != before[name]]
    assert replaced == (["j-worker-1"] if state == "Restarting" else [])


@pytest.mark.parametrize(
    ("options", "pod", "code", "expected"),
    [
        ({}, None, None, "PyTorchJob j is running."),
        ({"master": False}, None, None, "PyTorchJob ns/j is running."),
        ({"master": False, "workers": 1}, 0, 0, "PyTorchJob ns/j successfully completed."),
        ({}, 0, 1, "PyTorchJob j is restarting because 1 Worker replica(s) failed."),
        ({"restart": "Never"}, 0, 1, "PyTorchJob j is failed because 1 Worker replica(s) failed."),
        ({"restart": "ExitCode"}, 0, 1, 'job "j" is failing because "Worker" replica(s) failed.'),
    ],
)
def test_conditions_keep_the_words_that_dashboards_match(options, pod, code, expected):
    world = launched(**options)
    if pod is not None:
        world.exit(f"j-worker-{pod}", code)

    world.settle()

    assert message(world) == expected


def test_the_leaders_success_outranks_a_failure_seen_with_it():
    world = launched(restart="Never")
    world.exit("j-worker-0", 1)
    world.exit("j-master-0", 0)

    world.settle()

    assert world.states == ["Created", "Running=False", "Succeeded"]


def test_a_permanent_failure_outranks_a_restart_and_nothing_is_deleted():
    world = launched(roles={"Master": role(1, "OnFailure"), "Worker": role(1, "Never")})
    before = world.uids()
    world.exit("j-master-0", 1)
    world.exit("j-worker-0", 1)

    world.settle()

    assert (world.states[-1], world.uids()) == ("Failed", before)


def test_ending_clears_restarting_and_stamps_running_afresh():
    world = launched()
    world.now += timedelta(seconds=5)
    world.exit("j-master-0", 0)
    world.settle()
    stopped = world.status["conditions"][1]
    assert (stopped["status"], stopped["reason"]) == ("False", "PyTorchJobSucceeded")
    assert stopped["lastTransitionTime"] == jobs.stamp(world.now)

    world = launched()
    world.exit("j-worker-0", 1)
    world.settle()
    world.exit("j-master-0", 0)
    world.settle()
    assert world.states == ["Created", "Succeeded"]


def test_created_is_moved_to_the_front():
    late = [{"type": "Running", "status": "True"}, {"type": "Created", "status": "True"}]
    world = World(pytorch_job() | {"status": {"conditions": late}})

    world.settle()

    assert world.states == ["Created", "Running"]


def test_a_broken_init_container_is_judged_by_its_own_code():
    world = World(pytorch_job(restart="ExitCode"))
    world.settle()
    world.report("j-worker-0", jobs.init_failed("fetch", 2))

    world.settle()

    assert (world.states[-1], world.status["lastFailure"]["container"]) == ("Failed", "fetch")


def test_giving_up_on_a_master_that_runs_is_a_failure_like_any_other():
    world = World(pytorch_job(restart="Never"))
    world.settle()
    world.report("j-master-0", running())
    world.report("j-worker-0", jobs.init_failed("init-pytorch"))

    world.settle()

    assert world.states[-1] == "Failed"


@pytest.mark.parametrize("at_once", [False, True], ids=["seen", "unseen"])
@pytest.mark.parametrize(
    ("restart", "state", "counts"),
    [("Never", "Failed", (0, 0)), ("ExitCode", "Restarting", (1, 0))],
)
def test_a_deletion_is_a_disruption_whether_or_not_it_was_seen(at_once, restart, state, counts):
    world = launched(bound=True, restart=restart)
    world.delete("j-worker-0", force=at_once)

    world.settle()

    assert (world.states[-1], world.counts) == (state, counts)
    assert world.status["lastFailure"]["reason"] == "Deleted"


def test_a_pod_lost_before_it_ran_is_simply_created_again():
    world = World(pytorch_job(restart="Never"))
    world.settle()
    world.delete("j-worker-0")

    world.settle()

    assert (world.states, len(world.pods)) == (["Created"], 3)


def test_exiting_0_on_an_evictions_signal_is_no_success():
    world = launched(bound=True)
    world.delete("j-master-0")
    world.report("j-master-0", jobs.exited(0, at=world.now) | {"conditions": [EVICTED]})

    world.settle()

    assert world.states[-1] == "Restarting"
    assert world.status["lastFailure"]["reason"] == "EvictionByEvictionAPI"


@pytest.mark.parametrize(
    ("restart", "code", "state"),
    [
        ("Never", 0, "Succeeded"),
        ("Never", 1, "Failed"),
        ("OnFailure", 0, "Succeeded"),
        ("OnFailure", 1, "Running"),
        ("Always", 0, "Running"),
    ],
)
def test_an_injected_sidecar_gets_a_minute_and_then_the_declared_exits_decide(restart, code, state):
    world = launched(restart=restart)
    world.report("j-master-0", running(container(code=code, at=START), container("istio-proxy")))

    world.wait(59)
    assert world.states[-1] == "Running"
    world.wait(1)

    assert world.states[-1] == state


def test_a_declared_sidecar_must_finish_and_its_failure_counts():
    master = role(1, "Never")
    master["template"]["spec"]["containers"].append({"name": "upload", "image": "u"})
    world = launched(roles={"Master": master})
    done = container(code=0, at=START)
    world.report("j-master-0", running(done, container("upload")))
    world.wait(3600)
    assert world.states[-1] == "Running"

    world.report("j-master-0", running(done, container("upload", code=3)) | {"phase": "Failed"})
    world.settle()

    assert (world.states[-1], world.status["lastFailure"]["container"]) == ("Failed", "upload")


def test_an_injected_sidecars_failure_does_not_undo_a_success():
    world = launched(restart="Never")
    ends = running(container(code=0), container("istio-proxy", code=137))
    world.report("j-master-0", ends | {"phase": "Failed"})

    world.settle()

    assert world.states[-1] == "Succeeded"


def test_the_first_rank_to_fail_is_named_even_if_it_is_heard_of_last():
    world = launched(bound=True, restart="Never")
    world.now += timedelta(seconds=10)
    world.exit("j-master-0", 1, message="connection reset")
    world.settle()

    world.exit("j-worker-1", 1, ago=2, message="x" * 5000 + "é" * 600 + "CUDA error")
    world.settle()

    failure = world.status["lastFailure"]
    assert failure["pod"] == "j-worker-1"
    assert failure["message"].endswith("éCUDA error")
    assert len(failure["message"].encode()) <= 1024


def test_peers_that_a_failure_takes_down_are_not_named_and_share_its_delay():
    world = launched(workers=12)
    for index in range(12):
        world.exit(f"j-worker-{index}", 1)
        world.wait(1)

    assert world.status["lastFailure"]["pod"] == "j-worker-0"
    assert (len(world.pods), world.counts) == (13, (12, 12))
    assert "waiting" not in world.status


def test_restarts_wait_ever_longer_until_the_job_has_run_for_ten_minutes():
    world, delays = launched(), []

    def crash():
        world.exit("j-worker-0", 1)
        plan = world.settle()
        delay = (plan.next_run - world.now).total_seconds() if plan.next_run else 0
        assert ("j-worker-0" in world.pods) == (delay == 0)
        assert world.status.get("waiting", {}).get("reason") == ("BackOff" if delay else None)
        world.wait(delay)
        delays.append(delay)
        world.launch()

    for _ in range(12):
        crash()
    world.wait(600)
    crash()

    assert delays == [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 0]


@pytest.mark.parametrize(
    ("limit", "restarts", "state"),
    [(0, 0, "Running"), (0, 1, "Failed"), (1, 1, "Failed"), (3, 2, "Running"), (3, 3, "Failed")],
)
def test_restarts_in_place_fail_the_job_on_reaching_the_limit(limit, restarts, state):
    world = launched(backoffLimit=limit)
    for name in list(world.pods)[:restarts]:
        world.report(name, jobs.restarted(1))

    world.settle()

    assert (world.states[-1], world.counts) == (state, (restarts, restarts))


def test_restarts_in_place_are_remembered_after_their_pod_is_replaced():
    world = launched(backoffLimit=4)
    world.report("j-worker-0", jobs.restarted(2, message="boom"))
    world.settle()
    assert world.status["lastFailure"]["message"] == "boom"
    world.delete("j-worker-0")
    world.launch()

    world.report("j-worker-0", jobs.restarted(2))
    world.settle()

    assert (world.states[-1], world.counts) == ("Failed", (5, 4))


@pytest.mark.parametrize(("name", "state"), [("fetch", "Failed"), ("init-pytorch", "Created")])
def test_a_crash_looping_init_container_counts_unless_it_only_waits_for_the_master(name, state):
    world = World(pytorch_job(backoffLimit=2))
    world.settle()
    init = container(name, restarts=2) | {"lastState": container(name, code=1)["state"]}
    world.report("j-worker-0", {"phase": "Pending", "initContainerStatuses": [init]})

    world.settle()

    assert world.states[-1] == state


def test_each_transition_is_announced_once():
    world = launched(restart="Never")
    world.exit("j-worker-0", 3)

    world.settle()
    world.wait(3600)

    assert [(e.reason, e.warning) for e in world.events] == [
        ("ExitedWithCode", False),
        ("PyTorchJobFailed", True),
    ]
    assert world.events[0].message == "Pod: ns.j-worker-0 exited with code 3"
    assert world.events[1].message.startswith(message(world))
    assert "j-worker-0 exited with code 3" in world.events[1].message


def test_a_gang_that_its_scheduler_has_given_up_on_starts_again_once_and_at_no_cost():
    world = World(pytorch_job(restart="Never", backoffLimit=0))
    world.settle()
    for pod in world.pods.values():
        pod["spec"]["nodeName"] = "node"
    before = world.uids()
    world.seen["gang"] = GangStatus(hold_pods=True, queued=True, restart="its PodGroup is stuck")
    assert SyncCompanions(wanted=False) in world.plan().actions

    assert SyncCompanions(wanted=True) in world.settle().actions
    world.reap()
    world.seen["gang"] = GangStatus()
    world.settle()

    assert (message(world), world.counts) == (
        "job j is restarting because its PodGroup is stuck.",
        (1, 0),
    )
    assert world.uids().keys() == before.keys()
    assert not set(world.uids().values()) & set(before.values())
