"""The manual's steps, from a cluster as Training Operator leaves it, and back."""

import json

import pytest
import yaml

from kubeloop import ApiError
from kubeloop.envtest import FaultProxy, eventually, reserved_port
from tests.support.cluster import Cluster
from tests.support.crds import UPSTREAM, needs_upstream
from tests.support.docs import blocks
from tests.support.jobs import exited, pytorch_job, role, running, states
from tests.support.operator import run_operator

pytestmark = needs_upstream

PREFIX = "training.kubeflow.org"
WEBHOOK = "validator.training-operator.kubeflow.org"
EARLIER = "2026-01-01T00:00:00Z"
STEPS = blocks("docs/takeover.md", "sh")
FORTH, BACK = "".join(STEPS[:3]), "".join(STEPS[3:])


async def install_training_operator(control_plane, dead_port):
    await control_plane.kubectl("create", "namespace", "kubeflow")
    await control_plane.kubectl(
        *("create", "deployment", "training-operator", "-n", "kubeflow", "--image=upstream")
    )
    rule = {"apiGroups": ["kubeflow.org"], "apiVersions": ["v1"], "resources": ["pytorchjobs"]}
    webhook = {
        "name": "validator.pytorchjob.training-operator.kubeflow.org",
        "clientConfig": {"url": f"https://127.0.0.1:{dead_port}/"},
        "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    body = {"metadata": {"name": WEBHOOK}, "webhooks": [webhook]}
    await control_plane.client.request("POST", path, body=body)


async def store(cluster, manifest, conditions, pods):
    """Store a job with that status, and a pod and a service for each of `pods`."""
    job = await cluster.submit(manifest)
    name, counts = job["metadata"]["name"], {}
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {"name": name}
    owner |= {"uid": job["metadata"]["uid"], "controller": True, "blockOwnerDeletion": True}
    for replica, status in pods.items():
        kind, index = replica.split("-")
        labels = {
            f"{PREFIX}/operator-name": "pytorchjob-controller",
            f"{PREFIX}/job-name": name,
            f"{PREFIX}/replica-type": kind,
            f"{PREFIX}/replica-index": index,
        }
        metadata = {"name": f"{name}-{replica}", "labels": labels, "ownerReferences": [owner]}
        ports = [{"name": "pytorchjob-port", "port": 23456}]
        service = {"clusterIP": "None", "selector": labels, "ports": ports}
        await cluster.call(
            "POST", f"{cluster.core}/services", {"metadata": metadata, "spec": service}
        )
        if kind == "master":
            metadata["labels"] = labels | {f"{PREFIX}/job-role": "master"}
        spec = role()["template"]["spec"] | {"restartPolicy": "OnFailure", "nodeName": "node"}
        await cluster.call("POST", f"{cluster.core}/pods", {"metadata": metadata, "spec": spec})
        await cluster.report(metadata["name"], status)
        count = counts.setdefault(kind.title(), {})
        field = status["phase"].lower().replace("running", "active")
        count[field] = count.get(field, 0) + 1

    listed = [
        {
            "type": kind,
            "status": value or "True",
            "reason": f"PyTorchJob{kind}",
            "message": "As was.",
        }
        | {"lastUpdateTime": EARLIER, "lastTransitionTime": EARLIER}
        for kind, _, value in (condition.partition("=") for condition in conditions.split())
    ]
    status = {"conditions": listed} | (
        {"replicaStatuses": counts, "startTime": EARLIER} if pods else {}
    )
    if listed[-1]["type"] in ("Succeeded", "Failed"):
        status["completionTime"] = EARLIER
    await cluster.call("PATCH", f"{cluster.jobs}/{name}/status", {"status": status})


async def store_jobs(cluster):
    live = {"master-0": running(), "worker-0": running(), "worker-1": running()}
    await store(cluster, pytorch_job("running"), "Created Running", live)
    await store(cluster, pytorch_job("odd", cleanPodPolicy="all"), "Created Running", live)
    await store(cluster, pytorch_job("negative", backoffLimit=-1), "Created Running", live)
    await store(cluster, pytorch_job("suspended", suspend=True), "Created Suspended", {})
    done = live | {"master-0": exited(0)}
    await store(cluster, pytorch_job("succeeded"), "Created Running=False Succeeded", done)
    broken = live | {"worker-0": exited(1)}
    await store(
        cluster, pytorch_job("failed", restart="Never"), "Created Running=False Failed", broken
    )
    return ["running", "odd", "negative"]


async def children(cluster):
    lists = [await cluster.call("GET", f"{cluster.core}/{kind}") for kind in ("pods", "services")]
    return [each for found in lists for each in found["items"]]


async def admission(cluster, manifest):
    """Return why the job would be refused, or "accepted"."""
    try:
        await cluster.call("POST", cluster.jobs, manifest, dryRun="All")
    except ApiError as error:
        return str(error)
    return "accepted"


async def wait_admission(cluster, verdict, **policy):
    async def says():
        return verdict in await admission(cluster, pytorch_job("probe", **policy))

    await eventually(says)


@pytest.fixture
async def cluster(own_cluster):
    crd = (UPSTREAM / "crds/kubeflow.org_pytorchjobs.yaml").read_text()
    await own_cluster.install_crds(yaml.load(crd, yaml.CSafeLoader))
    await own_cluster.kubectl("create", "namespace", "team")
    return Cluster(own_cluster.client, "team")


async def test_jobs_come_through_a_takeover_and_the_way_back(own_cluster, cluster, shell):
    async def old_replicas():
        found = await own_cluster.kubectl("get", "deploy/training-operator", "-nkubeflow", "-ojson")
        return json.loads(found.stdout)["spec"]["replicas"]

    unfinished = await store_jobs(cluster)
    finished = {name: await cluster.job(name) for name in ("succeeded", "failed")}
    before = await children(cluster)
    with reserved_port() as port:
        await install_training_operator(own_cluster, port)
        await wait_admission(cluster, "failed calling webhook")

        await shell(own_cluster, FORTH)
        assert await old_replicas() == 0
        await wait_admission(cluster, "accepted")
        await wait_admission(cluster, "cleanPodPolicy", cleanPodPolicy="all")

        async with (
            FaultProxy(own_cluster) as proxy,
            run_operator(own_cluster, "--leader-elect", "--autoclean", proxy=proxy) as operator,
        ):
            for name in unfinished:
                status = await cluster.until(lambda status: status.get("ready") == "3/3", name)
                assert states(status) == ["Created", "Running"]
                assert status["startTime"] == EARLIER
            assert await children(cluster) == before

            await cluster.edit({"runPolicy": {"suspend": False}}, "suspended")
            await cluster.run_all(3, "suspended")
            for name in unfinished:
                await cluster.report(f"{name}-master-0", exited(0))
                await cluster.wait_state("Succeeded", name)
            assert await operator.stop() == 0

        assert not [request for request in proxy.requests if request.method == "DELETE"]
        touched = " ".join(request.path for request in proxy.requests if request.is_write)
        assert "/succeeded" not in touched and "/failed" not in touched
        assert {name: await cluster.job(name) for name in finished} == finished
        uids = {each["metadata"]["uid"] for each in await children(cluster)}
        assert uids >= {each["metadata"]["uid"] for each in before}
        for name, warnings in zip(unfinished, (0, 1, 1), strict=True):
            events = await cluster.events(name=name)
            assert sum(e["count"] for e in events if e["type"] == "Warning") == warnings, events

        jobs = await cluster.call("GET", cluster.jobs)
        await shell(own_cluster, BACK)
        assert await old_replicas() == 1
        await wait_admission(cluster, "failed calling webhook")
        assert (await cluster.call("GET", cluster.jobs))["items"] == jobs["items"]
