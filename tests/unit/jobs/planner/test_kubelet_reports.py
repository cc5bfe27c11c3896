"""Pod statuses as real kubelets and API servers word them, oddities included."""

from datetime import timedelta

import pytest

from tests.support import jobs
from tests.support.jobs import container, pytorch_job, role, running, stamp
from tests.support.world import START, World
from trainop.jobs.model.objects import Pod
from trainop.jobs.reconcile.runtime_state import PodHistory


def later(seconds):
    return START + timedelta(seconds=seconds)


def launched(**options):
    world = World(pytorch_job(**options)).launch(bound=True)
    world.now = later(100)
    return world


def by_kubelet(at):
    """The kubelet adds this condition, and dates it, only once the containers have stopped."""
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
    return {"conditions": [condition | {"lastTransitionTime": stamp(at)}]}


@pytest.mark.parametrize(
    "ending",
    [
        {"phase": "Failed", "reason": "Evicted"} | by_kubelet(later(100)),
        {"phase": "Succeeded"} | by_kubelet(later(100)),
    ],
    ids=["node pressure", "node shutdown"],
)
def test_exiting_0_when_the_kubelet_stops_the_pod_is_no_success(ending):
    world = launched()
    world.report("j-master-0", jobs.exited(0, at=later(98)) | ending)

    world.settle()

    assert (world.states[-1], world.counts) == ("Restarting", (1, 0))


@pytest.mark.parametrize("restart", ["OnFailure", "ExitCode"])
@pytest.mark.parametrize("code", [0, 1, 137, None])
@pytest.mark.parametrize("reason", ["Evicted", "DeadlineExceeded"])
def test_a_pod_over_its_own_limit_is_a_counted_failure_in_the_kubelets_words(reason, code, restart):
    world = launched(restart=restart, backoffLimit=1)
    said = {"phase": "Failed", "reason": reason, "message": "usage exceeds the limit 1Mi"}
    ending = ({} if code is None else jobs.exited(code, at=later(98), message="log")) | said
    world.report("j-master-0", ending)

    world.settle()

    assert (world.states[-1], world.counts) == ("Restarting", (1, 1))
    failure = world.status["lastFailure"]
    assert (failure["reason"], failure["message"]) == (reason, said["message"])
    world.report("j-master-0", ending)
    world.settle()
    assert world.states[-1] == "Failed"


def test_a_pod_that_its_node_rejects_is_replaced_at_no_cost():
    world = launched(backoffLimit=0)
    world.report("j-worker-0", {"phase": "Failed", "reason": "UnexpectedAdmissionError"})

    world.settle()

    assert (world.states[-1], world.counts) == ("Restarting", (1, 0))


def test_the_restart_that_a_kubelet_makes_up_for_an_evicted_pod_is_not_counted():
    world = launched(backoffLimit=0)
    unknown = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
    lost = container(restarts=1) | {"state": unknown, "lastState": unknown}
    evicted = {"phase": "Failed", "reason": "Evicted", "containerStatuses": [lost]}
    world.report("j-worker-0", evicted | by_kubelet(world.now))

    world.settle()

    assert (world.states[-1], world.counts) == ("Restarting", (1, 0))
    assert "ContainerStatusUnknown" not in world.reasons()


def test_a_deleted_pod_that_exits_0_is_no_success_though_its_last_state_dates_the_deletion_later():
    world, history = launched(failurePolicy={"restartScope": "Gang"}), PodHistory()
    world.seen["departed"] = history.departed
    body = world.pods["j-master-0"]
    before = Pod.model_validate(body)
    world.delete("j-master-0")
    history.record_change(before, terminating := Pod.model_validate(body))
    world.settle()

    world.exit("j-master-0", 0)
    body["metadata"] |= {"deletionTimestamp": stamp(later(101)), "deletionGracePeriodSeconds": 0}
    history.record_change(terminating, last := Pod.model_validate(body))
    history.record_change(last, None)
    world.reap()
    world.wait(2)

    assert (world.states[-1], world.counts) == ("Restarting", (1, 0))


def test_a_replica_that_only_an_injected_sidecar_held_open_has_succeeded_when_it_is_deleted():
    world = launched(restart="Never")
    world.report("j-master-0", running(container(code=0, at=later(90)), container("istio-proxy")))
    world.watch("j-master-0")
    world.settle()

    world.delete("j-master-0")
    world.settle()

    assert world.states[-1] == "Succeeded"


def test_a_failed_init_container_is_judged_and_not_the_sidecar_that_was_stopped_with_it():
    world = World(pytorch_job(restart="ExitCode"))
    world.settle()
    ends = [container("istio-proxy", code=143, at=START), container("fetch", code=2, at=START)]
    world.report("j-worker-0", {"phase": "Failed", "initContainerStatuses": ends})

    world.settle()

    assert (world.states[-1], world.status["lastFailure"]["container"]) == ("Failed", "fetch")


@pytest.mark.parametrize(("gave_up", "counts"), [(10, (1, 0)), (30, (1, 1))])
def test_a_wait_that_ended_before_the_master_ran_is_free_however_late_it_restarts(gave_up, counts):
    world = World(pytorch_job())
    world.settle()
    world.report("j-master-0", running(container(at=later(20))))
    crash = container(code=1, at=later(gave_up))["state"]
    wait = container("init-pytorch", restarts=1) | {"lastState": crash}
    world.report("j-worker-0", {"phase": "Pending", "initContainerStatuses": [wait]})

    world.wait(40)

    assert world.counts == counts


@pytest.mark.parametrize("together", [True, False], ids=["one pass", "two passes"])
@pytest.mark.parametrize("restart", ["OnFailure", "ExitCode", "Never"])
def test_a_killed_rank_is_named_before_a_peer_that_failed_in_the_same_second(restart, together):
    world = launched(restart=restart)
    for name, code in (("j-master-0", 134), ("j-worker-1", 137)):
        if restart == "OnFailure":
            world.report(name, jobs.restarted(1, code, at=world.now))
        else:
            world.exit(name, code)
        if not together:
            world.settle()

    world.settle()

    assert world.status["lastFailure"]["pod"] == "j-worker-1"


def test_a_pod_that_the_failed_job_stopped_is_never_named():
    world = launched(restart="Never")
    world.exit("j-master-0", 1)
    world.settle()

    world.report("j-worker-0", jobs.exited(137, at=world.now) | {"reason": "DeadlineExceeded"})
    world.settle()

    assert world.status["lastFailure"]["pod"] == "j-master-0"


@pytest.mark.parametrize("evicted", [True, False], ids=["evicted", "vanished"])
def test_a_disruption_that_is_dated_late_is_not_displaced_by_a_peer_that_it_took_down(evicted):
    world = launched(restart="Never")
    world.exit("j-master-0", 1, ago=2)
    if evicted:
        world.report("j-worker-1", jobs.exited(143, at=later(97)) | by_kubelet(world.now))
    else:
        world.delete("j-worker-1", force=True)

    world.settle()

    assert (world.states[-1], world.status["lastFailure"]["pod"]) == ("Failed", "j-worker-1")


def test_a_container_that_cannot_start_is_a_counted_failure_with_the_runtimes_reason():
    world = World(pytorch_job(roles={"Master": role(1, "ExitCode")}, backoffLimit=0))
    world.settle()
    world.exit("j-master-0", 128, reason="StartError", message="exec: no such file")

    world.settle()

    assert (world.states[-1], world.status["lastFailure"]["reason"]) == ("Failed", "StartError")


@pytest.mark.parametrize("restart", ["OnFailure", "ExitCode", "Never"])
@pytest.mark.parametrize("scope", ["Pod", "Gang"])
def test_log_text_reaches_the_last_failure_and_nothing_else(restart, scope):
    world = launched(restart=restart, backoffLimit=1, failurePolicy={"restartScope": scope})
    if world.pods["j-worker-0"]["spec"]["restartPolicy"] == "OnFailure":
        world.report("j-worker-0", jobs.restarted(1, message="token=hunter2"))
    else:
        world.exit("j-worker-0", 137, message="token=hunter2")
    world.settle()

    world.wait(2)

    status = dict(world.status)
    assert status.pop("lastFailure")["message"] == "token=hunter2"
    assert "hunter2" not in f"{status}{world.events}"
