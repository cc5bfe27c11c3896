"""TrainJob under the operator, with the permissions that are generated for it."""

import json

import pytest

from kubeloop import Untyped
from kubeloop.envtest import eventually
from tests.support.cluster import Cluster
from tests.support.jobs import exited
from tests.support.local import output_of
from tests.support.operator import generated_roles
from tests.support.rules import edited
from tests.support.trainjob import API, runtime, shipped, staged_runtime, step, train_job
from trainop.jobs.model.objects import Service
from trainop_api import TrainingRuntime, TrainJob

FLAG = "--enable-scheme=trainjob"
QUEUED = {"metadata.labels": {"kueue.x-k8s.io/queue-name": "q"}}


class Claim(Untyped, kind="PersistentVolumeClaim", plural="persistentvolumeclaims"):
    pass


class Secret(Untyped, plural="secrets"):
    pass


@pytest.fixture
async def cluster(client, crds, namespace):
    played = Cluster(client, namespace, "trainjobs", API)
    yield played
    await played.clear()


def with_image(image):
    return runtime(step("node", "trainer", container={"image": image}))


async def images(cluster, name="j"):
    return {
        pod["spec"]["containers"][0]["image"] for pod in (await cluster.wait_pods(2, name)).values()
    }


async def test_a_job_waits_for_a_runtime_that_it_can_use(start_operator, cluster):
    await start_operator(FLAG)
    await cluster.submit(train_job())
    assert (await cluster.wait_waiting("MissingReference"))["message"].endswith("named r")

    await cluster.create(TrainingRuntime, with_image(""))
    assert "has no image" in (await cluster.wait_waiting("InvalidSpec"))["message"]
    assert await cluster.pods() == {}

    idle = step("node", "trainer", podReplacementPolicy="Failed")
    await cluster.patch(TrainingRuntime, "r", {"spec": runtime(idle)["spec"]})
    await cluster.run_all(2)
    await cluster.wait_waiting(None)
    await cluster.wait_event("FieldIgnored")


@pytest.mark.parametrize(("changes", "image"), [({}, "first"), (QUEUED, "second")])
async def test_a_job_keeps_its_runtime_unless_kueue_has_counted_the_new_one(
    start_operator, cluster, proxy, changes, image
):
    operator = await start_operator(FLAG, proxy=proxy)
    await cluster.create(TrainingRuntime, with_image("first"))
    await cluster.submit(edited(train_job(), changes))
    assert await images(cluster) == {"first"}
    assert [each.method for each in proxy.requests if each.resource == "trainingruntimes"] == [
        "GET"
    ]

    await cluster.patch(TrainingRuntime, "r", {"spec": with_image("second")["spec"]})
    await cluster.edit({"suspend": True})
    await cluster.wait_pods(0)
    await operator.restart()
    await cluster.edit({"suspend": False})
    assert await images(cluster) == {image}

    await cluster.delete(TrainingRuntime, "r")
    await cluster.delete_pod("j-node-0-1")
    assert await images(cluster) == {image}


def claiming(retention):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    policy = {
        "templates": [{"metadata": {"name": "data"}, "spec": spec}],
        "retentionPolicy": retention,
    }
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    return runtime(step("node", "trainer", container=mounts), volumeClaimPolicies=[policy])


@pytest.mark.parametrize(
    ("retention", "is_owned"), [({}, True), ({"whenDeleted": "Retain"}, False)]
)
async def test_a_claim_is_created_first_and_a_retained_one_is_used_again(
    start_operator, cluster, retention, is_owned
):
    await start_operator(FLAG)
    await cluster.create(TrainingRuntime, claiming(retention))
    job = await cluster.create(TrainJob, train_job())
    pods = await cluster.wait_pods(2)

    assert job.controls(await cluster.get(Claim, "data-j")) == is_owned
    assert pods["j-node-0-0"]["spec"]["volumes"][0]["persistentVolumeClaim"] == {
        "claimName": "data-j"
    }

    await cluster.delete(TrainJob, "j")
    for name in pods:
        await cluster.delete_pod(name)
    await cluster.delete(Service, "j")  # envtest has no garbage collector.
    await cluster.submit(train_job())
    await (cluster.wait_waiting("NameTaken") if is_owned else cluster.wait_pods(2))


async def test_a_missing_permission_for_claims_is_named(start_operator, cluster):
    rights = [
        each for each in await generated_roles(FLAG) if "claims" not in each["metadata"]["name"]
    ]
    await start_operator(FLAG, rights=rights)
    await cluster.create(TrainingRuntime, claiming({}))
    await cluster.submit(train_job())

    assert "trainop-claims" in (await cluster.wait_waiting("MissingPermission"))["message"]


async def test_an_mpi_runtime_gets_keys_and_a_launcher_once_its_nodes_are_ready(
    start_operator, cluster
):
    await start_operator(FLAG)
    await cluster.create(
        TrainingRuntime, {"metadata": {"name": "r"}, "spec": shipped("mlx-distributed")["spec"]}
    )
    await cluster.submit(train_job(trainer={"numNodes": 3}))

    assert list(await cluster.wait_pods(2)) == ["j-node-0-0", "j-node-0-1"]
    await cluster.run_all(2)
    launcher = (await cluster.wait_pods(3))["j-launcher-0-0"]
    (secret,) = await cluster.client.list(Secret, cluster.namespace)
    assert launcher["spec"]["volumes"][0]["secret"]["secretName"] == secret.metadata.name


async def test_every_command_and_the_metrics_know_it(
    start_operator, cluster, control_plane, tmp_path
):
    operator = await start_operator(FLAG)
    where = (f"--kubeconfig={control_plane.kubeconfig}", f"--namespace={cluster.namespace}")
    kueues = [{"manager": "kueue.x-k8s.io/manager"}]
    documents = [train_job(runtimePatches=kueues), staged_runtime()]
    (tmp_path / "job.json").write_text("".join(map(json.dumps, documents)))

    await output_of("submit", tmp_path / "job.json", *where)
    for name, pod in (await cluster.run_all(2)).items():
        await cluster.report(name, exited(0, pod["spec"]["containers"][0]["name"]))
    await cluster.wait_pods(4)

    report = json.loads(await output_of("describe", "trj/j", "-o", "json", *where))
    assert [(each["pod"], each["state"]) for each in report["ranks"]][1:3] == [
        ("j-node-0-1", "Pending"),
        ("j-dataset-initializer-0-0", "Succeeded"),
    ]
    assert "TrainJob" in await output_of("list", *where)
    await output_of("suspend", "j", *where)
    await cluster.wait_pods(2)
    listed = await control_plane.kubectl("get", "trainjobs.trainer.kubeflow.org", where[1])
    assert listed.stdout.splitlines()[1].split()[:2] == ["j", "Suspended"]

    await output_of("rerun", "j", "--name=again", *where)
    assert (await cluster.job("again"))["spec"]["runtimePatches"] == []
    await cluster.wait_pods(2, "again")
    await output_of("resume", "j", *where)
    await cluster.wait_pods(4)
    await output_of("cancel", "j", *where)
    await control_plane.kubectl(
        "wait", "trainjobs.trainer.kubeflow.org/j", where[1], "--for=condition=Failed"
    )

    async def counted():
        metrics = await operator.metrics()
        return metrics.value("training_operator_jobs_failed_total", framework="trainjob")

    assert await eventually(counted) == 1
