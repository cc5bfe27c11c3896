"""The operator reads real logs through the API server, which may be slow or refuse."""

import asyncio

import pytest

from kubeloop.envtest import Answer, ControlPlane, FaultProxy, Hang, eventually
from tests.support.cluster import Cluster
from tests.support.local import shell_job
from tests.support.logs import raised, torchrun_failed
from tests.support.operator import run_operator
from trainop.crds import definition
from trainop.jobs.reconcile.failure_logs import DOWNLOAD_BYTES
from trainop.kinds.pytorch import PyTorch
from trainop.local import LocalNode
from trainop_api import PyTorchJob

BUG = "ModuleNotFoundError: No module named 'hunter2'"
WRAPPER = torchrun_failed(*[1] * 12)  # It fills the termination message.


@pytest.fixture(scope="module")
async def control_plane():
    """A local node with no operator."""
    async with ControlPlane() as plane:
        await plane.install_crds(definition(PyTorchJob))
        async with LocalNode(plane, [PyTorch()], back_off_seconds=0.5).started():
            yield plane


@pytest.fixture
async def cluster(client, namespace):
    played = Cluster(client, namespace)
    yield played
    await played.clear()


@pytest.fixture
async def proxy(control_plane):
    async with FaultProxy(control_plane) as started:
        yield started


@pytest.fixture
def failing(tmp_path):
    """Builds a job that prints an exception under a launcher's wrapper, after `before`."""
    (tmp_path / "log").write_text(raised(BUG) + WRAPPER)

    def build(name="j", before="", **options):
        return shell_job(f"{before}\ncat '{tmp_path}/log'; exit 1", name, workers=0, **options)

    return build


def operator_for(control_plane, cluster, *flags, **options):
    return run_operator(control_plane, f"--namespace={cluster.namespace}", *flags, **options)


def is_log(request):
    return request.path.endswith("/log")


async def test_the_exception_is_read_before_the_pod_goes(control_plane, cluster, failing):
    long_lines = f"yes $(head -c 4000 /dev/zero | tr '\\0' x) | head -c {2 * DOWNLOAD_BYTES}; echo"
    jobs = [
        failing("deleted", cleanPodPolicy="All"),
        failing("in-place", restart_policy="OnFailure", backoffLimit=1),
        failing("long-lines", before=long_lines),
    ]
    async with operator_for(control_plane, cluster):
        for job in jobs:
            name = (await cluster.submit(job))["metadata"]["name"]
            last = (await cluster.wait_state("Failed", name))["lastFailure"]
            assert (last["message"].splitlines()[-1], last["category"]) == (BUG, "MissingModule")


async def test_without_failure_logs_only_the_category_comes_from_the_log(
    control_plane, cluster, failing
):
    async with operator_for(control_plane, cluster, "--failure-logs=false") as operator:
        await cluster.submit(failing())
        status = await cluster.wait_state("Failed")

    assert status["lastFailure"]["category"] == "MissingModule"
    assert "hunter2" not in str((status, await cluster.events(), operator.log))
    assert "message" not in status["lastFailure"]


async def test_with_no_permission_it_says_so_once_and_uses_the_termination_message(
    control_plane, cluster, failing, proxy
):
    silent = shell_job("sleep 600", "silent", 0, failurePolicy={"stallTimeoutSeconds": 1})
    with proxy.inject(Answer(403), is_log, times=None) as refusal:
        async with operator_for(control_plane, cluster, proxy=proxy) as operator:
            await cluster.submit(failing())
            await cluster.submit(silent)
            status = await cluster.wait_state("Failed")
            await eventually(lambda: refusal.hits > 3)
            warned = [await cluster.wait_events("LogsUnreadable", name) for name in ("j", "silent")]

    assert "Root Cause" in status["lastFailure"]["message"]
    assert [[event["count"] for event in events] for events in warned] == [[1], [1]]
    assert operator.log.count("no permission to get pods/log") == 1


async def test_a_kubelet_that_does_not_answer_holds_no_worker_and_no_job_for_long(
    control_plane, cluster, failing, proxy
):
    probed = shell_job("sleep 600", "probed", 0, failurePolicy={"stallTimeoutSeconds": 1})
    with proxy.inject(Hang(), is_log, times=None) as hang:
        async with operator_for(
            control_plane, cluster, "--controller-threads=1", proxy=proxy
        ) as operator:
            await asyncio.gather(cluster.submit(failing()), cluster.submit(probed))
            status = await cluster.wait_state("Failed")
            await eventually(lambda: hang.hits > 2, 60)

            async def a_worker_is_free():
                return (await operator.metrics()).value("controller_runtime_active_workers") == 0

            assert await eventually(a_worker_is_free)

    assert "Root Cause" in status["lastFailure"]["message"]
