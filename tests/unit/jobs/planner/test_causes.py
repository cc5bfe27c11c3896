"""What the status says about a failure, and which rank is blamed for it."""

import pytest

from tests.support import jobs
from tests.support.jobs import pytorch_job
from tests.support.logs import LOST, raised, steps, torchrun_failed
from tests.support.world import World, actions_of
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.status import load_state
from trainop.jobs.planner import plan as actions
from trainop.jobs.planner import plan_job
from trainop.jobs.planner.inputs import FailureLogs, LogActivity, Observed

GANG = {"restartScope": "Gang"}
BUG = "ValueError: NaN in batch 17"
NO_MODULE = "ModuleNotFoundError: No module named 'flash_attn'"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
POLICIES = pytest.mark.parametrize("policy", [None, {}, GANG], ids=["none", "empty", "gang"])


def launched(restart="Never", **policy):
    return World(pytorch_job(restart=restart, **policy)).launch(bound=True)


def crash(world, pod, exception, code=1, **details):
    world.logs[pod] = raised(exception)
    world.exit(pod, code, **details)
    world.settle()


def cause(world):
    last = world.status.get("lastFailure", {})
    return last.get("pod"), last.get("category")


@POLICIES
def test_the_exception_replaces_torchruns_wrapper(policy):
    world = launched(failurePolicy=policy)
    world.logs["j-worker-0"] = steps(3) + raised(BUG) + torchrun_failed(1)
    world.exit("j-worker-0", 1, message=torchrun_failed(1))
    world.settle()
    world.wait(2)

    last = world.status["lastFailure"]
    assert (last["message"].splitlines()[-1], last["summary"]) == (BUG, BUG)
    assert "in fit" in last["message"] and "ChildFailedError" not in last["message"]
    assert cause(world) == ("j-worker-0", "Exception")
    assert not any("NaN" in event.message for event in world.events)


@pytest.mark.parametrize(
    ("log", "code", "reason", "category", "ending"),
    [
        (torchrun_failed(-9), 1, None, "Signal", "A worker process was killed by SIGKILL"),
        (raised(LOST), 139, None, "Signal", "The container was killed by SIGSEGV"),
        (raised(BUG), 137, "OOMKilled", "HostOutOfMemory", "The container was killed by SIGKILL"),
        (steps(3), 3, None, "Unknown", "its own words"),
        (None, 137, None, "Signal", "its own words"),
    ],
)
def test_with_no_exception_the_message_names_the_signal(log, code, reason, category, ending):
    world = launched()
    world.logs |= {"j-worker-0": log} if log else {}
    world.exit("j-worker-0", code, reason=reason, message="its own words")
    world.settle()

    assert cause(world) == ("j-worker-0", category)
    assert world.status["lastFailure"]["message"].endswith(ending)


def test_an_unreadable_log_leaves_the_termination_message_which_gives_the_category():
    world = launched()
    world.exit("j-worker-0", 1, message=steps(2) + raised(NO_MODULE))
    world.settle()

    assert cause(world) == ("j-worker-0", "MissingModule")
    assert world.status["lastFailure"]["message"] == steps(2) + raised(NO_MODULE)


@pytest.mark.parametrize("overdue", [False, True])
def test_nothing_is_decided_or_deleted_until_the_log_is_read_or_overdue(overdue):
    world = launched(cleanPodPolicy="All")
    world.exit("j-worker-0", 1)
    logs = FailureLogs(overdue=overdue)
    observed = Observed(world.owned(Pod), world.owned(Service), failure_logs=logs)

    plan = plan_job(world.job, load_state(world.job), observed, world.now)

    assert bool(actions_of(plan, actions.ReadFailureLogs)) is not overdue
    assert bool(actions_of(plan, actions.DeletePods)) is plan.state.finished is overdue


@POLICIES
def test_victims_wait_for_a_culprit_that_is_slow_to_exit(policy):
    world = launched(failurePolicy=policy)
    crash(world, "j-master-0", LOST)
    crash(world, "j-worker-0", LOST)
    world.wait(59)
    assert (world.states[-1], cause(world)) == ("Running", (None, None))
    assert "activeDeadlineSeconds" not in world.pods["j-worker-1"]["spec"]

    crash(world, "j-worker-1", BUG)

    assert (world.states[-1], cause(world)) == ("Failed", ("j-worker-1", "Exception"))
    assert [each["pod"] for each in world.status["history"]] == ["j-worker-1"]


@POLICIES
def test_with_no_culprit_in_a_minute_the_status_says_so(policy):
    world = launched(failurePolicy=policy)
    crash(world, "j-master-0", LOST)

    world.wait(60)

    assert (world.states[-1], cause(world)) == ("Failed", ("j-master-0", "LostPeer"))
    first, *_, last = world.status["lastFailure"]["message"].splitlines()
    assert first.startswith("No culprit was found") and "j-worker-0, j-worker-1" in first
    assert last == LOST


def test_when_all_ranks_are_victims_nothing_is_waited_for_and_no_node_is_avoided():
    world = launched("OnFailure", failurePolicy=GANG | {"avoidNodeAfterFailures": 1})
    for pod in list(world.pods):
        crash(world, pod, LOST)

    assert (world.counts, cause(world)) == ((1, 1), ("j-master-0", "LostPeer"))
    assert "nodeFailures" not in world.status


def test_a_victim_of_a_pod_that_was_already_replaced_is_not_blamed_or_waited_for():
    world = launched("ExitCode")
    crash(world, "j-worker-0", BUG, code=137)
    world.launch(bound=True)

    crash(world, "j-master-0", LOST, code=134)

    assert (world.counts, cause(world)) == ((2, 2), ("j-worker-0", "Signal"))


@pytest.mark.parametrize(
    ("exception", "state", "counts"),
    [(NO_MODULE, "Failed", (0, 0)), (ECC, "Restarting", (1, 0)), (BUG, "Restarting", (1, 1))],
)
def test_a_rule_judges_the_culprits_category_and_not_a_victims(exception, state, counts):
    rules = [
        {"action": "FailJob", "onCategories": ["MissingModule", "LostPeer"]},
        {"action": "Ignore", "onCategories": ["GPUFault"]},
    ]
    world = launched("OnFailure", failurePolicy=GANG | {"rules": rules})
    crash(world, "j-master-0", LOST)
    world.wait(10)

    crash(world, "j-worker-1", exception)

    assert (world.states[-1], world.counts) == (state, counts)


@pytest.mark.parametrize(
    ("action", "state", "counts"),
    [(None, "Restarting", (1, 1)), ("Ignore", "Restarting", (1, 0)), ("FailJob", "Failed", (0, 0))],
)
def test_an_attempt_that_never_logs_is_a_hang_which_a_rule_can_match(action, state, counts):
    rules = [{"action": action, "onCategories": ["Hang"]}] if action else None
    world = launched("OnFailure", failurePolicy={"firstProgressTimeoutSeconds": 9, "rules": rules})

    world.seen["logs"] = LogActivity(never_logged=True)
    for _, write in world.writes(world.plan()):
        write()

    assert (world.states[-1], world.counts) == (state, counts)
    assert (cause(world), world.status["currentReason"]) == ((None, "Hang"), "NoProgress")


def test_a_first_line_ends_the_first_progress_timeout():
    world = launched(failurePolicy={"firstProgressTimeoutSeconds": 9})
    world.seen["logs"] = LogActivity(logged_by="j-master-0/pytorch")
    world.settle()

    world.seen["logs"] = LogActivity(never_logged=True, silent=True)
    world.settle()

    assert world.states[-1] == "Running"


@pytest.mark.parametrize(("limit", "state"), [(None, "Running"), (1, "Failed")])
def test_among_containers_that_the_kubelet_restarts_the_late_culprit_is_named(limit, state):
    world = launched("OnFailure", backoffLimit=limit)
    for pod, exception in (("j-master-0", LOST), ("j-worker-1", BUG), ("j-worker-0", LOST)):
        world.logs[pod] = raised(exception)
        world.report(pod, jobs.restarted(1, at=world.now))
        world.settle()
        world.wait(15)

    assert (world.states[-1], cause(world)) == (state, ("j-worker-1", "Exception"))
    assert [each["message"] for each in world.status["history"]] == [BUG]


def test_a_finished_jobs_cause_is_not_lost_to_a_victim_whose_log_is_no_longer_known():
    world = launched()
    crash(world, "j-master-0", LOST)
    world.wait(5)
    crash(world, "j-worker-1", BUG)

    world.logs.clear()
    world.wait(1)

    assert cause(world) == ("j-worker-1", "Exception")
