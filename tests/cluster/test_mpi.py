"""Real `mpirun`, through real sshd and through `kubectl exec`. `mpi/Dockerfile` makes the image."""

import os

import pytest

from kubeloop.envtest import eventually
from tests.cluster import install
from tests.cluster.cluster import PATIENCE
from tests.support.mpi import VERSIONS, launcher_of, sum_sample
from trainop_api import MPIJob

IMAGE = os.environ.get("MPI_IMAGE")

pytestmark = [
    pytest.mark.skipif(not IMAGE, reason="MPI_IMAGE is not set"),
    pytest.mark.timeout(3 * PATIENCE),
]


@pytest.fixture(scope="module", autouse=True)
async def _with_mpi_job(cluster):
    try:
        await install.apply(cluster, "overlays/mpi-exec", f"--mpi-kubectl-delivery-image={IMAGE}")
        yield
    finally:
        await install.apply(cluster, "default")
        roles = ("clusterrole,clusterrolebinding", "trainop-mpi-ssh", "trainop-mpi-exec")
        await cluster.kubectl("delete", *roles, "--ignore-not-found")


async def succeeds(cluster, namespace):
    """Wait until the job has succeeded and no pod of it runs. Return its status and its log."""
    status = await cluster.reaches(namespace, "sum", "Succeeded", MPIJob)

    async def all_ended():
        pods = (await cluster.pods(namespace)).values()
        return {pod["status"]["phase"] for pod in pods} <= {"Succeeded", "Failed"}

    await eventually(all_ended, PATIENCE)
    return status, await cluster.log(namespace, "sum-launcher", "mpi")


@pytest.mark.parametrize("version", VERSIONS)
async def test_open_mpi_sums_across_two_workers_at_the_first_try(cluster, namespace, version):
    await cluster.submit(namespace, sum_sample(version, IMAGE))

    status, log = await succeeds(cluster, namespace)

    assert (log, status.restarts) == ("sum 10 from 4 ranks on sum-worker-0 sum-worker-1\n", 0)


async def test_mpich_runs_on_the_launcher_and_the_workers_once_they_are_ready(cluster, namespace):
    job = sum_sample("v2beta1", IMAGE)
    job["spec"] |= {
        "mpiImplementation": "MPICH",
        "runLauncherAsWorker": True,
        "launcherCreationPolicy": "WaitForWorkersReady",
    }
    worker = job["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    worker["readinessProbe"] = {"tcpSocket": {"port": 22}, "periodSeconds": 1}
    both = "/etc/mpi/discover_hosts.sh && mpirun.mpich hostname | sort"
    launcher_of(job).update(command=["sh", "-c"], args=[both])
    job["metadata"]["annotations"] = {"trainop/wait-for-workers": "true"}
    await cluster.submit(namespace, job)

    status, log = await succeeds(cluster, namespace)

    pods = ["sum-launcher", "sum-worker-0", "sum-worker-1"]
    assert log.split() == [*(f"{pod}.sum.{namespace}.svc" for pod in pods), *sorted(pods * 2)]
    assert status.restarts == 0


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_killed_worker_restarts_the_gang_once_and_is_named(cluster, namespace, version):
    """The new launcher starts while DNS may still have the old workers' addresses."""
    await cluster.submit(namespace, sum_sample(version, IMAGE, restarts_as_gang=True))

    async def has_summed():
        return "step 1 sum 10" in await cluster.log(namespace, "sum-launcher", "mpi")

    await eventually(has_summed, PATIENCE)
    before = await cluster.pods(namespace)
    await cluster.kubectl("delete", "pod", "sum-worker-1", "-n", namespace, "--wait=false")

    status, log = await succeeds(cluster, namespace)

    assert log == "step 0 sum 10\nstep 1 sum 10\n"
    assert (status.restarts, status.attempt.number) == (1, 1)
    assert [each.pod for each in status.history] == ["sum-worker-1"]
    after = await cluster.pods(namespace)
    assert all(after[name].metadata.uid != pod.metadata.uid for name, pod in before.items())
