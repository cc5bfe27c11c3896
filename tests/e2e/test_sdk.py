"""Kubeflow's own Python SDK, unchanged."""

import asyncio

import pytest
from kubeflow.training import TrainingClient

from kubeloop.envtest import eventually
from tests.support.local import PATIENCE

pytestmark = pytest.mark.slow


def train(parameters):
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor(dist.get_rank() + parameters["base"])
    dist.all_reduce(total)
    print(f"rank {dist.get_rank()} of {dist.get_world_size()} has the sum {total.item()}")
    dist.destroy_process_group()


async def test_a_training_function_is_created_awaited_listed_read_and_deleted(cluster, namespace):
    # The SDK blocks, and the node runs on this loop.
    sdk = await asyncio.to_thread(
        TrainingClient, config_file=str(cluster.kubeconfig), namespace=namespace
    )

    def run_job():
        sdk.create_job(
            name="sdk",
            train_func=train,
            parameters={"base": 10},
            num_workers=2,
            num_procs_per_worker=1,
        )
        sdk.wait_for_job_conditions("sdk", wait_timeout=PATIENCE, polling_interval=1)
        assert sdk.is_job_succeeded("sdk")
        assert not any((sdk.is_job_running("sdk"), sdk.is_job_failed("sdk")))
        assert [job.metadata.name for job in sdk.list_jobs()] == ["sdk"]
        assert sorted(sdk.get_job_pod_names("sdk")) == ["sdk-master-0", "sdk-worker-0"]

        logs, events = sdk.get_job_logs("sdk", verbose=True)
        assert list(logs) == ["sdk-master-0"]
        assert "rank 0 of 2 has the sum 21" in logs["sdk-master-0"]
        assert any("Created pod: sdk-master-0" in event for event in events["pytorchjob/sdk"])

        sdk.delete_job("sdk")
        assert sdk.list_jobs() == []

    await asyncio.to_thread(run_job)

    async def pods_are_gone():
        return await asyncio.to_thread(sdk.get_job_pod_names, "sdk") == []

    await eventually(pods_are_gone)
