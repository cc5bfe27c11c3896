"""Real elastic training under torchrun."""

import itertools
import re

import pytest

from tests.support.local import by_rank, create, sample, trainop
from trainop.jobs.model.objects import Pod
from trainop_api import PyTorchJob

pytestmark = pytest.mark.slow


async def test_training_goes_on_from_two_workers_to_three_and_back(cluster, namespace, tmp_path):
    async def scale(replicas):
        await cluster.control_plane.kubectl(
            "scale", "pytorchjob/elastic", f"--replicas={replicas}", "-n", namespace
        )

    def steps_with(*sizes):
        return "(?s)" + ".*".join(rf"\[rank 0\] step \d+ loss \S+ world size {n}" for n in sizes)

    client = cluster.client
    await create(client, namespace, *sample("pytorch-elastic.yaml", tmp_path, STEPS="1000000"))
    where = ("-n", namespace, "--kubeconfig", cluster.kubeconfig)
    async with trainop("logs", "elastic", "--follow", *where) as logs:
        await logs.prints(steps_with(2))
        first_pods = {pod.metadata.uid for pod in await client.list(Pod, namespace)}
        await scale(3)
        await logs.prints(steps_with(2, 3))
        await scale(2)
        await logs.prints(steps_with(2, 3, 2))
        (tmp_path / "stop").touch()
        ranks = by_rank(await logs.exits(0))

    progress = re.findall(r"step (\d+) loss \S+ world size (\d)", "\n".join(ranks[0]))
    steps, sizes = zip(*((int(step), int(size)) for step, size in progress), strict=True)
    assert [size for size, _ in itertools.groupby(sizes)] == [2, 3, 2]
    assert list(steps) == sorted(steps), "it never started afresh"
    assert any(line.startswith("world size 3") for line in ranks[2])
    assert first_pods <= {pod.metadata.uid for pod in await client.list(Pod, namespace)}
    assert not (await client.get(PyTorchJob, "elastic", namespace)).status.restarts
