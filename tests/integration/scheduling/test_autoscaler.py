"""The capacity autoscaler beside the real kube-scheduler, on nodes that advertise GPUs."""

import asyncio
import contextlib
import re

import pytest

from kubeloop import Conflict, NotFound
from kubeloop.envtest import Answer, ControlPlane, eventually
from tests.support.capacity import GPU
from tests.support.placement import CASES, NODES, REQUESTS
from tests.support.sharing import AUTOSCALED, Node, Pod, gpu_job, gpu_node, gpu_pod, open_cluster
from trainop.crds import definition
from trainop_api import PyTorchJob, TrainingJob

FLAGS = ("--autoscale", "--max_load_desired=1", "--autoscale-cooldown=1")
KINDS = ("--enable-scheme=pytorchjob", "--enable-scheme=trainingjob")


@pytest.fixture(scope="module")
async def control_plane():
    """One of our own, since nodes and the scheduler belong to the whole cluster."""
    async with ControlPlane(scheduler=True) as plane:
        await plane.install_crds(definition(PyTorchJob), definition(TrainingJob))
        yield plane


@pytest.fixture(scope="module")
async def shared_cluster(control_plane):
    async with open_cluster(control_plane, *FLAGS, *KINDS) as cluster:
        yield cluster


@pytest.fixture
async def cluster(shared_cluster):
    """With a kubelet, and emptied after the test."""
    kubelet = asyncio.create_task(play_kubelet(shared_cluster))
    yield shared_cluster
    kubelet.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await kubelet
    jobs = f"/apis/paddlepaddle.org/v1/namespaces/{shared_cluster.namespace}/trainingjobs"
    pods = [f"/api/v1/namespaces/{name}/pods" for name in (shared_cluster.namespace, "default")]
    for path in (shared_cluster.jobs, jobs, *pods, "/api/v1/nodes"):
        await shared_cluster.call("DELETE", path, {"gracePeriodSeconds": 0})


async def play_kubelet(cluster):
    while True:
        await cluster.finish_deletions()
        for pod in await cluster.client.list(Pod, cluster.namespace, fields={"spec.nodeName!": ""}):
            if not pod.terminating and pod["status"]["phase"] == "Pending":
                with contextlib.suppress(NotFound, Conflict):
                    await cluster.start_pod(pod)
        await asyncio.sleep(0.2)


async def add_nodes(cluster, *nodes):
    for node in nodes:
        await cluster.client.create(Node, node)


async def reaches(cluster, name, ready, model=PyTorchJob):
    await cluster.wait_object(model, name, lambda job: job.status.ready == f"{ready}/{ready}")


async def resizes(cluster, name):
    """Return the autoscaler's events in order, once there is one for each edit of the job."""

    async def check():
        sent = [r.body.decode() for r in cluster.proxy.requests if r.resource == "events"]
        found = re.findall('Scaled [^"]*', "".join(each for each in sent if f'"{name}"' in each))
        assert len(found) == (await cluster.get(PyTorchJob, name)).metadata.generation - 1, found
        return found

    return await eventually(check)


def elastic(name, most=12):
    return gpu_job(name, 1, elastic={"minReplicas": 1, "maxReplicas": most}, annotations=AUTOSCALED)


async def test_an_elastic_job_fills_idle_gpus_gives_way_and_grows_back(cluster):
    await add_nodes(
        cluster,
        gpu_node("a", 4),
        gpu_node("b", 4),
        gpu_node("cordoned", 4, unschedulable=True),
        gpu_node("tainted", 4, taints=[{"key": "reserved", "effect": "NoSchedule"}]),
    )
    await cluster.submit(elastic("borrower"))
    await reaches(cluster, "borrower", 8)
    first = await cluster.get(Pod, "borrower-worker-0")

    await cluster.create(Pod, gpu_pod("hopeless", 5))
    await cluster.submit(gpu_job("fixed", 3))
    await reaches(cluster, "fixed", 3)
    await reaches(cluster, "borrower", 5)

    for pod in await cluster.wait_live_pods(3, "fixed"):
        await cluster.exit_pod(pod, code=0)
    await reaches(cluster, "borrower", 8)

    filled, gave_way, *grew_back = await resizes(cluster, "borrower")
    assert filled == "Scaled Worker from 1 to 8: nodes have room, and the load stays within 100%"
    waiting = f"PyTorchJob {cluster.namespace}/fixed is waiting for room"
    assert gave_way == f"Scaled Worker from 8 to 5: {waiting}"
    assert all("nodes have room" in each for each in grew_back)  # The pods end one by one.
    assert not (await cluster.get(PyTorchJob, "borrower")).status.restarts
    assert (await cluster.get(Pod, "borrower-worker-0")).metadata.uid == first.metadata.uid


async def test_a_job_follows_the_nodes_and_gives_way_to_a_pod_of_another_namespace(cluster):
    await add_nodes(cluster, gpu_node("a", 2), gpu_node("b", 2, unschedulable=True))
    await cluster.submit(elastic("follower"))
    await reaches(cluster, "follower", 2)

    await cluster.client.patch(Node, "b", {"spec": {"unschedulable": False}})
    await reaches(cluster, "follower", 4)

    await cluster.client.create(Pod, gpu_pod("notebook", 2), "default")
    await reaches(cluster, "follower", 2)

    async def is_scheduled():
        return (await cluster.client.get(Pod, "notebook", "default"))["spec"].get("nodeName")

    assert await eventually(is_scheduled) == "b"
    assert "pod default/notebook is waiting" in (await resizes(cluster, "follower"))[-1]


async def test_a_forbidden_resize_is_reported_and_tried_again(cluster):
    await add_nodes(cluster, gpu_node("a", 2))
    cluster.proxy.inject(Answer(403), lambda request: request.resource == "pytorchjobs/scale")
    await cluster.submit(elastic("refused"))
    await cluster.wait_events("FailedScale", "refused")
    await reaches(cluster, "refused", 2)


async def test_an_elastic_training_job_is_resized_through_its_own_scale_path(cluster):
    await add_nodes(cluster, gpu_node("a", 3))
    trainer = {"min-instance": 1, "max-instance": 5, "resources": {"limits": {GPU: 1}}}
    spec = {"fault_tolerant": True, "trainer": trainer, "pserver": {"min-instance": 1}}
    await cluster.create(TrainingJob, {"metadata": {"name": "edl"}, "spec": spec})
    await reaches(cluster, "edl", 5, TrainingJob)
    assert (await cluster.get(TrainingJob, "edl")).spec.trainer.replicas == 3


async def assert_scheduled(cluster, pods, expected):
    """`expected` says, by name, whether each pod is scheduled or unschedulable."""
    await asyncio.gather(*(cluster.client.create(Pod, pod, "default") for pod in pods))

    async def check():
        listed = await cluster.client.list(Pod, "default")
        judged = [pod for pod in listed if pod["status"].get("conditions")]
        assert {pod.metadata.name: "nodeName" in pod["spec"] for pod in judged} == expected
        return True

    await eventually(check, 60)


async def test_the_scheduler_agrees_on_which_nodes_a_pod_may_use(cluster):
    """Only one node has the resource that a pod asks for."""
    names = [node["metadata"]["name"] for node in NODES]
    for name, node in zip(names, NODES, strict=True):
        allocatable = {f"example.com/{name}": "100", "pods": "100"}
        await add_nodes(cluster, {**node, "status": {"allocatable": allocatable}})
    pods, expected = [], {}
    for case, (spec, allowed) in CASES.items():
        for name in names:
            pods.append(gpu_pod(f"{case}.{name}", 0, **spec))
            pods[-1]["spec"]["containers"][0]["resources"] = {"limits": {f"example.com/{name}": 1}}
            expected[f"{case}.{name}"] = name in allowed.split()
    await assert_scheduled(cluster, pods, expected)


async def test_the_scheduler_agrees_on_what_a_pod_requests(cluster):
    """A pod fits a node with just the CPU that is expected, and none with a thousandth less."""
    pods, expected = [], {}
    for case, (spec, milli) in REQUESTS.items():
        named = {
            part: [
                {"name": f"{part.lower()}-{n}", "image": "x", **c} for n, c in enumerate(spec[part])
            ]
            for part in ("containers", "initContainers")
            if part in spec
        }
        for name, cpu in ((f"{case}.exact", milli), (f"{case}.short", milli - 1)):
            node = gpu_node(name, 0, labels={"for": name})
            node["status"]["allocatable"]["cpu"] = f"{cpu}m"
            await add_nodes(cluster, node)
            pods.append(gpu_pod(name, 0, **spec | named, nodeSelector={"for": name}))
            expected[name] = cpu == milli
    await assert_scheduled(cluster, pods, expected)
