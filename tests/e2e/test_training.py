"""The two samples, trained for real by `run`."""

import pytest

from tests.support.local import SAMPLES, by_rank, output_of, values


@pytest.mark.parametrize("name", ["ddp", "torchrun"])
async def test_the_loss_falls_and_the_ranks_end_with_equal_weights(name, tmp_path):
    output = await output_of("run", SAMPLES / f"pytorch-{name}.yaml", cwd=tmp_path)

    ranks = by_rank(output)
    assert sorted(ranks) == [0, 1, 2]
    losses = [[float(loss) for loss in values(lines, "loss")] for lines in ranks.values()]
    assert all(own[-1] < own[0] / 10 for own in losses)
    assert len({own[0] for own in losses}) == 3, "each rank has data of its own"
    weights = [values(lines, "weights")[0] for lines in ranks.values()]
    assert len(set(weights)) == 1
    assert f"PyTorchJob default/{name}  Succeeded" in output
    assert not list(tmp_path.iterdir())
