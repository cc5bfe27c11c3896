"""Elastic jobs under Kubernetes' own HPA controller. The tests play metrics-server."""

from contextlib import suppress

import pytest

from kubeloop import NotFound, Untyped
from tests.support.controllers import running_controllers
from tests.support.jobs import stamp
from tests.support.sharing import Hpa, gpu_job, uids
from trainop_api import PyTorchJob

CPU = {"name": "cpu", "target": {"type": "AverageValue", "averageValue": "100m"}}
METRICS = [{"type": "Resource", "resource": CPU}]
FLAGS = [
    "--horizontal-pod-autoscaler-sync-period=200ms",
    "--horizontal-pod-autoscaler-downscale-stabilization=0s",
    "--horizontal-pod-autoscaler-cpu-initialization-period=0s",
]


class PodMetrics(Untyped, group="metrics.k8s.io", version="v1beta1", plural="pods"):
    pass


@pytest.fixture(scope="module", autouse=True)
async def hpa_controller(control_plane, crds):
    """A CRD serves the metrics API, so the API server applies the job's selector to it."""
    name = "pods.metrics.k8s.io"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1beta1", "served": True, "storage": True}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": "metrics.k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "PodMetrics", "plural": "pods"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }
    await control_plane.install_crds(crd)
    try:
        async with running_controllers(control_plane, "horizontalpodautoscaling", flags=FLAGS):
            yield
    finally:
        await control_plane.kubectl("delete", "crd", name)


async def report_usage(cluster, pods, cpu):
    for pod in pods:
        name = pod.metadata.name
        await cluster.patch(
            type(pod), name, {"status": {"startTime": stamp()}}, subresource="status"
        )
        with suppress(NotFound):
            await cluster.delete(PodMetrics, name)
        body = {
            "metadata": {"name": name, "labels": pod.metadata.labels},
            "timestamp": stamp(),
            "window": "15s",
            "containers": [{"name": "pytorch", "usage": {"cpu": cpu}}],
        }
        await cluster.create(PodMetrics, body)


async def limited_to(cluster, name, reason):
    """Wait until the HPA has scaled to one of its bounds, and return the workers in the spec."""

    def is_limited(hpa):
        conditions = hpa["status"].get("conditions", ())
        there = hpa["status"].get("currentReplicas") == hpa["status"]["desiredReplicas"]
        return there and any(each["reason"] == reason for each in conditions)

    await cluster.wait_object(Hpa, name, is_limited)
    return (await cluster.get(PyTorchJob, name)).replica_specs["Worker"].replicas


@pytest.mark.parametrize("masters", [0, 1])
async def test_the_hpa_keeps_a_job_of_two_to_five_between_two_and_five_pods(cluster, masters):
    name, policy = f"masters-{masters}", {"minReplicas": 2, "maxReplicas": 5, "metrics": METRICS}
    await cluster.submit(gpu_job(name, 3, master=bool(masters), elastic=policy))
    first = await cluster.run_new_pods(3 + masters, name)

    await report_usage(cluster, first, "10")

    assert await limited_to(cluster, name, "TooManyReplicas") == 5 - masters
    most = await cluster.run_new_pods(5, name)

    await report_usage(cluster, most, "0")

    assert await limited_to(cluster, name, "TooFewReplicas") == 2 - masters
    assert uids(await cluster.wait_live_pods(2, name)) == uids(first[:2])
    status = (await cluster.get(PyTorchJob, name)).status
    assert (status.state, status.restarts) == ("Running", 0)


async def test_the_hpa_cannot_read_a_job_that_omits_its_replicas(cluster):
    manifest = gpu_job("omitted", 1, elastic={"minReplicas": 2, "maxReplicas": 5, "metrics": []})
    del manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"]
    await cluster.submit(manifest)
    await cluster.wait_events("ReplicasOmitted", "omitted")
    await cluster.wait_events("FailedGetScale", "omitted")
