"""The real frameworks, on the local node, with nothing but what the operator injects."""

import re

from tests.support.local import SAMPLES, output_of


async def run(sample):
    return await output_of("run", SAMPLES / sample)


async def test_a_jax_collective():
    sums = re.findall(r"process (\d) of 2 has sum (\d+)", await run("jax-collective.yaml"))
    assert sorted(sums) == [("0", "3"), ("1", "3")]


async def test_tensorflows_multi_worker_mirrored_strategy():
    slopes = re.findall(r"worker (\d) of 2 has slope (\S+)", await run("tensorflow-mirrored.yaml"))
    assert sorted(slopes) == [("0", "2.00"), ("1", "2.00")]


async def test_distributed_xgboost():
    models = dict(
        re.findall(r"rank (\d) has model (\w+) from 600", await run("xgboost-regression.yaml"))
    )
    assert sorted(models) == ["0", "1", "2"]
    assert len(set(models.values())) == 1


async def test_paddle_distributed_launch():
    sums = re.findall(r"rank (\d) of 2 has sum (\d+)", await run("paddle-launch.yaml"))
    assert sorted(set(sums)) == [("0", "3"), ("1", "3")]
