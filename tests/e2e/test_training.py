"""The two samples, trained for real by `run`."""

import shlex

import pytest

from tests.support.docs import ROOT, blocks
from tests.support.local import by_rank, output_of, values

DOCUMENTED = blocks("docs/running-locally.md", "sh")[0].splitlines()


@pytest.mark.parametrize(("name", "line"), [*zip(["ddp", "torchrun"], DOCUMENTED, strict=True)])
async def test_the_loss_falls_and_the_ranks_end_with_equal_weights(name, line, tmp_path):
    *arguments, file = shlex.split(line.removeprefix("python -m operator "))
    output = await output_of(*arguments, ROOT / file, cwd=tmp_path)

    ranks = by_rank(output)
    assert sorted(ranks) == [0, 1, 2]
    losses = [[float(loss) for loss in values(lines, "loss")] for lines in ranks.values()]
    assert all(own[-1] < own[0] / 10 for own in losses)
    assert len({own[0] for own in losses}) == 3, "each rank has data of its own"
    weights = [values(lines, "weights")[0] for lines in ranks.values()]
    assert len(set(weights)) == 1
    assert f"PyTorchJob default/{name}  Succeeded" in output
    assert not list(tmp_path.iterdir())
