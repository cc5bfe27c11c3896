"""Volcano and scheduler-plugins, each on a cluster of its own with the operator beside it."""

import contextlib
import json

from kubeloop.envtest import Binaries, eventually
from tests.peers.programs import ALL_KINDS, given, install_crds_of, new_cluster, running
from tests.support.sharing import Node, gpu_node, open_cluster

PLUGINS_NAME = "scheduler-plugins-scheduler"


@contextlib.asynccontextmanager
async def volcano_cluster():
    """Volcano has the configuration of its Helm chart. By default it opens no port."""
    scheduler, controller, source = given(
        "Volcano", "VOLCANO_SCHEDULER", "VOLCANO_CONTROLLER_MANAGER", "VOLCANO_SOURCE"
    )
    config = source / "installer/helm/chart/volcano/config/volcano-scheduler.conf"
    async with new_cluster() as plane:
        await install_crds_of(plane, source)
        flags = [f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false"]
        async with (
            running(plane, scheduler, *flags, f"--scheduler-conf={config}"),
            running(plane, controller, *flags),
            open_cluster(plane, "--gang-scheduler-name=volcano", *ALL_KINDS) as cluster,
        ):
            yield cluster


@contextlib.asynccontextmanager
async def scheduler_plugins_cluster():
    """Its scheduler is a kube-scheduler, so it needs an API server of the same minor version."""
    scheduler, controller, source, assets = given(
        "scheduler-plugins",
        *(f"SCHEDULER_PLUGINS_{each}" for each in ("SCHEDULER", "CONTROLLER", "SOURCE", "ASSETS")),
    )
    async with new_cluster(binaries=Binaries(assets)) as plane:
        await install_crds_of(plane, source)
        config = plane.folder / "scheduler.json"
        config.write_text(json.dumps(_coscheduling(plane.kubeconfig)))
        # By default it retries a rejected gang only every 5 minutes.
        retry = "--pod-max-in-unschedulable-pods-duration=1s"
        async with (
            running(plane, scheduler, f"--config={config}", "--secure-port=0", retry),
            running(plane, controller, "--metricsAddr=0", "--probeAddr=0"),
            open_cluster(plane, f"--gang-scheduler-name={PLUGINS_NAME}", *ALL_KINDS) as cluster,
        ):
            yield cluster


def _coscheduling(kubeconfig):
    enabled = {"enabled": [{"name": "Coscheduling"}]}
    plugins = {"multiPoint": enabled, "queueSort": enabled | {"disabled": [{"name": "*"}]}}
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(kubeconfig)},
        "profiles": [{"schedulerName": PLUGINS_NAME, "plugins": plugins}],
    }


@contextlib.asynccontextmanager
async def emptied_afterwards(cluster):
    """Leave the next test a cluster with no jobs, pods or nodes."""
    yield cluster
    await cluster.clear()
    for kinds in ("podgroups,pods", "nodes"):
        await cluster.control_plane.kubectl(
            "delete", kinds, "--all", "--force", "--wait=false", "-n", cluster.namespace
        )


async def add_nodes(cluster, **gpus):
    """Add a node of each name, with that many GPUs."""
    for name, count in gpus.items():
        node = gpu_node(name, count)
        node["status"]["capacity"] = node["status"]["allocatable"]
        await cluster.client.create(Node, node)


async def scheduled(cluster, job, count):
    """Wait until exactly `count` of a job's unfinished pods have a node, and return them.

    Meanwhile terminating pods are removed, as their kubelets would remove them.
    """

    async def check():
        await cluster.finish_deletions()
        pods = [pod for pod in await cluster.live_pods(job) if pod["spec"].get("nodeName")]
        unfinished = [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]
        assert len(unfinished) == count, [pod.metadata.name for pod in unfinished]
        return unfinished

    return await eventually(check, 90)


async def start(cluster, job, count):
    """Once `count` pods are scheduled, start them as their kubelets would, and return them."""
    pods = await scheduled(cluster, job, count)
    for pod in pods:
        await cluster.start_pod(pod)
    await cluster.until(lambda status: status.get("readyReplicas") == count, job)
    return pods


async def has_phase(cluster, group, *phases):
    query = ("get", "podgroup", group, "-ojsonpath={.status.phase}", "-n", cluster.namespace)
    return (await cluster.control_plane.kubectl(*query)).stdout in phases


async def lose(cluster, *pods):
    for pod in pods:
        await cluster.delete_pod(pod.metadata.name, grace=0)
