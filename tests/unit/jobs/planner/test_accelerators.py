"""`status.accelerators` gives each second of each held accelerator to one use."""

from datetime import timedelta

import pytest

from tests.support import jobs
from tests.support.world import World, actions_of
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.accelerators import MAX_RESOURCES, held_by
from trainop.jobs.planner.inputs import GangStatus, LogActivity
from trainop.jobs.planner.plan import SaveStatus
from trainop_api import Accelerators

GPU = "nvidia.com/gpu"


def record(world):
    return Accelerators.model_validate(world.status["accelerators"])


def spent(world):
    return {use.value: n for use, n in record(world).seconds(world.now)[GPU].items() if n}


def bind(world, *pods):
    for name in pods or world.pods:
        world.pods[name]["spec"]["nodeName"] = "node"
    world.settle()


def trained_for(seconds, **options):
    """Two pods of 8 GPUs, which start for 10 s."""
    world = World(jobs.gpu_job(restart="OnFailure", **options))
    world.settle()
    bind(world)
    world.wait(10)
    world.launch().wait(seconds)
    return world


def test_a_job_without_accelerators_has_no_record():
    assert "accelerators" not in World(jobs.pytorch_job()).launch(bound=True).status


@pytest.mark.parametrize("gang", [GangStatus(), GangStatus(queued=True)])
def test_a_partial_gang_holds_only_what_has_a_node(gang):
    world = World(jobs.gpu_job(workers=4), gang=gang)
    world.settle()
    world.wait(100)
    bind(world, "j-worker-0", "j-worker-1")
    world.wait(60)
    assert (record(world).holding, spent(world)) == (f"16 {GPU}", {"Starting": 16 * 60})


def test_a_steady_job_costs_no_write():
    world = trained_for(100)
    world.now += timedelta(hours=1)
    assert world.writes(world.plan()) == []
    assert spent(world) == {"Starting": 160, "Training": 16 * 3700}


def test_a_pod_that_gets_a_node_is_only_progress():
    world = World(jobs.gpu_job())
    world.settle()
    world.pods["j-master-0"]["spec"]["nodeName"] = "node"
    [save] = actions_of(world.plan(), SaveStatus)
    assert save.progress_only


def test_pods_that_outlive_the_job_are_leftovers_until_they_end():
    world = trained_for(100)
    world.exit("j-master-0", 0)
    world.settle()
    world.wait(50)
    assert (record(world).held, record(world).activity) == ({GPU: 8}, "Leftover")
    world.exit("j-worker-0", 0)
    world.settle()
    world.wait(500)
    assert spent(world) == {"Starting": 160, "Training": 1600, "Leftover": 400}
    assert world.status["accelerators"].keys() == {"resources"}


def test_a_suspended_job_holds_its_accelerators_until_its_pods_are_gone():
    world = trained_for(100)
    world.edit(suspend=True)
    world.settle()
    world.wait(30)
    world.reap()
    world.settle()
    world.wait(900)
    assert spent(world) == {"Starting": 160, "Training": 1600, "Leftover": 480}


def test_recovery_counts_from_the_exit_even_if_it_is_seen_late():
    world = trained_for(100, failurePolicy={"restartScope": "Gang"})
    world.exit("j-worker-0", 1, ago=30)
    world.logs["j-worker-0"] = "ValueError: bad shard\n"
    world.settle()
    world.wait(20)
    assert spent(world) == {"Starting": 160, "Training": 16 * 70, "Recovering": 16 * 30 + 8 * 20}


def test_a_stall_is_taken_out_of_training():
    world = trained_for(100, failurePolicy={"stallTimeoutSeconds": 60})
    for logs in (LogActivity(logged_by="j-master-0/pytorch"), LogActivity(silent=True)):
        world.seen["logs"] = logs
        world.settle()
    assert spent(world) == {"Starting": 160, "Training": 16 * 40, "Stalled": 16 * 60}


def test_an_edited_template_changes_nothing_that_running_pods_hold():
    world = trained_for(100)
    world.manifest["spec"]["pytorchReplicaSpecs"]["Worker"] = jobs.gpu_role(1, 1, "OnFailure")
    world.edit()
    world.settle()
    assert record(world).held == {GPU: 16}


@pytest.mark.parametrize("missing", [["accelerators"], ["accelerators", "goodput"]])
def test_a_job_of_an_earlier_release_counts_since_it_came_up(missing):
    world = trained_for(100)
    for field in missing:
        del world.status[field]
    pods = world.uids()
    world.settle()
    assert (spent(world), world.uids()) == ({"Training": 1600}, pods)


def test_absurd_requests_still_give_a_status_that_can_be_stored():
    limits = {f"example.com/r{number}": "9E" for number in range(100)}
    role = jobs.role(2, container={"resources": {"limits": limits}})
    world = World(jobs.pytorch_job(roles={"Worker": role})).launch(bound=True)
    world.wait(10**9)
    for name in world.pods:
        world.exit(name, 0)
    world.settle()
    resources = world.status["accelerators"]["resources"]
    assert len(resources) == MAX_RESOURCES
    assert max(n for each in resources.values() for n in each.values()) == 2**63 - 1


def asks(sidecar=False, **limits):
    named = {name.replace("_", "/"): amount for name, amount in limits.items()}
    return {"resources": {"limits": named}, "restartPolicy": "Always" if sidecar else ""}


@pytest.mark.parametrize(
    ("containers", "init", "held"),
    [
        ([asks(cpu="4", memory="1Gi"), {}], [], {}),
        ([{"resources": {"limits": {"hugepages-2Mi": "1Gi", "kubernetes.io/x": "1"}}}], [], {}),
        ([asks(amd_gpu="0")], [], {}),
        ([asks(amd_gpu="2", rdma_hca="1k"), asks(amd_gpu=1)], [], {"amd/gpu": 3, "rdma/hca": 1000}),
        ([asks(amd_gpu="2")], [asks(amd_gpu="1")], {"amd/gpu": 2}),
        ([asks(amd_gpu="2")], [asks(True, amd_gpu="1"), asks(amd_gpu="4")], {"amd/gpu": 5}),
    ],
)
def test_a_pod_holds_what_the_scheduler_counts(containers, init, held):
    spec = {"nodeName": "node", "containers": containers, "initContainers": init}
    assert held_by([Pod.model_validate({"spec": spec})]) == held
