"""Deleting a job, with Kubernetes' own garbage collector."""

import pytest

from kubeloop.envtest import eventually
from tests.support.controllers import running_controllers
from tests.support.jobs import exited
from tests.support.sharing import gpu_job
from trainop_api import PyTorchJob

CHILDREN = "pods,services,horizontalpodautoscalers"
ELASTIC = {"minReplicas": 1, "maxReplicas": 2, "metrics": []}


@pytest.fixture(scope="module", autouse=True)
async def garbage_collector(control_plane, crds):
    async with running_controllers(control_plane, "garbagecollector"):
        yield


async def children(cluster, job, count):
    """Wait until that many objects are named after the job, and return their names."""

    async def check():
        listed = await cluster.control_plane.kubectl(
            "get", CHILDREN, "-oname", "-n", cluster.namespace
        )
        names = [name for name in listed.stdout.split() if f"/{job}" in name]
        assert len(names) == count, names
        return [names]

    return (await eventually(check, 60))[0]


async def delete(cluster, job, cascade):
    await cluster.control_plane.kubectl(
        *(
            "delete",
            "pytorchjobs.kubeflow.org",  # kubectl may have cached another group's of that name
            job,
            f"--cascade={cascade}",
            "--wait=false",
            "-n",
            cluster.namespace,
        )
    )


def creations(cluster):
    return [
        r.resource for r in cluster.proxy.requests if r.method == "POST" and r.resource != "events"
    ]


async def test_a_deleted_job_takes_its_pods_services_and_hpa_with_it(cluster):
    await cluster.submit(gpu_job("background", 2, elastic=ELASTIC))
    await children(cluster, "background", 5)
    await delete(cluster, "background", "background")
    await children(cluster, "background", 0)


async def test_foreground_deletion_waits_for_the_pods_and_nothing_is_created_again(cluster):
    await cluster.submit(gpu_job("foreground", 2, elastic=ELASTIC))
    pods = await cluster.run_new_pods(2, "foreground")
    await children(cluster, "foreground", 5)
    before = creations(cluster)

    await delete(cluster, "foreground", "foreground")

    assert all(name.startswith("pod/") for name in await children(cluster, "foreground", 2))
    await cluster.wait_live_pods(0, "foreground")
    assert (await cluster.get(PyTorchJob, "foreground")).terminating
    for pod in pods:
        await cluster.delete_pod(pod.metadata.name, grace=0)
    await cluster.wait_gone(PyTorchJob, "foreground")
    assert creations(cluster) == before


async def test_a_job_deleted_with_orphan_leaves_its_pods(cluster):
    await cluster.submit(gpu_job("orphan", 1))
    await cluster.run_new_pods(1, "orphan")
    await delete(cluster, "orphan", "orphan")
    await cluster.wait_gone(PyTorchJob, "orphan")
    (pod,) = await cluster.wait_live_pods(1, "orphan")
    assert pod.metadata.controller is None


async def test_a_job_past_its_ttl_takes_its_pods_and_services_with_it(cluster):
    await cluster.submit(gpu_job("expired", 1, ttlSecondsAfterFinished=0, cleanPodPolicy="None"))
    await cluster.run_new_pods(1, "expired")
    await cluster.report("expired-worker-0", exited(0))
    await cluster.wait_gone(PyTorchJob, "expired")
    await children(cluster, "expired", 0)
