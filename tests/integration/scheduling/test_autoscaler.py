"""The capacity autoscaler beside the real kube-scheduler, on nodes that advertise GPUs."""

import asyncio
import contextlib
import re

import pytest

from kubeloop import Conflict, NotFound
from kubeloop.envtest import Answer, ControlPlane, eventually
from tests.support.capacity import GPU
from tests.support.placement import CASES, NODES, REQUESTS
from tests.support.sharing import AUTOSCALED, Node, Pod, gpu_job, gpu_node, gpu_pod, open_site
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
async def shared_site(control_plane):
    async with open_site(control_plane, *FLAGS, *KINDS) as site:
        yield site


@pytest.fixture
async def site(shared_site):
    """With a kubelet, and emptied after the test."""
    kubelet = asyncio.create_task(play_kubelet(shared_site))
    yield shared_site
    kubelet.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await kubelet
    jobs = f"/apis/paddlepaddle.org/v1/namespaces/{shared_site.namespace}/trainingjobs"
    pods = [f"/api/v1/namespaces/{name}/pods" for name in (shared_site.namespace, "default")]
    for path in (shared_site.cluster.jobs, jobs, *pods, "/api/v1/nodes"):
        await shared_site.cluster.call("DELETE", path, {"gracePeriodSeconds": 0})


async def play_kubelet(site):
    while True:
        for pod in await site.client.list(Pod, site.namespace, fields={"spec.nodeName!": ""}):
            with contextlib.suppress(NotFound, Conflict):
                if pod.metadata.deletion_timestamp:
                    await site.delete(pod.metadata.name, Pod, uid=pod.metadata.uid, grace_seconds=0)
                elif pod["status"]["phase"] == "Pending":
                    await site.report(pod)
        await asyncio.sleep(0.2)


async def add_nodes(site, *nodes):
    for node in nodes:
        await site.client.create(Node, node)


async def reaches(site, name, ready, model=PyTorchJob):
    await site.until(name, lambda job: job.status.ready == f"{ready}/{ready}", model)


async def resizes(site, name):
    """Return the autoscaler's events in order, once there is one for each edit of the job."""

    async def check():
        sent = [r.body.decode() for r in site.proxy.requests if r.resource == "events"]
        found = re.findall('Scaled [^"]*', "".join(each for each in sent if f'"{name}"' in each))
        assert len(found) == (await site.get(name)).metadata.generation - 1, found
        return found

    return await eventually(check)


def elastic(name, most=12):
    return gpu_job(name, 1, elastic={"minReplicas": 1, "maxReplicas": most}, annotations=AUTOSCALED)


async def test_an_elastic_job_fills_idle_gpus_gives_way_and_grows_back(site):
    await add_nodes(
        site,
        gpu_node("a", 4),
        gpu_node("b", 4),
        gpu_node("cordoned", 4, unschedulable=True),
        gpu_node("tainted", 4, taints=[{"key": "reserved", "effect": "NoSchedule"}]),
    )
    await site.create(elastic("borrower"))
    await reaches(site, "borrower", 8)
    first = await site.get("borrower-worker-0", Pod)

    await site.create(gpu_pod("hopeless", 5), Pod)
    await site.create(gpu_job("fixed", 3))
    await reaches(site, "fixed", 3)
    await reaches(site, "borrower", 5)

    for pod in await site.pods("fixed", 3):
        await site.report(pod, exit_code=0)
    await reaches(site, "borrower", 8)

    filled, gave_way, *grew_back = await resizes(site, "borrower")
    assert filled == "Scaled Worker from 1 to 8: nodes have room, and the load stays within 100%"
    waiting = f"PyTorchJob {site.namespace}/fixed is waiting for room"
    assert gave_way == f"Scaled Worker from 8 to 5: {waiting}"
    assert all("nodes have room" in each for each in grew_back)  # The pods end one by one.
    assert not (await site.get("borrower")).status.restarts
    assert (await site.get("borrower-worker-0", Pod)).metadata.uid == first.metadata.uid


async def test_a_job_follows_the_nodes_and_gives_way_to_a_pod_of_another_namespace(site):
    await add_nodes(site, gpu_node("a", 2), gpu_node("b", 2, unschedulable=True))
    await site.create(elastic("follower"))
    await reaches(site, "follower", 2)

    await site.client.patch(Node, "b", {"spec": {"unschedulable": False}})
    await reaches(site, "follower", 4)

    await site.client.create(Pod, gpu_pod("notebook", 2), "default")
    await reaches(site, "follower", 2)

    async def is_placed():
        return (await site.client.get(Pod, "notebook", "default"))["spec"].get("nodeName")

    assert await eventually(is_placed) == "b"
    assert "pod default/notebook is waiting" in (await resizes(site, "follower"))[-1]


async def test_a_refused_resize_is_reported_and_tried_again(site):
    await add_nodes(site, gpu_node("a", 2))
    site.proxy.inject(Answer(403), lambda request: request.resource == "pytorchjobs/scale")
    await site.create(elastic("refused"))
    await site.events("refused", "FailedScale")
    await reaches(site, "refused", 2)


async def test_an_elastic_training_job_is_resized_through_its_own_scale_path(site):
    await add_nodes(site, gpu_node("a", 3))
    trainer = {"min-instance": 1, "max-instance": 5, "resources": {"limits": {GPU: 1}}}
    spec = {"fault_tolerant": True, "trainer": trainer, "pserver": {"min-instance": 1}}
    await site.create({"metadata": {"name": "edl"}, "spec": spec}, TrainingJob)
    await reaches(site, "edl", 5, TrainingJob)
    assert (await site.get("edl", TrainingJob)).spec.trainer.replicas == 3


async def assert_placed(site, pods, expected):
    """`expected` says, by name, whether the scheduler places each pod or turns it down."""
    await asyncio.gather(*(site.client.create(Pod, pod, "default") for pod in pods))

    async def check():
        listed = await site.client.list(Pod, "default")
        judged = [pod for pod in listed if pod["status"].get("conditions")]
        assert {pod.metadata.name: "nodeName" in pod["spec"] for pod in judged} == expected
        return True

    await eventually(check, 60)


async def test_the_scheduler_agrees_on_which_nodes_a_pod_may_use(site):
    """Only one node has the resource that a pod asks for."""
    names = [node["metadata"]["name"] for node in NODES]
    for name, node in zip(names, NODES, strict=True):
        allocatable = {f"example.com/{name}": "100", "pods": "100"}
        await add_nodes(site, {**node, "status": {"allocatable": allocatable}})
    pods, expected = [], {}
    for case, (spec, allowed) in CASES.items():
        for name in names:
            pods.append(gpu_pod(f"{case}.{name}", 0, **spec))
            pods[-1]["spec"]["containers"][0]["resources"] = {"limits": {f"example.com/{name}": 1}}
            expected[f"{case}.{name}"] = name in allowed.split()
    await assert_placed(site, pods, expected)


async def test_the_scheduler_agrees_on_what_a_pod_requests(site):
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
            await add_nodes(site, node)
            pods.append(gpu_pod(name, 0, **spec | named, nodeSelector={"for": name}))
            expected[name] = cpu == milli
    await assert_placed(site, pods, expected)
