"""The traits of roles, as an MPIJob has them: a launcher that needs workers which never exit."""

import pytest

from tests.support import jobs
from tests.support.mpi import GANG, VERSIONS, mpi_job, mpi_role
from tests.support.world import World
from trainop.jobs import Settings
from trainop.jobs.model.objects import Pod
from trainop.jobs.reconcile.progress import logs_of
from trainop.kinds.mpi import MPI
from trainop_api import RunPolicyDefaults

LAUNCHER, WORKERS = "j-launcher", ["j-worker-0", "j-worker-1"]
LOST_DAEMON = "step 3\n------\nORTE has lost communication with a remote daemon.\n\n  HNP daemon\n"
NOT_READY = [{"type": each, "status": "False"} for each in ("Ready", "ContainersReady")]


def world_of(*arguments, **options):
    world = World(mpi_job(*arguments, **options), kind=MPI())
    world.settle()
    return world


def run(world, *names, **status):
    for name in names:
        world.pods[name]["spec"]["nodeName"] = f"node-of-{name}"
        world.report(name, jobs.running(jobs.container("mpi")) | status)
    world.settle()


def stopped(world):
    return [name for name, pod in world.pods.items() if pod["spec"].get("activeDeadlineSeconds")]


def deleted(world):
    return [name for name, pod in world.pods.items() if "deletionTimestamp" in pod["metadata"]]


@pytest.mark.parametrize(("version", "state"), [("v2beta1", "Created"), ("v1", "Running")])
def test_only_over_ssh_does_running_need_every_worker(version, state):
    world = world_of(version)
    run(world, LAUNCHER, WORKERS[0])
    assert world.states[-1] == state
    run(world, WORKERS[1])
    assert world.states[-1] == "Running"
    assert list(world.services) == ["j"] * (version == "v2beta1")


def test_wait_for_workers_ready_creates_the_launcher_last_in_every_attempt():
    world = world_of(spec={"launcherCreationPolicy": "WaitForWorkersReady"}, failurePolicy=GANG)
    run(world, WORKERS[0])
    run(world, WORKERS[1], conditions=NOT_READY)

    assert list(world.pods) == WORKERS
    assert world.status["waiting"]["reason"] == "RoleNotReady"
    assert world.status["waiting"]["message"] == "Launcher waits for j-worker-1 to be ready"
    run(world, WORKERS[1])
    run(world, LAUNCHER)
    assert (world.states[-1], world.status.get("waiting")) == ("Running", None)

    world.exit(LAUNCHER, 1)
    world.settle()
    world.wait(3)
    world.reap()
    world.settle()
    assert (list(world.pods), world.counts) == (WORKERS, (1, 1))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("policy", [{}, {"failurePolicy": GANG}])
@pytest.mark.parametrize("late", [None, NOT_READY], ids=["pending", "not ready"])
def test_a_launcher_that_fails_before_its_workers_are_ready_is_replaced_for_free(
    version, policy, late
):
    world = world_of(version, launcher=mpi_role(1, "Never"), backoffLimit=0, **policy)
    run(world, LAUNCHER, WORKERS[0])
    if late:
        run(world, WORKERS[1], conditions=late)
    before = world.uids()

    world.exit(LAUNCHER, 255)
    world.settle()

    assert world.counts == (1, 0)
    assert [name for name, uid in world.uids().items() if uid != before[name]] == [LAUNCHER]


@pytest.mark.parametrize(("ready_after", "counted"), [(1, 0), (0, 1)])
def test_a_restart_of_the_launchers_container_counts_once_the_workers_were_ready(
    ready_after, counted
):
    world = world_of()
    crashed = world.now
    world.wait(ready_after)
    ready = {
        "type": "ContainersReady",
        "status": "True",
        "lastTransitionTime": jobs.stamp(world.now),
    }
    run(world, *WORKERS, conditions=[ready])

    world.report(LAUNCHER, jobs.restarted(1, at=crashed))
    world.settle()

    assert world.counts == (1, counted)


@pytest.mark.parametrize("pod", [LAUNCHER, WORKERS[1]])
def test_over_ssh_never_means_six_replacements(pod):
    world = world_of(launcher=mpi_role(1, "Never"))
    for failures in range(7):
        world.launch()
        assert (world.states[-1], world.counts) == ("Running", (failures, failures))
        world.exit(pod, 1)
        world.settle()
        world.wait(100)

    assert world.states[-1] == "Failed"
    assert "backoff limit" in world.status["conditions"][-1]["message"]


def test_the_administrators_backoff_limit_goes_before_the_six():
    settings = Settings(RunPolicyDefaults(backoff_limit=2))
    assert World(mpi_job(), settings, MPI()).launch().job.policy.backoff_limit == 2


@pytest.mark.parametrize(("restart", "state"), [(None, "Failed"), ("ExitCode", "Restarting")])
def test_over_exec_the_restart_policy_means_what_it_does_for_other_kinds(restart, state):
    world = world_of("v1", launcher=mpi_role(1, restart)).launch()
    world.exit(LAUNCHER, 137)
    world.settle()

    assert world.status["conditions"][-1]["reason"] == f"MPIJob{state}"


@pytest.mark.parametrize("policy", [{}, {"failurePolicy": GANG}], ids=["Pod", "Gang"])
@pytest.mark.parametrize("order", ["launcher first", "worker first", "together"])
def test_a_killed_worker_is_the_one_cause_though_the_launcher_exits_too(policy, order):
    world = world_of(launcher=mpi_role(1, "Never"), **policy).launch(bound=True)
    world.logs[LAUNCHER] = LOST_DAEMON
    exits = [(LAUNCHER, 205), (WORKERS[1], 137)]

    for name, code in reversed(exits) if order == "worker first" else exits:
        world.exit(name, code)
        if order != "together":
            world.wait(0)
            world.wait(1)
    world.settle()
    world.wait(3)

    assert [each["pod"] for each in world.status["history"]] == [WORKERS[1]]
    assert world.status["countedRestarts"] == 1


def test_a_launcher_that_notices_a_loss_only_after_the_replacement_is_not_counted():
    world = world_of().launch()
    world.logs[LAUNCHER] = LOST_DAEMON
    world.delete(WORKERS[1])
    world.launch()
    world.pods[LAUNCHER]["spec"]["nodeName"] = "node"

    world.report(LAUNCHER, jobs.restarted(1, at=world.now))
    world.settle()

    assert (world.counts, world.status["lastFailure"]["pod"]) == ((2, 0), WORKERS[1])


def test_workers_that_exit_by_themselves_end_nothing():
    world = world_of(failurePolicy=GANG).launch()
    for name in WORKERS:
        world.exit(name, 0)
    world.settle()

    assert (world.states[-1], world.counts) == ("Running", (0, 0))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("code", [0, 1])
@pytest.mark.parametrize(
    ("policy", "stops", "deletes"),
    [(None, WORKERS, []), ("Running", [], WORKERS), ("All", [], WORKERS), ("None", [], [])],
)
def test_at_any_ending_the_workers_go_and_the_launcher_stays(version, code, policy, stops, deletes):
    clean = {"cleanPodPolicy": policy} if policy else {}
    where = {"spec": clean} if version == "v1" else clean
    world = world_of(version, launcher=mpi_role(1, "Never"), backoffLimit=0, **where)
    world.launch(bound=True).exit(LAUNCHER, code)
    world.settle()

    assert world.states[-1] == ("Failed" if code else "Succeeded")
    assert (stopped(world), deleted(world), LAUNCHER in world.pods) == (stops, deletes, True)


@pytest.mark.parametrize("policy", ["None", "All"])
def test_a_deadline_stops_the_launcher_and_keeps_its_log(policy):
    world = world_of(cleanPodPolicy=policy, activeDeadlineSeconds=5).launch(bound=True)
    world.wait(5)

    assert (stopped(world), LAUNCHER in deleted(world)) == ([LAUNCHER], False)


def test_only_the_launchers_log_shows_progress():
    world = world_of().launch()
    assert [each.pod for each in logs_of(world.job, world.owned(Pod))] == [LAUNCHER]


def test_a_scale_down_goes_by_a_workers_name_and_not_by_its_shifted_label():
    world = world_of(spec={"runLauncherAsWorker": True}).launch(bound=True)
    world.exit(LAUNCHER, 0)
    world.settle()

    assert deleted(world) == []


@pytest.mark.parametrize(("command", "warns"), [("mpirun", True), ("discover_hosts.sh", False)])
def test_a_launcher_that_discovers_its_hosts_may_be_resized(command, warns):
    world = world_of("v1", launcher=mpi_role(container={"command": [command]})).launch()
    world.manifest["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] = 3
    world.edit()
    world.settle()

    assert (len(world.pods), "ResizedWhileRunning" in world.reasons()) == (4, warns)


def test_too_many_hosts_wait_until_the_job_is_smaller():
    world = world_of(worker=mpi_role(5000))
    assert (world.pods, world.status["waiting"]["reason"]) == ({}, "InvalidSpec")

    world.manifest["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] = 1
    world.edit()
    assert world.launch().states[-1] == "Running"


def test_a_job_that_mpi_operator_started_gets_no_second_launcher_until_it_is_resumed():
    status = {"startTime": jobs.stamp(), "conditions": [{"type": "Running", "status": "True"}]}
    world = World(mpi_job() | {"status": status}, kind=MPI())
    world.settle()
    world.wait(600)

    assert world.pods == {}
    assert "belongs to the batch Job j-launcher" in world.status["waiting"]["message"]
    for suspend in (True, False):
        world.edit(suspend=suspend)
        world.settle()
    assert (len(world.pods), world.status["transport"]) == (3, "SSH")
