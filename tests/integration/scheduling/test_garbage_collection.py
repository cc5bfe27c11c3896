"""Deleting a job, with Kubernetes' own garbage collector."""

import pytest

from kubeloop.envtest import eventually
from tests.support.controllers import running_controllers
from tests.support.jobs import exited
from tests.support.sharing import Pod, gpu_job

CHILDREN = "pods,services,horizontalpodautoscalers"
ELASTIC = {"minReplicas": 1, "maxReplicas": 2, "metrics": []}


@pytest.fixture(scope="module", autouse=True)
async def garbage_collector(control_plane, crds):
    async with running_controllers(control_plane, "garbagecollector"):
        yield


async def children(site, job, count):
    """Wait until that many objects are named after the job, and return their names."""

    async def check():
        listed = await site.control_plane.kubectl("get", CHILDREN, "-oname", "-n", site.namespace)
        names = [name for name in listed.stdout.split() if f"/{job}" in name]
        assert len(names) == count, names
        return [names]

    return (await eventually(check, 60))[0]


async def delete(site, job, cascade):
    await site.control_plane.kubectl(
        *("delete", "pytorchjob", job, f"--cascade={cascade}", "--wait=false", "-n", site.namespace)
    )


def creations(site):
    return [
        r.resource for r in site.proxy.requests if r.method == "POST" and r.resource != "events"
    ]


async def test_a_deleted_job_takes_its_pods_services_and_hpa_with_it(site):
    await site.create(gpu_job("background", 2, elastic=ELASTIC))
    await children(site, "background", 5)
    await delete(site, "background", "background")
    await children(site, "background", 0)


async def test_foreground_deletion_waits_for_the_pods_and_nothing_is_created_again(site):
    job = await site.create(gpu_job("foreground", 2, elastic=ELASTIC))
    pods = await site.run("foreground", 2)
    await children(site, "foreground", 5)
    before = creations(site)

    await delete(site, "foreground", "foreground")

    assert all(name.startswith("pod/") for name in await children(site, "foreground", 2))
    await site.pods("foreground", 0)
    assert (await site.get("foreground")).terminating
    for pod in pods:
        await site.delete(pod.metadata.name, Pod, grace_seconds=0)
    await site.until_gone("foreground", type(job))
    assert creations(site) == before


async def test_a_job_deleted_with_orphan_leaves_its_pods(site):
    job = await site.create(gpu_job("orphan", 1))
    await site.run("orphan", 1)
    await delete(site, "orphan", "orphan")
    await site.until_gone("orphan", type(job))
    (pod,) = await site.pods("orphan", 1)
    assert pod.metadata.controller is None


async def test_a_job_past_its_ttl_takes_its_pods_and_services_with_it(site):
    job = await site.create(gpu_job("expired", 1, ttlSecondsAfterFinished=0, cleanPodPolicy="None"))
    await site.run("expired", 1)
    await site.cluster.report("expired-worker-0", exited(0))
    await site.until_gone("expired", type(job))
    await children(site, "expired", 0)
