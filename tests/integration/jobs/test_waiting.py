"""From `kubectl get` alone, a user can tell why a job is stuck."""

import pytest

from kubeloop import Forbidden
from kubeloop.envtest import eventually
from tests.support.jobs import exited, pytorch_job, role, running, states, stuck, unschedulable

pytestmark = pytest.mark.usefixtures("operator")

RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


@pytest.fixture
def columns(control_plane, namespace):
    async def get():
        table = (
            await control_plane.kubectl("get", "pytorchjobs.kubeflow.org", "j", "-n", namespace)
        ).stdout
        header, row = (line.split() for line in table.splitlines())
        return dict(zip(header, row, strict=False))

    return get


async def set_quota(cluster, pods):
    quota = {"spec": {"hard": {"pods": pods}}, "status": {"hard": {"pods": pods}}}
    for path in ("q", "q/status"):
        await cluster.call("PATCH", f"{cluster.core}/resourcequotas/{path}", quota)


async def restrict(cluster):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    await cluster.call("PATCH", cluster.core, {"metadata": {"labels": labels}})

    async def enforced():
        pod = {"metadata": {"name": "probe"}, **role()["template"]}
        try:
            await cluster.call("POST", f"{cluster.core}/pods", pod, dryRun="All")
        except Forbidden:
            return True

    await eventually(enforced)


async def test_a_quota_that_admits_part_of_a_job_is_named_and_retried(cluster, columns):
    await cluster.call("POST", f"{cluster.core}/resourcequotas", {"metadata": {"name": "q"}})
    await cluster.call(
        "PATCH", f"{cluster.core}/resourcequotas/q/status", {"status": {"used": {"pods": "0"}}}
    )
    await set_quota(cluster, "2")

    await cluster.submit(pytorch_job())

    await cluster.wait_pods(2)
    status = await cluster.until(
        lambda s: "exceeded quota" in s.get("waiting", {}).get("message", "")
    )
    assert (states(status), "startTime" in status) == (["Created"], True)
    assert (await columns())["REASON"] == "PodRefused"
    assert "Error creating: " in (await cluster.wait_event("FailedCreatePod"))["message"]
    await set_quota(cluster, "3")
    await cluster.wait_pods(3)
    await cluster.wait_waiting(None)


async def test_a_refusal_by_admission_is_shown_and_the_deadline_still_fires(cluster):
    await restrict(cluster)

    await cluster.submit(pytorch_job(workers=0))

    assert "violates PodSecurity" in (await cluster.wait_waiting("PodRefused"))["message"]
    await cluster.edit({"runPolicy": {"activeDeadlineSeconds": 1}})
    assert "waiting" not in await cluster.wait_state("Failed")


async def test_the_wait_for_the_master_passes_the_restricted_level(cluster):
    await restrict(cluster)
    hardened = role(container={"securityContext": RESTRICTED})

    await cluster.submit(pytorch_job(roles={"Master": hardened, "Worker": hardened}))

    worker = (await cluster.wait_pods(2))["j-worker-0"]
    assert [each["name"] for each in worker["spec"]["initContainers"]] == ["init-pytorch"]


@pytest.mark.parametrize(
    ("status", "reason", "event"),
    [
        (stuck("ErrImagePull", 'image "x" not found'), "ImagePullBackOff", "ErrImagePull"),
        (unschedulable('no node has "x"'), "Unschedulable", "Unschedulable"),
        (
            stuck("CreateContainerConfigError", 'secret "x" not found'),
            "ContainerConfigError",
            "CreateContainerConfigError",
        ),
        (stuck("Surprise", 'a "x" of a new sort'), "Other", "Surprise"),
    ],
)
async def test_a_pod_that_cannot_start_is_named(cluster, columns, status, reason, event):
    await cluster.submit(pytorch_job())
    await cluster.wait_pods(3)

    for pod in ("j-worker-0", "j-worker-1"):
        await cluster.report(pod, status)

    found = await cluster.until(lambda s: "1 more" in s.get("waiting", {}).get("message", ""))
    assert found["waiting"]["message"].startswith("j-worker-0 and 1 more: ")
    assert '"x"' in found["waiting"]["message"]
    shown = await columns()
    assert list(shown) == ["NAME", "STATE", "AGE", "READY", "RESTARTS", "REASON"]
    assert (shown["STATE"], shown["READY"], shown["REASON"]) == ("Created", "0/3", reason)
    assert (await cluster.wait_event(event))["type"] == "Warning"
    await cluster.run_all(3)
    await cluster.wait_waiting(None)


async def test_a_failed_job_shows_the_reason_of_its_failure(cluster, columns):
    await cluster.launch(pytorch_job(restart="Never"))

    await cluster.report("j-worker-0", exited(137, reason="OOMKilled"))

    await cluster.wait_state("Failed")
    assert (await columns())["REASON"] == "OOMKilled"


@pytest.mark.parametrize("plural", ["pods", "services"])
async def test_a_taken_name_is_reported_and_its_holder_left_alone(cluster, columns, plural):
    spec = role()["template"]["spec"] if plural == "pods" else {"clusterIP": "None"}
    path = f"{cluster.core}/{plural}"
    foreign = await cluster.call("POST", path, {"metadata": {"name": "j-worker-1"}, "spec": spec})

    await cluster.submit(pytorch_job(cleanPodPolicy="All"))

    assert (await cluster.wait_waiting("NameTaken"))["message"].startswith("j-worker-1: ")
    assert (await columns())["REASON"] == "NameTaken"
    await cluster.report("j-master-0", exited(0))
    await cluster.wait_pods(0)
    await cluster.wait_services(0)
    assert await cluster.call("GET", f"{path}/j-worker-1") == foreign


async def test_a_job_waits_for_the_pods_of_its_deleted_namesake(cluster):
    old = await cluster.launch(pytorch_job(workers=0))
    await cluster.call("DELETE", f"{cluster.jobs}/j")

    await cluster.submit(pytorch_job(workers=0))

    assert "belongs to the PyTorchJob j" in (await cluster.wait_waiting("NameTaken"))["message"]
    await cluster.call("DELETE", f"{cluster.core}/services/j-master-0")
    await cluster.delete_pod("j-master-0")
    await cluster.wait_replaced(old["j-master-0"])
    await cluster.wait_waiting(None)


async def test_orphans_with_the_jobs_labels_are_adopted(cluster):
    old = await cluster.launch(pytorch_job(workers=1))
    await cluster.call("DELETE", f"{cluster.jobs}/j")
    for path in (f"{plural}/{name}" for plural in ("pods", "services") for name in old):
        await cluster.call(
            "PATCH", f"{cluster.core}/{path}", {"metadata": {"ownerReferences": None}}
        )

    job = await cluster.submit(pytorch_job(workers=1))

    await cluster.until(lambda status: status["readyReplicas"] == 2)
    for name, pod in (await cluster.pods()).items():
        assert pod["metadata"]["uid"] == old[name]["metadata"]["uid"]
        assert pod["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]


async def test_a_pod_that_loses_its_labels_gets_them_back_and_is_no_failure(cluster):
    await cluster.launch(pytorch_job(restart="Never"))
    before = await cluster.uids()

    await cluster.call("PATCH", f"{cluster.core}/pods/j-worker-0", {"metadata": {"labels": None}})

    await cluster.wait_pods(3)
    await cluster.report(
        "j-worker-0", running() | {"conditions": [{"type": "Ready", "status": "False"}]}
    )
    status = await cluster.until(lambda status: status["readyReplicas"] == 2)
    assert (states(status), await cluster.uids()) == (["Created", "Running"], before)
