"""A script from this machine's disk, in real containers."""

import os

import pytest

from kubeloop.envtest import eventually
from tests.cluster.cluster import PATIENCE
from tests.support.local import by_rank, output_of
from tests.support.scripts import ARGUMENTS, assert_trained_on_two_ranks, write_project

pytestmark = pytest.mark.timeout(2 * PATIENCE)


@pytest.fixture
def where(namespace):
    return "-n", namespace, "--kubeconfig", os.environ["TEST_KUBECONFIG"]


async def test_a_script_with_a_helper_succeeds_and_its_code_goes_with_its_job(
    cluster, namespace, where, tmp_path
):
    write_project(tmp_path)
    options = ("--name=job", f"--image={cluster.training_image}", "--nodes=2", "--memory=1Gi")

    output = await output_of(
        "submit", *where, *options, "--code=.", "--follow", "train.py", *ARGUMENTS, cwd=tmp_path
    )

    assert_trained_on_two_ranks(by_rank(output))

    async def code_exists():
        return "job-code-" in await cluster.kubectl("get", "configmaps", "-n", namespace)

    async def code_is_gone():
        return not await code_exists()

    assert await code_exists()
    await output_of("delete", "job", *where)
    await eventually(code_is_gone, PATIENCE)


async def test_a_cancelled_jobs_pod_ends_and_keeps_its_log(cluster, namespace, where, tmp_path):
    (tmp_path / "train.py").write_text("import time; print('working'); time.sleep(3600)")
    image = f"--image={cluster.training_image}"
    await output_of("submit", *where, "--name=job", image, "train.py", cwd=tmp_path)

    async def has_printed():
        return "working" in await output_of("logs", "job", *where)

    async def has_ended():
        return (await cluster.pods(namespace))["job-master-0"]["status"]["phase"] == "Failed"

    await eventually(has_printed, PATIENCE)
    await output_of("cancel", "job", *where)
    await eventually(has_ended, PATIENCE)
    assert await has_printed()
