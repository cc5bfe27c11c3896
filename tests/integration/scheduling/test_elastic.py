"""Resizing by hand and by a HorizontalPodAutoscaler, on an operator with default flags."""

import shlex

import pytest
import yaml

from tests.support.docs import blocks
from tests.support.sharing import ANY_NODE, AUTOSCALED, Hpa, Pod, gpu_job, uids
from trainop_api import PyTorchJob


def memory_metric(amount):
    target = {"type": "AverageValue", "averageValue": amount}
    return {"type": "Resource", "resource": {"name": "memory", "target": target}}


def with_metrics(name, metrics=(), **bounds):
    policy = {"minReplicas": 1, "maxReplicas": 4, "metrics": list(metrics), **bounds}
    return gpu_job(name, 2, elastic=policy)


async def test_the_manuals_job_scales_up_and_down_without_touching_its_other_pods(cluster):
    *rules, manifest = map(yaml.safe_load, blocks("docs/scheduling.md", "yaml"))
    (command,) = blocks("docs/scheduling.md", "sh")
    manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = "Never"
    await cluster.submit(manifest)
    first = await cluster.run_new_pods(2, "elastic")

    await cluster.control_plane.kubectl(*shlex.split(command)[1:], "-n", cluster.namespace)

    *_, surplus = await cluster.run_new_pods(3, "elastic")
    scale = await cluster.call("GET", f"{cluster.jobs}/elastic/scale")
    assert scale["status"]["replicas"] == scale["spec"]["replicas"] == 3
    selector = dict(pair.split("=") for pair in scale["status"]["selector"].split(","))
    assert len(await cluster.client.list(Pod, cluster.namespace, labels=selector)) == 3
    argo, flux = (rule["spec"] for rule in rules)
    for pointer in (*argo["ignoreDifferences"][0]["jsonPointers"], *flux["ignore"][0]["paths"]):
        path = f"-ojsonpath={{{pointer.replace('/', '.')}}}"
        shown = await cluster.control_plane.kubectl(
            "get", "pytorchjobs.kubeflow.org/elastic", path, "-n", cluster.namespace
        )
        assert shown.stdout == "3"

    await cluster.scale(2, "elastic")

    assert uids(await cluster.wait_live_pods(2, "elastic")) == uids(first)
    await cluster.exit_pod(surplus, code=143)
    await cluster.delete_pod(surplus.metadata.name, grace=0)
    await cluster.until(lambda status: status["ready"] == "2/2", "elastic")
    await cluster.writes_of_a_reconcile("elastic")
    job = await cluster.get(PyTorchJob, "elastic")
    assert (job.status.state, job.status.last_failure) == ("Running", None)


async def test_a_lost_worker_is_replaced_and_the_others_are_kept(cluster):
    await cluster.submit(gpu_job("lossy", 3, elastic={"minReplicas": 2, "maxReplicas": 3}))
    before = await cluster.run_new_pods(3, "lossy")

    await cluster.delete_pod("lossy-worker-1", grace=0)

    after = await cluster.run_new_pods(3, "lossy")
    kept = [old == new for old, new in zip(uids(before), uids(after), strict=True)]
    assert kept == [True, False, True]
    await cluster.wait_object(
        PyTorchJob, "lossy", lambda job: (job.status.state, job.status.restarts) == ("Running", 1)
    )


async def test_the_hpa_follows_the_job_and_is_repaired(cluster):
    job = await cluster.submit(with_metrics("tuned", [memory_metric("0.5Gi")]))
    hpa = await cluster.wait_object(Hpa, "tuned")
    assert hpa["spec"] == {
        "scaleTargetRef": {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "tuned"},
        "minReplicas": 1,
        "maxReplicas": 4,
        "metrics": [memory_metric("512Mi")],
    }
    assert hpa.metadata.controller.uid == job["metadata"]["uid"]
    await cluster.run_new_pods(2, "tuned")
    assert await cluster.writes_of_a_reconcile("tuned") == []

    behavior = {"scaleDown": {"stabilizationWindowSeconds": 7}}
    await cluster.patch(Hpa, "tuned", {"spec": {"maxReplicas": 99, "behavior": behavior}})
    hpa = await cluster.wait_object(Hpa, "tuned", lambda hpa: hpa["spec"]["maxReplicas"] == 4)
    assert hpa["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"] == 7

    await cluster.delete(Hpa, "tuned")
    await cluster.wait_object(Hpa, "tuned")
    await cluster.edit({"elasticPolicy": {"metrics": []}}, "tuned")
    await cluster.wait_object(Hpa, "tuned", lambda hpa: "cpu" in str(hpa["spec"]["metrics"]))
    assert await cluster.writes_of_a_reconcile("tuned") == []
    await cluster.edit({"elasticPolicy": {"metrics": None}}, "tuned")
    await cluster.wait_gone(Hpa, "tuned")


@pytest.mark.parametrize(
    ("least", "most", "workers"), [(2, 5, (1, 4)), (1, 3, (1, 2)), (None, None, (2, 2))]
)
async def test_the_hpas_bounds_count_the_master(cluster, least, most, workers):
    policy = {"minReplicas": least, "maxReplicas": most, "metrics": []}
    job = await cluster.submit(gpu_job(f"led-{most}".lower(), 2, master=True, elastic=policy))
    hpa = await cluster.wait_object(Hpa, job["metadata"]["name"])
    assert (hpa["spec"]["minReplicas"], hpa["spec"]["maxReplicas"]) == workers


async def test_the_hpa_goes_while_the_job_is_suspended_and_once_it_has_finished(cluster):
    await cluster.submit(with_metrics("ending"))
    await cluster.wait_object(Hpa, "ending")
    await cluster.set_suspend(True, "ending")
    await cluster.wait_gone(Hpa, "ending")
    await cluster.wait_live_pods(0, "ending")
    await cluster.set_suspend(False, "ending")
    await cluster.wait_object(Hpa, "ending")

    done, _late = await cluster.wait_live_pods(2, "ending")
    await cluster.bind(done.metadata.name, ANY_NODE)
    await cluster.exit_pod(done, code=0)

    await cluster.wait_state("Succeeded", "ending")
    await cluster.wait_gone(Hpa, "ending")
    await cluster.wait_live_pods(1, "ending")


async def test_an_hpa_that_is_rejected_holds_nothing_back(cluster):
    await cluster.submit(with_metrics("invalid", minReplicas=0))
    await cluster.run_new_pods(2, "invalid")
    (event,) = await cluster.wait_events("FailedCreateHorizontalPodAutoscaler", "invalid")
    assert "spec.minReplicas" in event["message"]
    assert await cluster.writes_of_a_reconcile("invalid") == []

    await cluster.edit({"elasticPolicy": {"minReplicas": 1}}, "invalid")
    await cluster.wait_object(Hpa, "invalid")


async def test_somebody_elses_hpa_is_never_touched(cluster):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    body = {"metadata": {"name": "web"}, "spec": {"scaleTargetRef": target, "maxReplicas": 9}}
    theirs = await cluster.create(Hpa, body)
    await cluster.submit(with_metrics("web"))
    await cluster.wait_live_pods(2, "web")
    await cluster.wait_events("FailedCreateHorizontalPodAutoscaler", "web")
    await cluster.set_suspend(True, "web")
    await cluster.wait_live_pods(0, "web")
    assert await cluster.get(Hpa, "web") == theirs


async def test_what_cannot_work_emits_a_warning(cluster):
    manifest = with_metrics("vain")
    del manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"]
    manifest["spec"]["runPolicy"]["schedulingPolicy"] = {"minAvailable": 1}
    manifest["metadata"]["annotations"] = AUTOSCALED
    await cluster.submit(manifest)
    for reason, advice in {
        "ReplicasOmitted": "set replicas on the Worker",
        "SchedulingPolicyIgnored": "--gang-scheduler-name",
        "AutoscaleIgnored": "--autoscale",
    }.items():
        (event,) = await cluster.wait_events(reason, "vain")
        assert (event["type"], advice in event["message"]) == ("Warning", True)


async def test_by_default_nothing_is_asked_about_scheduling_for_a_plain_job(cluster):
    seen = len(cluster.proxy.requests)
    await cluster.submit(gpu_job("plain", 1))
    await cluster.run_new_pods(1, "plain")
    own = {"pods", "services", "events", "pytorchjobs", "pytorchjobs/status"}
    assert {r.resource for r in cluster.proxy.requests[seen:] if not r.is_watch} <= own | {""}
    watches = [request for request in cluster.proxy.requests if request.is_watch]
    assert not {"nodes", "podgroups"} & {request.resource for request in watches}
    assert all("labelSelector" in r.query for r in watches if r.resource == "pods")
