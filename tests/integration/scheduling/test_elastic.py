"""Resizing by hand and by a HorizontalPodAutoscaler, on an operator with default flags."""

import shlex

import pytest
import yaml

from tests.support.docs import blocks
from tests.support.sharing import AUTOSCALED, Hpa, Pod, gpu_job, uids


def memory_metric(amount):
    target = {"type": "AverageValue", "averageValue": amount}
    return {"type": "Resource", "resource": {"name": "memory", "target": target}}


def with_metrics(name, metrics=(), **bounds):
    policy = {"minReplicas": 1, "maxReplicas": 4, "metrics": list(metrics), **bounds}
    return gpu_job(name, 2, elastic=policy)


async def test_the_manuals_job_scales_up_and_down_without_touching_its_other_pods(site):
    *rules, manifest = map(yaml.safe_load, blocks("docs/scheduling.md", "yaml"))
    (command,) = blocks("docs/scheduling.md", "sh")
    manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = "Never"
    await site.create(manifest)
    first = await site.run("elastic", 2)

    await site.control_plane.kubectl(*shlex.split(command)[1:], "-n", site.namespace)

    *_, surplus = await site.run("elastic", 3)
    scale = await site.cluster.call("GET", f"{site.cluster.jobs}/elastic/scale")
    assert scale["status"]["replicas"] == scale["spec"]["replicas"] == 3
    selector = dict(pair.split("=") for pair in scale["status"]["selector"].split(","))
    assert len(await site.client.list(Pod, site.namespace, labels=selector)) == 3
    argo, flux = (rule["spec"] for rule in rules)
    for pointer in (*argo["ignoreDifferences"][0]["jsonPointers"], *flux["ignore"][0]["paths"]):
        path = f"-ojsonpath={{{pointer.replace('/', '.')}}}"
        shown = await site.control_plane.kubectl(
            "get", "pytorchjob/elastic", path, "-n", site.namespace
        )
        assert shown.stdout == "3"

    await site.cluster.scale(2, "elastic")

    assert uids(await site.pods("elastic", 2)) == uids(first)
    await site.report(surplus, exit_code=143)
    await site.delete(surplus.metadata.name, Pod, grace_seconds=0)
    await site.until("elastic", lambda job: job.status.ready == "2/2")
    await site.writes_of_a_pass("elastic")
    job = await site.get("elastic")
    assert (job.status.state, job.status.last_failure) == ("Running", None)


async def test_a_lost_worker_is_replaced_and_the_others_are_kept(site):
    await site.create(gpu_job("lossy", 3, elastic={"minReplicas": 2, "maxReplicas": 3}))
    before = await site.run("lossy", 3)

    await site.delete("lossy-worker-1", Pod, grace_seconds=0)

    after = await site.run("lossy", 3)
    kept = [old == new for old, new in zip(uids(before), uids(after), strict=True)]
    assert kept == [True, False, True]
    await site.until("lossy", lambda job: (job.status.state, job.status.restarts) == ("Running", 1))


async def test_the_hpa_follows_the_job_and_is_repaired(site):
    job = await site.create(with_metrics("tuned", [memory_metric("0.5Gi")]))
    hpa = await site.until("tuned", model=Hpa)
    assert hpa["spec"] == {
        "scaleTargetRef": {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "tuned"},
        "minReplicas": 1,
        "maxReplicas": 4,
        "metrics": [memory_metric("512Mi")],
    }
    assert hpa.metadata.controller.uid == job.metadata.uid
    await site.run("tuned", 2)
    assert await site.writes_of_a_pass("tuned") == []

    behavior = {"scaleDown": {"stabilizationWindowSeconds": 7}}
    await site.patch("tuned", {"spec": {"maxReplicas": 99, "behavior": behavior}}, Hpa)
    hpa = await site.until("tuned", lambda hpa: hpa["spec"]["maxReplicas"] == 4, Hpa)
    assert hpa["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"] == 7

    await site.delete("tuned", Hpa)
    await site.until("tuned", model=Hpa)
    await site.patch("tuned", {"spec": {"elasticPolicy": {"metrics": []}}})
    await site.until("tuned", lambda hpa: "cpu" in str(hpa["spec"]["metrics"]), Hpa)
    assert await site.writes_of_a_pass("tuned") == []
    await site.patch("tuned", {"spec": {"elasticPolicy": {"metrics": None}}})
    await site.until_gone("tuned", Hpa)


@pytest.mark.parametrize(
    ("least", "most", "workers"), [(2, 5, (1, 4)), (1, 3, (1, 2)), (None, None, (2, 2))]
)
async def test_the_hpas_bounds_count_the_master(site, least, most, workers):
    policy = {"minReplicas": least, "maxReplicas": most, "metrics": []}
    job = await site.create(gpu_job(f"led-{most}".lower(), 2, master=True, elastic=policy))
    hpa = await site.until(job.metadata.name, model=Hpa)
    assert (hpa["spec"]["minReplicas"], hpa["spec"]["maxReplicas"]) == workers


async def test_the_hpa_goes_while_the_job_is_suspended_and_once_it_has_finished(site):
    await site.create(with_metrics("ending"))
    await site.until("ending", model=Hpa)
    await site.suspend("ending")
    await site.until_gone("ending", Hpa)
    await site.pods("ending", 0)
    await site.suspend("ending", False)
    await site.until("ending", model=Hpa)

    done, _late = await site.pods("ending", 2)
    await site.bind(done)
    await site.report(done, exit_code=0)

    await site.until("ending", lambda job: job.status.state == "Succeeded")
    await site.until_gone("ending", Hpa)
    await site.pods("ending", 1)


async def test_an_hpa_that_is_refused_holds_nothing_back(site):
    await site.create(with_metrics("invalid", minReplicas=0))
    await site.run("invalid", 2)
    (event,) = await site.events("invalid", "FailedCreateHorizontalPodAutoscaler")
    assert "spec.minReplicas" in event["message"]
    assert await site.writes_of_a_pass("invalid") == []

    await site.patch("invalid", {"spec": {"elasticPolicy": {"minReplicas": 1}}})
    await site.until("invalid", model=Hpa)


async def test_somebody_elses_hpa_is_never_touched(site):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    body = {"metadata": {"name": "web"}, "spec": {"scaleTargetRef": target, "maxReplicas": 9}}
    theirs = await site.create(body, Hpa)
    await site.create(with_metrics("web"))
    await site.pods("web", 2)
    await site.events("web", "FailedCreateHorizontalPodAutoscaler")
    await site.suspend("web")
    await site.pods("web", 0)
    assert await site.get("web", Hpa) == theirs


async def test_what_cannot_work_draws_a_warning(site):
    manifest = with_metrics("vain")
    del manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"]
    manifest["spec"]["runPolicy"]["schedulingPolicy"] = {"minAvailable": 1}
    manifest["metadata"]["annotations"] = AUTOSCALED
    await site.create(manifest)
    for reason, advice in {
        "ReplicasOmitted": "set replicas on the Worker",
        "SchedulingPolicyIgnored": "--gang-scheduler-name",
        "AutoscaleIgnored": "--autoscale",
    }.items():
        (event,) = await site.events("vain", reason)
        assert (event["type"], advice in event["message"]) == ("Warning", True)


async def test_by_default_nothing_is_asked_about_scheduling_for_a_plain_job(site):
    seen = len(site.proxy.requests)
    await site.create(gpu_job("plain", 1))
    await site.run("plain", 1)
    own = {"pods", "services", "events", "pytorchjobs", "pytorchjobs/status"}
    assert {r.resource for r in site.proxy.requests[seen:] if not r.is_watch} <= own | {""}
    watches = [request for request in site.proxy.requests if request.is_watch]
    assert not {"nodes", "podgroups"} & {request.resource for request in watches}
    assert all("labelSelector" in r.query for r in watches if r.resource == "pods")
