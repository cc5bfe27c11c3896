"""Our CRD for MPIJob over that of either other operator, with that operator's jobs stored."""

import json

import pytest
import yaml

from kubeloop import NotFound
from kubeloop.envtest import eventually
from tests.integration.released.records import lost
from tests.support.cluster import Cluster
from tests.support.crds import EXAMPLES, MPI_CRDS, needs_upstream
from tests.support.docs import ROOT
from tests.support.jobs import container, exited, running, stamp
from tests.support.mpi import VERSIONS, mpi_job
from tests.support.operator import generated_roles, run_operator, settle
from trainop.crds import definition
from trainop_api import PyTorchJob

pytestmark = needs_upstream

RUNNING = {
    "startTime": stamp(),
    "conditions": [{"type": each, "status": "True"} for each in ("Created", "Running")],
    "replicaStatuses": {"Launcher": {"active": 1}, "Worker": {"active": 2}},
}


async def under_the_old_crd(control_plane, version, namespace):
    await control_plane.kubectl("delete", "crd", "mpijobs.kubeflow.org", "--ignore-not-found")
    await control_plane.install_crds(yaml.load(MPI_CRDS[version].read_text(), yaml.CSafeLoader))
    await control_plane.kubectl("create", "namespace", namespace)
    return Cluster(control_plane.client, namespace, "mpijobs", f"kubeflow.org/{version}")


async def apply_ours(control_plane):
    await control_plane.kubectl("apply", "-k", ROOT / "config/crd/mpi")


async def start_as_the_old_operator(cluster, operator, roles):
    """Store a running job, and a pod that it owns for each of `roles`, with its labels."""
    version = cluster.jobs.split("/")[3]
    job = await cluster.submit(mpi_job(version))
    await cluster.call("PATCH", f"{cluster.jobs}/j/status", {"status": RUNNING})
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {"name": "j", "controller": True}
    for name, own in roles.items():
        labels = {"job-name": "j", "operator-name": operator, **own}
        metadata = {
            "name": name,
            "labels": {f"training.kubeflow.org/{key}": value for key, value in labels.items()},
            "ownerReferences": [owner | {"uid": job["metadata"]["uid"]}],
        }
        pod = {"metadata": metadata, "spec": {"containers": [{"name": "mpi", "image": "i"}]}}
        await cluster.call("POST", f"{cluster.core}/pods", pod)
        await cluster.report(name, running(container("mpi")))
    return await cluster.pods()


@pytest.mark.parametrize(("version", "transport"), [("v2beta1", "SSH"), ("v1", "Exec")])
async def test_stored_jobs_open_whole_in_both_versions(own_cluster, version, transport):
    old = await under_the_old_crd(own_cluster, version, f"whole-{version}")
    examples = (yaml.safe_load(path.read_text()) for path in EXAMPLES)
    theirs = [
        e for e in examples if (e["kind"], e["apiVersion"]) == ("MPIJob", f"kubeflow.org/{version}")
    ]
    stored = []
    for number, example in enumerate(theirs):
        await old.submit(example | {"metadata": {"name": f"j{number}"}})
        stored.append(await old.call("PATCH", f"{old.jobs}/j{number}/status", {"status": RUNNING}))
    assert len(stored) > 1

    await apply_ours(own_cluster)

    async def open_whole():
        for each in VERSIONS:
            new = Cluster(own_cluster.client, old.namespace, "mpijobs", f"kubeflow.org/{each}")
            for job in stored:
                name = job["metadata"]["name"]
                try:
                    opened = await new.job(name)
                except NotFound:
                    return False
                assert opened["spec"].get("transport") == transport
                await new.call("PATCH", f"{new.jobs}/{name}/status", {"status": {"restarts": 0}})
                written = await new.job(name)
                assert written["spec"]["transport"] == transport
                assert lost({part: job[part] for part in ("spec", "status")}, written) == []
        return True

    await eventually(open_whole)


async def test_training_operators_job_carries_on_once_the_crd_is_ours(own_cluster):
    cluster = await under_the_old_crd(own_cluster, "v1", "training-operator")
    await own_cluster.install_crds(definition(PyTorchJob))
    roles = {f"j-worker-{i}": {"replica-type": "worker", "replica-index": str(i)} for i in (0, 1)}
    roles["j-launcher"] = {"replica-type": "launcher", "job-role": "master"}
    pods = await start_as_the_old_operator(cluster, "mpijob-controller", roles)
    flags = ("--enable-scheme=pytorchjob", "--enable-scheme=mpijob")

    async with run_operator(own_cluster, *flags, rights=await generated_roles()) as operator:
        assert "MPIJob is not served yet" in operator.log
        assert "Serving MPIJob" not in operator.log
        await apply_ours(own_cluster)

        status = await cluster.until(lambda status: status.get("ready") == "3/3")
        assert (status["transport"], status.get("waiting")) == ("Exec", None)
        assert await cluster.pods() == pods
        await cluster.report("j-launcher", exited(0, "mpi"))
        await cluster.wait_state("Succeeded")


async def test_mpi_operators_running_job_is_left_running_and_gets_no_second_launcher(own_cluster):
    cluster = await under_the_old_crd(own_cluster, "v2beta1", "mpi-operator")
    roles = {f"j-worker-{i}": {"job-role": "worker", "replica-index": str(i)} for i in (0, 1)}
    pods = await start_as_the_old_operator(cluster, "mpi-operator", roles)

    async with run_operator(own_cluster, "--enable-scheme=mpijob", wait=False) as operator:
        assert "has no CRD of ours for MPIJob" in await operator.sole_error()
    async with run_operator(own_cluster, "--enable-scheme=mpijob", "--register-crds") as operator:
        waiting = await cluster.wait_waiting("NameTaken")
        await settle(operator)

    assert "mpi-operator started this job" in waiting["message"]
    assert json.dumps(await cluster.pods()) == json.dumps(pods)
