"""Each recipe on two ranks, with the manual's command. One rank is killed after a checkpoint."""

import os
import re
import shlex

import psutil
import pytest

from kubeloop.envtest import eventually
from tests.support.docs import ROOT, blocks
from tests.support.local import PATIENCE, trainop

pytestmark = pytest.mark.timeout(4 * PATIENCE)

CHECKPOINTS = {
    "with_trainer.py": "checkpoint-4/trainer_state.json",
    "with_accelerate.py": "500/complete",
    "with_lightning.py": "last.ckpt",
}


def worker(run, rank):
    [found] = (
        each
        for each in psutil.Process(run.process.pid).children(recursive=True)
        if each.environ().get("RANK") == rank and "LOCAL_RANK" in each.environ()
    )
    return found


async def train(script, claims, kill):
    [line] = (each for each in blocks("docs/recipes.md", "sh") if "run" in each and script in each)
    _, command, *words = shlex.split(line.replace("\\\n", ""))
    env = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    async with trainop(command, f"--claim-dir={claims}", *words, cwd=ROOT, env=env) as run:
        if kill:
            await run.prints("rank 1 of 2 starts")
            victim = worker(run, "1")
            await eventually(lambda: any(claims.glob(f"**/{CHECKPOINTS[script]}")), PATIENCE)
            victim.kill()
        return await run.exits(0)


@pytest.mark.parametrize("script", CHECKPOINTS)
async def test_it_resumes_and_ends_with_an_undisturbed_runs_weights(script, tmp_path):
    undisturbed = await train(script, tmp_path / "undisturbed", kill=False)
    disturbed = await train(script, tmp_path / "disturbed", kill=True)

    starts = re.findall(r"rank (\d) of 2 starts from (\S+)", disturbed)
    assert [start == "None" for _, start in starts] == [True, True, False, False], disturbed
    assert "1 restart" in disturbed
    endings = [
        re.findall(r"finished step \d+ with weights \S+", o) for o in (undisturbed, disturbed)
    ]
    assert endings[0] == endings[1] == [endings[0][0]] * 2
