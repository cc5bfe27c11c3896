"""What holds under both Volcano and scheduler-plugins. The tests play only the kubelets."""

import contextlib

import pytest

from kubeloop.envtest import eventually
from tests.peers.gang_schedulers import (
    add_nodes,
    emptied_afterwards,
    has_phase,
    lose,
    scheduled,
    scheduler_plugins_cluster,
    start,
    volcano_cluster,
)
from tests.support.capacity import GPU
from tests.support.in_place_world import COMMAND, IN_PLACE
from tests.support.jobs import running
from tests.support.mpi import mpi_job
from tests.support.sharing import Node, gpu_job, gpu_role, uids
from tests.support.simulated_supervisor import ListeningSupervisor
from tests.support.trainjob import staged_runtime, train_job
from trainop.jobs.model.labels import ORDER
from trainop_api import MPIJob, PyTorchJob, TrainingRuntime, TrainJob

CLUSTERS = {"volcano": volcano_cluster, "scheduler-plugins": scheduler_plugins_cluster}


@pytest.fixture(scope="module", params=CLUSTERS)
async def shared_cluster(request):
    async with CLUSTERS[request.param]() as opened:
        yield opened


@pytest.fixture
async def cluster(shared_cluster):
    async with emptied_afterwards(shared_cluster):
        yield shared_cluster


def workers(name, count, **options):
    """Return a job that goes on until every worker has succeeded, and replaces those it loses."""
    job = gpu_job(name, count, **options)
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = "OnFailure"
    return job


async def test_a_job_is_queued_with_no_pod_scheduled_until_all_of_them_fit(cluster):
    await add_nodes(cluster, a=4)
    await cluster.submit(workers("first", 2))
    first = await start(cluster, "first", 2)

    await cluster.submit(gpu_job("second", 3, master=True))

    await cluster.wait_waiting("Queued", "second")
    assert not any(pod["spec"].get("nodeName") for pod in await cluster.live_pods("second"))
    for pod in first:
        await cluster.exit_pod(pod, code=0)
    await cluster.wait_state("Succeeded", "first")
    await start(cluster, "second", 4)
    await cluster.wait_waiting(None, "second")


@pytest.mark.parametrize("fate", ["kept", "deleted"])
async def test_a_lost_worker_is_replaced_after_another_has_succeeded(cluster, fate):
    await add_nodes(cluster, a=3)
    await cluster.submit(workers(fate, 3))
    done, lost, kept = await start(cluster, fate, 3)
    await cluster.exit_pod(done, code=0)
    await cluster.wait_object(
        PyTorchJob, fate, lambda job: job.status.replica_statuses["Worker"].succeeded
    )
    if fate == "deleted":
        await lose(cluster, done)

    await lose(cluster, lost)

    replacement, survivor = uids(await scheduled(cluster, fate, 2))
    assert replacement != lost.metadata.uid
    assert survivor == kept.metadata.uid


async def test_an_elastic_job_that_loses_a_node_takes_the_free_gpu(cluster):
    await add_nodes(cluster, a=4, b=4, c=4)
    await cluster.submit(workers("elastic", 12, elastic={"minReplicas": 2, "maxReplicas": 12}))
    pods = await start(cluster, "elastic", 12)
    await add_nodes(cluster, spare=1)

    await cluster.client.delete(Node, "c")
    await lose(cluster, *(pod for pod in pods if pod["spec"]["nodeName"] == "c"))

    after = await scheduled(cluster, "elastic", 9)
    new = [pod for pod in after if pod.metadata.uid not in uids(pods)]
    assert [pod["spec"]["nodeName"] for pod in new] == ["spare"]


async def test_an_elastic_job_starts_at_what_fits_above_its_minimum(cluster):
    await add_nodes(cluster, a=3)
    await cluster.submit(workers("partial", 6, elastic={"minReplicas": 2, "maxReplicas": 6}))
    pods = await start(cluster, "partial", 3)
    assert pods[0].metadata.name == "partial-worker-0", "it hosts the rendezvous"
    await cluster.wait_state("Running", "partial")


async def test_a_gang_restart_schedules_every_pod_again(cluster):
    await add_nodes(cluster, a=3)
    await cluster.submit(workers("gang", 3, failurePolicy={"restartScope": "Gang"}))
    done, crashed, _ = old = await start(cluster, "gang", 3)
    await cluster.exit_pod(done, code=0)
    await cluster.wait_object(
        PyTorchJob, "gang", lambda job: job.status.replica_statuses["Worker"].succeeded
    )

    await cluster.exit_pod(crashed, code=1)

    await cluster.wait_live_pods(0, "gang")
    assert not set(uids(await start(cluster, "gang", 3))) & set(uids(old))


async def counts_running(cluster, group, count):
    query = ("get", "podgroup", group, "-ojsonpath={.status.running}", "-n", cluster.namespace)
    return (await cluster.control_plane.kubectl(*query)).stdout == str(count)


async def test_a_restart_in_place_schedules_only_the_lost_pod_again(cluster):
    await add_nodes(cluster, a=3)
    await cluster.node(name="a")  # Only the pods of a Ready node are kept.
    manifest = workers("in-place", 3, failurePolicy=IN_PLACE)
    template = manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]
    template["spec"]["containers"][0] |= COMMAND
    await cluster.submit(manifest)
    supervisors = {}

    async def all_run(attempt):
        for pod in await cluster.live_pods("in-place"):
            uid, name = pod.metadata.uid, pod.metadata.name
            if uid in supervisors:
                supervisors[uid].follow(pod.metadata.annotations[ORDER])
                supervisors[uid].publish()
            elif pod["spec"].get("nodeName"):
                supervisors[uid] = ListeningSupervisor(uid)
                patch = await supervisors[uid].listen(pod.metadata.annotations)
                stack.callback(supervisors[uid].close)
                await cluster.patch(type(pod), name, patch)
                await cluster.report(name, running() | {"podIP": "127.0.0.1"})
        held = [each for each in supervisors.values() if each.order.get("hold")]
        count = sum((each.attempt, each.state) == (attempt, "running") for each in held)
        assert count == 3, await cluster.status("in-place")
        return True

    with contextlib.ExitStack() as stack:
        await eventually(lambda: all_run(0), 60)
        lost, *kept = await scheduled(cluster, "in-place", 3)
        await eventually(lambda: counts_running(cluster, "in-place", 3), 60)
        await lose(cluster, lost)
        # Survivors take a while to stop, so the scheduler sees the gang with a pod too few.
        await eventually(lambda: counts_running(cluster, "in-place", 2), 60)
        await eventually(lambda: all_run(1), 60)

    assert uids(await scheduled(cluster, "in-place", 3))[1:] == uids(kept)
    assert (await cluster.get(PyTorchJob, "in-place")).status.in_place_restarts == 1


async def test_a_job_that_started_without_the_gang_scheduler_gets_a_replacement(cluster):
    await add_nodes(cluster, a=3)
    await cluster.submit(workers("earlier", 3, annotations={"trainop/gang-scheduling": "false"}))
    for pod in await cluster.wait_live_pods(3, "earlier"):
        await cluster.bind(pod.metadata.name, "a")
    lost, *kept = await start(cluster, "earlier", 3)
    await cluster.patch(PyTorchJob, "earlier", {"metadata": {"annotations": None}})

    await lose(cluster, lost)

    replacement, *others = await scheduled(cluster, "earlier", 3)
    assert replacement["spec"]["schedulerName"] != "default-scheduler"
    assert uids(others) == uids(kept)


async def test_a_job_that_loses_its_master_before_any_pod_runs_is_scheduled_again(cluster):
    await add_nodes(cluster, a=8)
    manifest = gpu_job("startup", 5, master=True, backoffLimit=0)
    roles = manifest["spec"]["pytorchReplicaSpecs"]
    roles["Master"]["template"] = roles["Worker"]["template"]
    await cluster.submit(manifest)
    master, *_ = await scheduled(cluster, "startup", 6)

    await cluster.delete_pod(master.metadata.name)

    await cluster.wait_waiting("PodTerminating", "startup")
    await eventually(lambda: has_phase(cluster, "startup", "Pending", "Scheduling"), 60)
    await start(cluster, "startup", 6)
    status = (await cluster.get(PyTorchJob, "startup")).status
    assert (status.state, status.counted_restarts) == ("Running", 0)


@pytest.mark.parametrize(("policy", "first"), [("AtStartup", 3), ("WaitForWorkersReady", 2)])
async def test_an_mpi_job_starts_as_a_gang_whenever_its_launcher_is_created(cluster, policy, first):
    mpi, name = cluster.of(MPIJob), policy.lower()
    await add_nodes(cluster, a=1)
    roles = {"launcher": gpu_role(1, 0), "worker": gpu_role(2, 1)}
    await mpi.submit(mpi_job(name=name, **roles, spec={"launcherCreationPolicy": policy}))
    try:
        await mpi.wait_waiting("Queued", name)
        assert not any(pod["spec"].get("nodeName") for pod in await mpi.live_pods(name))

        await add_nodes(cluster, b=1)
        await start(mpi, name, first)
        await start(mpi, name, 3)
        await mpi.wait_state("Running", name)
    finally:
        await mpi.clear()


async def test_a_train_jobs_nodes_are_a_gang_that_its_initializers_are_outside_of(cluster, request):
    is_volcano = request.node.callspec.params["shared_cluster"] == "volcano"
    runtime = staged_runtime(node={"resources": {"limits": {GPU: 1}}})
    runtime["spec"]["podGroupPolicy"] = {"volcano" if is_volcano else "coscheduling": {}}
    train = cluster.of(TrainJob)
    await add_nodes(cluster, a=1, b=1)
    await cluster.client.patch(Node, "b", {"spec": {"unschedulable": not is_volcano}})
    await train.create(TrainingRuntime, runtime)
    await train.submit(train_job("staged"))
    try:
        for pod in await train.wait_live_pods(2, "staged"):
            assert pod["spec"]["schedulerName"] == "default-scheduler"
            await train.exit_pod(pod, code=0)
        await train.wait_live_pods(4, "staged")
        if not is_volcano:  # Volcano would not even have let the job begin.
            await train.wait_waiting("Queued", "staged")
            assert not any(pod["spec"].get("nodeName") for pod in await train.live_pods("staged"))
            await cluster.client.patch(Node, "b", {"spec": {"unschedulable": False}})

        assert {pod["spec"]["nodeName"] for pod in await start(train, "staged", 2)} == {"a", "b"}
    finally:
        await train.clear()
