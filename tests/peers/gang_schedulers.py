"""Volcano and scheduler-plugins, each on a cluster of its own with the operator beside it."""

import contextlib
import json

from kubeloop.envtest import Binaries, eventually
from tests.peers.programs import given, install_crds_of, new_cluster, running
from tests.support.sharing import Node, Pod, gpu_node, open_site

PLUGINS_NAME = "scheduler-plugins-scheduler"


@contextlib.asynccontextmanager
async def volcano_site():
    """Volcano has the configuration of its Helm chart. By default it opens no port."""
    scheduler, controller, source = given(
        "Volcano", "VOLCANO_SCHEDULER", "VOLCANO_CONTROLLER_MANAGER", "VOLCANO_SOURCE"
    )
    config = source / "installer/helm/chart/volcano/config/volcano-scheduler.conf"
    async with new_cluster() as cluster:
        await install_crds_of(cluster, source)
        flags = [f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false"]
        async with (
            running(cluster, scheduler, *flags, f"--scheduler-conf={config}"),
            running(cluster, controller, *flags),
            open_site(cluster, "--gang-scheduler-name=volcano") as site,
        ):
            yield site


@contextlib.asynccontextmanager
async def scheduler_plugins_site():
    """Its scheduler is a kube-scheduler, so it needs an API server of the same minor version."""
    scheduler, controller, source, assets = given(
        "scheduler-plugins",
        *(f"SCHEDULER_PLUGINS_{each}" for each in ("SCHEDULER", "CONTROLLER", "SOURCE", "ASSETS")),
    )
    async with new_cluster(binaries=Binaries(assets)) as cluster:
        await install_crds_of(cluster, source)
        config = cluster.folder / "scheduler.json"
        config.write_text(json.dumps(_coscheduling(cluster.kubeconfig)))
        # By default it retries a rejected gang only every 5 minutes.
        retry = "--pod-max-in-unschedulable-pods-duration=1s"
        async with (
            running(cluster, scheduler, f"--config={config}", "--secure-port=0", retry),
            running(cluster, controller, "--metricsAddr=0", "--probeAddr=0"),
            open_site(cluster, f"--gang-scheduler-name={PLUGINS_NAME}") as site,
        ):
            yield site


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
async def emptied_afterwards(site):
    """Leave the next test a cluster with no jobs, pods or nodes."""
    yield site
    await site.cluster.clear()
    for kinds in ("podgroups,pods", "nodes"):
        await site.control_plane.kubectl(
            "delete", kinds, "--all", "--force", "--wait=false", "-n", site.namespace
        )


async def add_nodes(site, **gpus):
    """Add a node of each name, with that many GPUs."""
    for name, count in gpus.items():
        node = gpu_node(name, count)
        node["status"]["capacity"] = node["status"]["allocatable"]
        await site.client.create(Node, node)


async def scheduled(site, job, count):
    """Wait until exactly `count` of a job's unfinished pods have a node, and return them.

    Meanwhile terminating pods are removed, as their kubelets would remove them.
    """

    async def check():
        await site.finish_deletions()
        pods = [pod for pod in await site.pods(job) if pod["spec"].get("nodeName")]
        unfinished = [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]
        assert len(unfinished) == count, [pod.metadata.name for pod in unfinished]
        return unfinished

    return await eventually(check, 90)


async def start(site, job, count):
    """Once `count` pods are scheduled, start them as their kubelets would, and return them."""
    pods = await scheduled(site, job, count)
    for pod in pods:
        await site.report(pod)
    await site.until(job, lambda each: each.status.ready_replicas == count)
    return pods


async def has_phase(site, group, *phases):
    query = ("get", "podgroup", group, "-ojsonpath={.status.phase}", "-n", site.namespace)
    return (await site.control_plane.kubectl(*query)).stdout in phases


async def lose(site, *pods):
    for pod in pods:
        await site.delete(pod.metadata.name, Pod, grace_seconds=0)
