"""TrainJobs on real nodes, with the operator installed as the manual says."""

import os
import subprocess
import sys

import pytest
import yaml

from tests.cluster import install
from tests.cluster.cluster import PATIENCE
from tests.support.docs import ROOT
from tests.support.local import SAMPLES
from tests.support.mpi import launcher_of, sum_sample
from tests.support.trainjob import runtime, step, train_job
from trainop_api import TrainJob

MPI_IMAGE = os.environ.get("MPI_IMAGE")

pytestmark = pytest.mark.timeout(3 * PATIENCE)


@pytest.fixture(scope="module", autouse=True)
async def _with_train_job(cluster):
    crds = (
        "crd",
        "--enable-scheme=trainjob",
        "--apply",
        "--kubeconfig",
        install.setting("TEST_KUBECONFIG"),
    )
    subprocess.run([sys.executable, "-m", "operator", *crds], check=True)
    try:
        await install.apply(cluster, "overlays/trainjob")
        yield
    finally:
        await install.apply(cluster, "default")
        added = (
            "overlays/trainjob/operator/roles.yaml",
            "trainer/sdk_access.yaml",
            "trainer/runtimes.yaml",
        )
        await cluster.kubectl(
            "delete", "--ignore-not-found", *(f"-f={ROOT / 'config' / each}" for each in added)
        )


async def test_a_killed_rank_restarts_the_gang_and_the_initializer_does_not_run_again(
    cluster, namespace
):
    """Where no provisioner serves the claim, a folder of the node stands in for shared storage."""
    its_runtime, job = yaml.safe_load_all((SAMPLES / "trainjob-steps.yaml").read_text())
    jobset = its_runtime["spec"]["template"]["spec"]
    jobset["volumeClaimPolicies"][0]["templates"][0]["spec"]["storageClassName"] = namespace
    host = (await cluster.nodes())[0].metadata.name
    for each in jobset["replicatedJobs"]:
        pod = each["template"]["spec"]["template"]["spec"]
        pod["containers"][0]["image"] = cluster.training_image
        pod |= {
            "nodeSelector": {"kubernetes.io/hostname": host},
            "terminationGracePeriodSeconds": 1,
        }
    storage = {
        "storageClassName": namespace,
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": f"/tmp/{namespace}"},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": namespace}}
    await cluster.submit(namespace, volume | {"spec": storage}, its_runtime, job)
    try:
        status = await cluster.reaches(namespace, "steps", "Succeeded", TrainJob)
    finally:
        await cluster.kubectl("delete", "pv", namespace, "--wait=false")

    assert (status.restarts, [each.pod for each in status.history]) == (1, ["steps-node-0-1"])
    assert "attempt 1 summed 4950" in await cluster.log(namespace, "steps-node-0-0", "node")
    pods = await cluster.pods(namespace)
    assert {name: pod.metadata.labels["trainop/attempt"] for name, pod in pods.items()} == {
        "steps-dataset-initializer-0-0": "0",
        "steps-node-0-0": "1",
        "steps-node-0-1": "1",
    }


@pytest.mark.skipif(not MPI_IMAGE, reason="MPI_IMAGE is not set")
async def test_the_mpi_policy_sums_through_real_sshd(cluster, namespace):
    sshd = {"image": MPI_IMAGE, "command": ["/usr/sbin/sshd", "-De"]}
    its_runtime = runtime(
        step("node", container=sshd),
        step("launcher", "trainer", container={"image": MPI_IMAGE}, depends={"node": "Ready"}),
        policy={"mpi": {"runLauncherAsNode": True}},
        successPolicy={"operator": "All", "targetReplicatedJobs": ["launcher"]},
    )
    sample = launcher_of(sum_sample("v2beta1"))
    trainer = {
        "numNodes": 2,
        "numProcPerNode": 2,
        "command": sample["command"],
        "args": sample["args"],
    }
    await cluster.submit(namespace, its_runtime, train_job("sum", trainer=trainer))

    status = await cluster.reaches(namespace, "sum", "Succeeded", TrainJob)

    log = await cluster.log(namespace, "sum-launcher-0-0", "node")
    assert (log, status.restarts) == ("sum 10 from 4 ranks on sum-launcher-0-0 sum-node-0-0\n", 0)
