"""Real training that loses a rank, and ends as if it had not."""

import contextlib

import pytest

from tests.support.local import by_rank, create, sample, trainop, values
from trainop_api import PyTorchJob

FAULTS = ("none", "kill", "hang")


@pytest.fixture(scope="module")
async def runs(cluster, tmp_path_factory):
    """The final status and the ranks' logs under each fault. The three jobs run side by side."""
    async with contextlib.AsyncExitStack() as stack:
        followers = {}
        for fault in FAULTS:
            [job] = sample("pytorch-checkpoint.yaml", tmp_path_factory.mktemp(fault), FAULT=fault)
            job["metadata"]["name"] = fault
            await create(cluster.client, "default", job)
            logs = trainop("logs", fault, "--follow", "--kubeconfig", cluster.kubeconfig)
            followers[fault] = await stack.enter_async_context(logs)
        outputs = {fault: await followers[fault].exits(0) for fault in FAULTS}
    jobs = {fault: await cluster.client.get(PyTorchJob, fault) for fault in FAULTS}
    return {fault: (jobs[fault].status, by_rank(outputs[fault])) for fault in FAULTS}


def weights(ranks):
    return [hash for rank in sorted(ranks) for hash in values(ranks[rank], "weights")]


def test_an_undisturbed_run_needs_no_restart(runs):
    status, ranks = runs["none"]
    assert (status.state, status.restarts or 0) == ("Succeeded", 0)
    first, second = weights(ranks)
    assert first == second


@pytest.mark.parametrize("fault", ["kill", "hang"])
def test_the_gang_restarts_once_resumes_and_ends_with_the_same_weights(runs, fault):
    status, ranks = runs[fault]
    assert (status.state, status.restarts, status.attempt.number) == ("Succeeded", 1, 1)
    assert f"injecting a fault: {fault}" in ranks[1]
    for lines in ranks.values():
        assert "attempt 1 resumes from checkpoint 100" in lines
        steps = [int(line.split()[1]) for line in lines if line.startswith("step ")]
        assert steps == [*range(0, 126, 25), *range(100, 201, 25)]
    assert weights(ranks) == weights(runs["none"][1])


def test_the_killed_worker_is_blamed_and_not_the_peer_that_it_took_down(runs):
    failure = runs["kill"][0].last_failure
    assert (failure.pod, failure.exit_code) == ("kill-worker-0", 137)


def test_a_hang_is_reported_as_a_stall(runs):
    assert runs["hang"][0].last_failure.reason == "Stalled"
