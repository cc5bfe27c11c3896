"""A job from submission to its end, with the real operator and the test as the kubelet."""

from unittest.mock import ANY

import pytest

from kubeloop import NotFound
from kubeloop.envtest import eventually
from tests.support.jobs import (
    container,
    exited,
    init_failed,
    pytorch_job,
    restarted,
    role,
    running,
    states,
)
from trainop.jobs.model.labels import TEMPLATE_HASH

pytestmark = pytest.mark.usefixtures("operator")

NAMES = ["j-master-0", "j-worker-0", "j-worker-1"]


async def gone(cluster):
    async def deleted():
        try:
            await cluster.job()
        except NotFound:
            return True

    await eventually(deleted)


async def test_a_job_gets_owned_pods_and_services_and_succeeds_with_its_master(cluster):
    job = await cluster.submit(pytorch_job())
    pods, services = await cluster.wait_pods(3), await cluster.wait_services(3)

    assert list(pods) == list(services) == NAMES
    owner = {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "name": "j",
        "uid": job["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }
    for child in (*pods.values(), *services.values()):
        assert child["metadata"]["ownerReferences"] == [owner]
    versions = [
        [int(c["metadata"]["resourceVersion"]) for c in x.values()] for x in (services, pods)
    ]
    assert max(versions[0]) < min(versions[1]), "services come first"
    assert all(service["spec"]["publishNotReadyAddresses"] for service in services.values())
    assert states(await cluster.wait_state("Created")) == ["Created"]

    await cluster.run_all(3)
    assert states(await cluster.status()) == ["Created", "Running"]
    await cluster.report("j-master-0", exited(0))

    status = await cluster.wait_state("Succeeded")
    assert states(status) == ["Created", "Running=False", "Succeeded"]
    assert status["conditions"][-1]["message"] == "PyTorchJob j is successfully completed."
    assert status["completionTime"] >= status["startTime"]
    assert [each["succeeded"] for each in status["replicaStatuses"].values()] == [1, 2]
    event = await cluster.wait_event("PyTorchJobSucceeded")
    assert (event["type"], event["source"]["component"]) == ("Normal", "pytorchjob-controller")
    created = [event["message"] for event in await cluster.events("SuccessfulCreatePod")]
    assert created == [f"Created pod: {name}" for name in NAMES]
    assert (await cluster.job())["spec"] == job["spec"]


async def test_every_field_of_the_template_reaches_the_pod(cluster):
    spec = {
        "hostUsers": False,
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}],
        "resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "eight"}],
        "terminationGracePeriodSeconds": 0,
    }
    metadata = {"labels": {"team": "a"}, "annotations": {"n": "1"}, "finalizers": ["a.io/keep"]}
    await cluster.submit(pytorch_job(roles={"Master": role(metadata=metadata, **spec)}))

    pod = (await cluster.wait_pods(1))["j-master-0"]

    assert {key: pod["spec"][key] for key in spec if key != "tolerations"} == {
        key: value for key, value in spec.items() if key != "tolerations"
    }
    assert spec["tolerations"][0] in pod["spec"]["tolerations"]
    assert pod["metadata"]["labels"]["team"] == "a"
    assert pod["metadata"]["annotations"] == {"n": "1", TEMPLATE_HASH: ANY}
    assert pod["metadata"]["finalizers"] == ["a.io/keep"]


async def test_running_means_the_master_and_the_ready_counts_tell_the_rest(cluster):
    await cluster.submit(pytorch_job())
    await cluster.wait_pods(3)

    await cluster.report("j-master-0", running())

    status = await cluster.wait_state("Running")
    assert (status["ready"], status["readyReplicas"], status["wantedReplicas"]) == ("1/3", 1, 3)


async def test_a_failed_job_stops_its_live_pods_and_keeps_their_logs(cluster):
    await cluster.submit(pytorch_job(workers=3, restart="Never"))
    await cluster.wait_pods(4)
    node = await cluster.node()
    for name in NAMES:
        await cluster.bind(name, node)
        await cluster.report(name, running())

    await cluster.report("j-worker-1", exited(1, message="Traceback\nValueError: nan"))

    status = await cluster.wait_state("Failed")
    assert status["lastFailure"] | {"time": ""} == {
        "pod": "j-worker-1",
        "node": node,
        "container": "pytorch",
        "exitCode": 1,
        "reason": "Error",
        "category": "Exception",
        "summary": "ValueError: nan",
        "message": "Traceback\nValueError: nan",
        "time": "",
    }

    async def stopped():
        deadlines = {
            n: p["spec"].get("activeDeadlineSeconds") for n, p in (await cluster.pods()).items()
        }
        return deadlines == {"j-master-0": 1, "j-worker-0": 1, "j-worker-1": None}

    await eventually(stopped)
    for name in NAMES[:2]:
        await cluster.report(name, exited(143) | {"reason": "DeadlineExceeded"})
    after = await cluster.until(
        lambda s: not any("active" in r for r in s["replicaStatuses"].values())
    )
    assert after["lastFailure"] == status["lastFailure"]
    assert after["replicaStatuses"]["Worker"]["failed"] == 1
    assert (await cluster.wait_event("PyTorchJobFailed"))["type"] == "Warning"
    assert "ValueError" not in str([await cluster.events(), after["conditions"]])


async def test_a_pod_that_may_not_be_stopped_is_deleted_with_a_warning(cluster):
    await cluster.launch(pytorch_job(workers=1, restart="Never"), await cluster.node())
    quota = {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "0"}, "scopes": ["Terminating"]}}
    await cluster.call("POST", f"{cluster.core}/resourcequotas", quota)
    full = {"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}
    await cluster.call("PATCH", f"{cluster.core}/resourcequotas/q/status", full)

    await cluster.report("j-worker-0", exited(1))

    assert (await cluster.wait_event("FailedStopPod"))["type"] == "Warning"
    assert "deletionTimestamp" in (await cluster.pods())["j-master-0"]["metadata"]


async def test_the_backoff_limit_counts_replaced_pods(cluster):
    await cluster.submit(pytorch_job(restart="ExitCode", backoffLimit=2))
    pod = (await cluster.wait_pods(3))["j-worker-0"]
    for _ in range(2):
        await cluster.report("j-worker-0", exited(137))
        pod = await cluster.wait_replaced(pod)

    await cluster.report("j-worker-0", exited(137))

    status = await cluster.wait_state("Failed")
    assert (status["restarts"], status["countedRestarts"]) == (2, 2)
    assert "reached the specified backoff limit" in status["conditions"][-1]["message"]
    assert (await cluster.uids())["j-worker-0"] == pod["metadata"]["uid"]


async def test_a_permanent_exit_code_ends_the_job_in_time_for_its_ttl(cluster):
    await cluster.launch(pytorch_job(restart="ExitCode"))

    await cluster.report("j-worker-0", exited(1))

    status = await cluster.wait_state("Failed")
    assert "completionTime" in status
    await cluster.edit({"runPolicy": {"ttlSecondsAfterFinished": 2}})
    await gone(cluster)
    await cluster.wait_event("SuccessfulDeleteJob")


async def test_reaching_the_limit_respects_an_explicit_policy_of_none(cluster):
    before = await cluster.launch(pytorch_job(backoffLimit=1, cleanPodPolicy="None"))

    await cluster.report("j-worker-0", restarted(1))

    await cluster.wait_event("PyTorchJobFailed")
    await cluster.report("j-master-0", exited(1))
    await cluster.until(lambda status: "active" not in status["replicaStatuses"]["Master"])
    after = await cluster.pods()
    assert [pod["spec"] for pod in after.values()] == [pod["spec"] for pod in before.values()]


async def test_a_quiet_job_fails_at_its_deadline(cluster):
    await cluster.submit(pytorch_job(activeDeadlineSeconds=2))

    status = await cluster.wait_state("Failed")

    assert "active longer than specified deadline" in status["conditions"][-1]["message"]


async def test_a_node_shutdown_replaces_the_pod_for_free(cluster):
    pods = await cluster.launch(pytorch_job(backoffLimit=0))

    await cluster.report("j-worker-0", {"phase": "Failed", "reason": "NodeShutdown"})

    await cluster.wait_replaced(pods["j-worker-0"])
    status = await cluster.wait_state("Restarting")
    assert (status["restarts"], status["countedRestarts"]) == (1, 0)
    assert status["lastFailure"]["reason"] == "NodeShutdown"
    await cluster.report("j-worker-0", running())
    assert states(await cluster.wait_state("Running")) == ["Created", "Running"]


async def test_a_replica_that_succeeded_does_not_run_again_when_its_pod_is_removed(cluster):
    await cluster.launch(pytorch_job(master=False, restart="Never"))

    await cluster.report("j-worker-0", exited(0))
    await cluster.delete_pod("j-worker-0")
    await cluster.until(lambda status: status["replicaStatuses"]["Worker"].get("succeeded"))
    await cluster.report("j-worker-1", exited(0))

    await cluster.wait_state("Succeeded")
    assert list(await cluster.pods()) == ["j-worker-1"]


async def test_an_injected_sidecar_cannot_hold_a_job_open(cluster):
    await cluster.launch(pytorch_job(annotations={"trainop/sidecar-grace-seconds": "2"}))

    await cluster.report("j-master-0", running(container(code=0), container("istio-proxy")))

    await cluster.wait_state("Succeeded")


async def test_a_worker_that_gives_up_on_a_slow_master_is_replaced(cluster):
    await cluster.submit(pytorch_job(restart="Never", backoffLimit=0))
    pods = await cluster.wait_pods(3)

    await cluster.report("j-worker-0", init_failed("init-pytorch", message="gave up"))

    await cluster.wait_replaced(pods["j-worker-0"])
    status = await cluster.status()
    assert (status["countedRestarts"], status["lastFailure"]["reason"]) == (0, "LeaderNotRunning")


@pytest.mark.parametrize(("policy", "left"), [("Running", ["j-master-0"]), ("All", [])])
async def test_clean_up_takes_services_too_even_one_whose_pod_is_gone(cluster, policy, left):
    await cluster.launch(pytorch_job(cleanPodPolicy=policy))
    await cluster.report("j-worker-0", exited(0))
    await cluster.delete_pod("j-worker-0")

    await cluster.report("j-master-0", exited(0))

    assert list(await cluster.wait_pods(len(left))) == left
    assert list(await cluster.wait_services(len(left))) == left


async def test_a_suspended_job_is_active_until_its_pods_are_gone_and_resumes_afresh(cluster):
    old = await cluster.launch(
        pytorch_job(restart="Never", ttlSecondsAfterFinished=60), await cluster.node()
    )

    await cluster.edit({"runPolicy": {"suspend": True}})

    await cluster.wait_services(0)
    await cluster.wait_waiting("PodTerminating")
    status = await cluster.status()
    assert states(status) == ["Created", "Running=False", "Suspended"]
    assert [each["active"] for each in status["replicaStatuses"].values()] == [1, 2]

    edit = {"Worker": {"template": {"spec": {"nodeSelector": {"pool": "spot"}}}}}
    await cluster.edit({"runPolicy": {"suspend": False}, "pytorchReplicaSpecs": edit})
    await cluster.wait_state("Suspended=False")
    for name in old:
        await cluster.report(name, exited(143))
        await cluster.delete_pod(name, grace=0)
    new = await cluster.run_all(3)

    assert new["j-worker-0"]["spec"]["nodeSelector"] == {"pool": "spot"}
    status = await cluster.status()
    assert states(status) == ["Created", "Suspended=False", "Running"]
    assert status["restarts"] == 0
    assert "lastFailure" not in status


async def test_scaling_down_ignores_how_the_surplus_pod_ends(cluster):
    elastic = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}}
    job = pytorch_job(master=False, workers=3, restart="Never", spec=elastic)
    await cluster.launch(job, await cluster.node())

    await cluster.scale(2)
    await cluster.wait_services(2)
    await cluster.report("j-worker-2", exited(143))
    await cluster.delete_pod("j-worker-2", grace=0)
    await cluster.scale(4)

    await cluster.run_all(4)
    assert states(await cluster.status()) == ["Created", "Running"]
    scale = await cluster.call("GET", f"{cluster.jobs}/j/scale")
    selected = await cluster.call(
        "GET", f"{cluster.core}/pods", labelSelector=scale["status"]["selector"]
    )
    assert scale["status"]["replicas"] == len(selected["items"]) == 4


async def test_an_elastic_job_that_succeeds_drops_a_worker_that_never_started(cluster):
    elastic = {"elasticPolicy": {"minReplicas": 2, "maxReplicas": 3}}
    await cluster.submit(pytorch_job(master=False, workers=3, spec=elastic))
    await cluster.wait_pods(3)
    await cluster.report("j-worker-1", running())

    await cluster.report("j-worker-0", exited(0))

    await cluster.wait_state("Succeeded")
    assert list(await cluster.wait_pods(2)) == ["j-worker-0", "j-worker-1"]


async def test_a_deleted_service_comes_back_and_awkward_ports_are_accepted(cluster):
    ports = [
        {"containerPort": 8080},
        {"containerPort": 8080, "protocol": "UDP"},
        {"containerPort": 23456, "name": "rendezvous"},
    ]
    await cluster.submit(pytorch_job(roles={"Master": role(container={"ports": ports})}))
    await cluster.wait_pods(1)

    await cluster.call("DELETE", f"{cluster.core}/services/j-master-0")

    service = (await cluster.wait_services(1))["j-master-0"]
    assert [(p["name"], p["port"], p["protocol"]) for p in service["spec"]["ports"]] == [
        ("tcp-8080", 8080, "TCP"),
        ("udp-8080", 8080, "UDP"),
        ("rendezvous", 23456, "TCP"),
    ]


async def test_a_job_that_multikueue_manages_is_left_alone(cluster):
    remote = await cluster.submit(pytorch_job("remote", managedBy="kueue.x-k8s.io/multikueue"))

    await cluster.launch(pytorch_job(managedBy="kubeflow.org/training-operator"))

    assert await cluster.job("remote") == remote
    assert await cluster.pods("remote") == {}


async def test_no_count_is_lost_while_someone_keeps_editing_the_job(cluster, operator):
    await cluster.launch(pytorch_job())

    for count in range(1, 21):
        note = {"metadata": {"annotations": {"note": str(count)}}}
        await cluster.report("j-worker-0", restarted(count))
        await cluster.call("PATCH", f"{cluster.jobs}/j", note)

    await cluster.until(lambda status: status["restarts"] == 20)
    key = f"{cluster.namespace}/j"
    assert [
        r for r in operator.records if r.get("key") == key and r["level"].lower() == "error"
    ] == []
