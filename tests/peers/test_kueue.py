"""Jobs in Kueue's queues, with Kueue set up as the manual says. The tests play the kubelets."""

import json
import os
from pathlib import Path

import pytest

from kubeloop.envtest import eventually
from tests.peers.kueue import (
    PRIORITY_LABEL,
    QUEUE_LABEL,
    Workload,
    WorkloadPriorityClass,
    add_queue,
    frameworks_in_the_manual,
    kueue_cluster,
)
from tests.peers.programs import ALL_KINDS, documents, given
from tests.support.capacity import GPU
from tests.support.cluster import Cluster
from tests.support.crds import REFUSED_UPSTREAM
from tests.support.jobs import exited
from tests.support.mpi import GANG, mpi_job
from tests.support.sharing import gpu_job, gpu_role, open_cluster, uids
from tests.support.trainjob import staged_runtime, train_job
from trainop.client import AsyncJobClient, Script
from trainop_api import MPIJob, MPIJobV1, PyTorchJob, TrainingRuntime, TrainJob

PLENTY = {"cpu": 1000, "memory": "10Ti", GPU: 1000}


def queueable_examples():
    """Return upstream's examples of the kinds that the manual turns on, or `None` for a skip."""
    if not (folder := os.environ.get("UPSTREAM_EXAMPLES")):
        return [None]
    kinds = {name.removeprefix("kubeflow.org/") for name in frameworks_in_the_manual()}
    files = (each for each in Path(folder).glob("*.yaml") if each.name != REFUSED_UPSTREAM)
    found = [each.name for each in files if documents(each.read_text())[0]["kind"].lower() in kinds]
    return sorted(found) or [None]


@pytest.fixture(scope="module")
async def cluster():
    async with (
        kueue_cluster(frameworks_in_the_manual()) as plane,
        open_cluster(plane, *ALL_KINDS) as opened,
    ):
        await add_queue(plane, "roomy", opened.namespace, PLENTY, {"flavor": "roomy"})
        yield opened


async def workload(cluster, uid, *conditions):
    """Wait until the job with that UID has one Workload, with these conditions true."""

    async def check():
        labels = {"kueue.x-k8s.io/job-uid": uid}
        found = await cluster.client.list(Workload, cluster.namespace, labels=labels)
        assert len(found) == 1, found
        reported = found[0].to_wire().get("status", {}).get("conditions", ())
        assert set(conditions) <= {c["type"] for c in reported if c["status"] == "True"}, reported
        return found[0]

    return await eventually(check, 60)


async def run_to_the_end(cluster, manifest):
    """Queue a job, and check that one Workload sees it from admission to success."""
    manifest["metadata"] |= {"namespace": cluster.namespace, "labels": {QUEUE_LABEL: "roomy"}}
    created = await cluster.control_plane.kubectl(
        "create", "-f-", "-ojson", input=json.dumps(manifest)
    )
    job = json.loads(created.stdout)
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    assert job["spec"]["runPolicy"]["suspend"], "Kueue's webhook suspends a new job"
    of_kind = Cluster(cluster.client, cluster.namespace, f"{job['kind'].lower()}s")
    try:
        admitted = await workload(cluster, uid, "Admitted")
        size = sum(each["count"] for each in admitted["spec"]["podSets"])
        pods = await of_kind.run_all(size, name)
        # A role that requests nothing is given no flavor.
        assignments = admitted["status"]["admission"]["podSetAssignments"]
        flavored = {each["name"] for each in assignments if each.get("flavors")}
        for pod_name, pod in pods.items():
            role = pod["metadata"]["labels"]["training.kubeflow.org/replica-type"]
            assert ("flavor" in pod["spec"].get("nodeSelector", {})) == (role in flavored)
            await of_kind.report(pod_name, exited(0, pod["spec"]["containers"][0]["name"]))
        await of_kind.wait_state("Succeeded", name)
        assert uids([await workload(cluster, uid, "Finished")]) == uids([admitted])
        reasons = {e["reason"] for e in await of_kind.events(name=name)}
        assert "DeletedWorkload" not in reasons
    finally:
        await of_kind.clear()


@pytest.mark.parametrize("example", queueable_examples())
async def test_an_upstream_example_is_admitted_and_frees_its_quota_at_the_end(cluster, example):
    (folder,) = given("Upstream's examples", "UPSTREAM_EXAMPLES")
    assert example, f"{folder} has no job that Kueue can queue"
    (manifest,) = documents((folder / example).read_text())
    manifest["metadata"]["name"] = f"example-{queueable_examples().index(example)}"
    await run_to_the_end(cluster, manifest)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("port", {"ports": [{"containerPort": 23456, "name": "pytorchjob-port"}]}),
        ("grpc", {"readinessProbe": {"grpc": {"port": 50051}}}),
    ],
)
async def test_a_field_that_kueues_crd_defaults_does_not_replace_the_workload(
    cluster, name, fields
):
    manifest = gpu_job(name, 2)
    template = manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]
    template["spec"]["containers"][0] |= fields
    await run_to_the_end(cluster, manifest)


async def test_a_preempted_job_keeps_its_quota_until_its_pods_are_gone_and_is_admitted_again(
    cluster,
):
    await add_queue(cluster.control_plane, "tight", cluster.namespace, PLENTY | {GPU: 2})
    await cluster.client.create(WorkloadPriorityClass, {"metadata": {"name": "high"}, "value": 100})
    policy = {"backoffLimit": 0, "failurePolicy": {"restartScope": "Gang"}}
    low = await cluster.submit(gpu_job("low", 2, labels={QUEUE_LABEL: "tight"}, **policy))
    first, last = await cluster.run_new_pods(2, "low")

    labels = {QUEUE_LABEL: "tight", PRIORITY_LABEL: "high"}
    high = await cluster.submit(gpu_job("high", 2, labels=labels))

    await cluster.wait_live_pods(0, "low")
    await cluster.exit_pod(first, code=143)
    await cluster.wait_object(
        PyTorchJob, "low", lambda job: job.status.replica_statuses["Worker"].active == 1
    )
    await workload(cluster, low["metadata"]["uid"], "Evicted", "QuotaReserved")
    assert await cluster.live_pods("high") == []
    await cluster.exit_pod(last, code=143)
    await cluster.finish_deletions()
    for pod in await cluster.run_new_pods(2, "high"):
        await cluster.exit_pod(pod, code=0)
    await workload(cluster, high["metadata"]["uid"], "Finished")

    assert not set(uids(await cluster.run_new_pods(2, "low"))) & set(uids([first, last]))
    job = await cluster.get(PyTorchJob, "low")
    assert (job.status.state, job.status.restarts, job.status.last_failure) == ("Running", 0, None)
    assert job.run_policy.failure_policy.restart_scope == "Gang"


async def test_a_script_waits_in_its_queue_and_a_cancelled_one_makes_room_for_its_copy(
    cluster, tmp_path
):
    quota, flavor = PLENTY | {GPU: 2}, {"flavor": "scripts"}
    await add_queue(cluster.control_plane, "scripts", cluster.namespace, quota, flavor)
    (tmp_path / "train.py").touch()
    jobs = AsyncJobClient(cluster.client, cluster.namespace)
    script = Script(
        tmp_path / "train.py", image="i", name="first", nodes=2, gpus=1, queue="scripts"
    )
    first = await jobs.submit(script)
    await workload(cluster, first.metadata.uid, "Admitted")
    await cluster.run_new_pods(2, "first")

    copy = await jobs.rerun(first, "copy")
    await workload(cluster, copy.metadata.uid)
    assert (await jobs.get(copy)).run_policy.suspend
    await jobs.cancel(first)

    await workload(cluster, first.metadata.uid, "Finished")
    await workload(cluster, copy.metadata.uid, "Admitted")
    for pod in await cluster.run_new_pods(2, "copy"):
        assert "first" not in str([pod.metadata.labels, pod.metadata.annotations])


async def test_as_shipped_kueue_lets_a_labelled_job_run_outside_its_queue():
    async with kueue_cluster(frameworks=[]) as plane, open_cluster(plane) as cluster:
        await add_queue(plane, "empty", cluster.namespace, PLENTY | {GPU: 0})
        await cluster.submit(gpu_job("unqueued", 2, labels={QUEUE_LABEL: "empty"}))
        await cluster.run_new_pods(2, "unqueued")
        assert await cluster.client.list(Workload, cluster.namespace) == []


@pytest.mark.parametrize(("model", "transport"), [(MPIJob, "SSH"), (MPIJobV1, "Exec")])
async def test_an_mpi_job_is_admitted_preempted_and_admitted_again(cluster, model, transport):
    """Kueue knows only v2beta1, through which it sees a v1 job too."""
    mpi, version, name = cluster.of(MPIJob), model.resource_type.version, transport.lower()
    await add_queue(cluster.control_plane, name, cluster.namespace, PLENTY | {GPU: 2}, {"a": "b"})
    await cluster.client.create(WorkloadPriorityClass, {"metadata": {"name": name}, "value": 100})
    roles = {"launcher": gpu_role(1, 0), "worker": gpu_role(2, 1)}
    manifest = mpi_job(version, name, **roles, backoffLimit=0, failurePolicy=GANG)
    manifest["metadata"]["labels"] = {QUEUE_LABEL: name}

    job = await mpi.create(model, manifest)

    assert job.run_policy.suspend
    first = await mpi.run_new_pods(3, name)
    assert all(pod["spec"]["nodeSelector"] == {"a": "b"} for pod in first)
    await cluster.submit(
        gpu_job(f"{name}-first", 2, labels={QUEUE_LABEL: name, PRIORITY_LABEL: name})
    )
    await mpi.wait_live_pods(0, name)
    await workload(cluster, job.metadata.uid, "Evicted", "QuotaReserved")
    await mpi.finish_deletions()
    for pod in await cluster.run_new_pods(2, f"{name}-first"):
        await cluster.exit_pod(pod, code=0)

    launcher, *_ = await mpi.run_new_pods(3, name)
    await mpi.exit_pod(launcher, code=0)
    await workload(cluster, job.metadata.uid, "Finished")
    done = await mpi.get(MPIJob, name)
    assert (done.status.state, done.status.restarts) == ("Succeeded", 0)
    assert (done.status.transport, done.spec.transport) == (transport, transport)
    assert done.run_policy.failure_policy.restart_scope == "Gang"


async def test_a_train_job_of_several_steps_is_admitted_preempted_readmitted_and_finished(cluster):
    """Kueue has only our placeholder for the CRD of JobSet."""
    train, name = cluster.of(TrainJob), "steps"
    await add_queue(cluster.control_plane, name, cluster.namespace, PLENTY | {GPU: 2}, {"a": "b"})
    await cluster.client.create(WorkloadPriorityClass, {"metadata": {"name": name}, "value": 100})
    own = [{"key": "own", "operator": "Exists"}]
    node = {"resources": {"limits": {GPU: 1}}}
    await train.create(TrainingRuntime, staged_runtime(node=node, pod={"tolerations": own}))
    manifest = train_job(name, policy={"failurePolicy": GANG, "backoffLimit": 0})
    manifest["metadata"]["labels"] = {QUEUE_LABEL: name}

    job = await eventually(lambda: train.create(TrainJob, manifest))  # once Kueue has the runtime

    assert job.spec.suspend
    initializers = await train.run_new_pods(2, name)
    for pod in initializers:
        await train.exit_pod(pod, code=0)
    await train.until(lambda status: len(status.get("completedRoles", ())) == 2, name)
    nodes = [pod for pod in await train.run_new_pods(4, name, ready=2) if "node" in pod.key.name]
    for pod in nodes:
        assert pod["spec"]["nodeSelector"] == {"a": "b"} and own[0] in pod["spec"]["tolerations"]

    async def initializers_quota_is_free():
        admitted = await workload(cluster, job.metadata.uid, "Admitted")
        return len(admitted["status"].get("reclaimablePods", ())) == 2

    await eventually(initializers_quota_is_free, 60)
    await cluster.submit(gpu_job("sooner", 2, labels={QUEUE_LABEL: name, PRIORITY_LABEL: name}))
    assert uids(await train.wait_live_pods(2, name)) == uids(initializers)
    await workload(cluster, job.metadata.uid, "Evicted", "QuotaReserved")
    assert await cluster.live_pods("sooner") == []
    await train.finish_deletions()
    for pod in await cluster.run_new_pods(2, "sooner"):
        await cluster.exit_pod(pod, code=0)

    again = await train.run_new_pods(4, name, ready=2)
    assert uids(again[:2]) == uids(initializers) and {*uids(again)}.isdisjoint(uids(nodes))
    assert "conditions" not in await train.status(name), "else the SDK would not see it running"
    for pod in again[2:]:
        await train.exit_pod(pod, code=0)
    await workload(cluster, job.metadata.uid, "Finished")
    assert (await train.status(name))["restarts"] == 0
