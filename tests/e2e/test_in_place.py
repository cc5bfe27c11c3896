"""Restarts in place, with the real supervisor around real processes."""

import json
import re

import pytest

from tests.support.in_place import IN_PLACE, CheckpointRuns, Gang, with_gate
from tests.support.local import (
    SAMPLES,
    by_rank,
    create,
    output_of,
    pod_specs,
    sample,
    shell_job,
    values,
)


class TestTheCheckpointSample(CheckpointRuns):
    @pytest.fixture(scope="class")
    @classmethod
    async def runs(cls, cluster, tmp_path_factory):
        def job(fault):
            return sample("pytorch-checkpoint.yaml", tmp_path_factory.mktemp(fault))[0]

        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "in-place"}}
        await create(cluster.client, None, namespace)
        return await cls.train(cluster.client, "in-place", job)

    async def test_describe_names_the_rank_that_hung_and_gives_the_goodput(self, runs, cluster):
        command = (
            "describe",
            "hang",
            "-n",
            "in-place",
            f"--kubeconfig={cluster.control_plane.kubeconfig}",
        )
        report = json.loads(await output_of(*command, "-o", "json"))
        assert [group["ranks"] for group in report["hang"]] == [[1], [0]]
        assert report["goodput"]["stalledSeconds"] >= 15

        output = await output_of(*command)
        assert "1 restart (1 in place)" in output
        assert re.search(r"Goodput +\d+%: .*s stalled", output), output
        assert re.search(r"rank 1 +<module> \(<string>:\d+\)\s+rank 0 .*, in ", output), output


async def test_run_restarts_the_sample_in_place_once_its_line_is_uncommented(tmp_path):
    text = (SAMPLES / "pytorch-checkpoint.yaml").read_text()
    text = text.replace("# restartStrategy:", "restartStrategy:")
    (tmp_path / "job.yaml").write_text(text.replace("/tmp/trainop-checkpoints", str(tmp_path)))

    output = await output_of("run", "job.yaml", "--log-dir=logs", cwd=tmp_path)

    ranks = by_rank(output)
    assert "[trainop] attempt 0 exited with code 137" in ranks[1]
    for lines in ranks.values():
        assert lines.count("[trainop] attempt 1 starts") == 1
        assert "attempt 1 resumes from checkpoint 100" in lines
    [digest] = values(ranks[0], "weights")
    assert values(ranks[1], "weights") == [digest]
    assert "PyTorchJob default/checkpoint  Succeeded" in output
    logs = [(tmp_path / f"logs/checkpoint/attempt-{n}/rank-1.log").read_text() for n in (0, 1)]
    assert [("injecting a fault" in log, digest in log) for log in logs] == [(1, 0), (0, 1)]


async def test_pods_are_recreated_when_restarts_in_place_do_not_help(client, namespace):
    """The worker leaves a file in its pod, and fails for as long as that is there."""
    script = """
        if [ $TRAINOP_ATTEMPT = 0 ]; then
            until [ -s $GATE ]; do sleep 0.1; done
            touch /scratch/litter
        fi
        test ! -e /scratch/litter || exit 7
        test $TRAINOP_ATTEMPT = 2 || sleep 600
    """
    policy = IN_PLACE | {"recreateAfterRestarts": 1}
    job = with_gate(shell_job(script, restart_policy="OnFailure", failurePolicy=policy))
    for spec in pod_specs(job):
        spec["volumes"].append({"name": "scratch", "emptyDir": {}})
        spec["containers"][0]["volumeMounts"].append({"name": "scratch", "mountPath": "/scratch"})
    gang = await Gang.submit(client, namespace, job)
    uids = await gang.is_held()

    await gang.open_gate("worker")

    outcome = await gang.ends()
    assert outcome.counts == ("Succeeded", 2, 1, 2), outcome.status
    assert outcome.kept(uids) == set()
