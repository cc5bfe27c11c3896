"""The real `kubeflow` SDK, and real TrainJobs, on the local cluster."""

import asyncio
import json
import re
import subprocess
import sys

import pytest
from kubeflow.trainer.constants.constants import DEFAULT_COMMAND

from kubeloop.envtest import eventually
from tests.support.conda import find_open_mpi
from tests.support.local import PATIENCE, SAMPLES, by_rank, output_of
from tests.support.mpi import GANG, launcher_of, printed_by_ranks, sum_sample, with_mpi
from tests.support.trainjob import runtime, step, train_job
from trainop_api import TrainingRuntime, TrainJob

pytestmark = pytest.mark.slow

# A researcher's file, from which the SDK takes the function's source and the name of its script.
RESEARCH = """
import json, pathlib, sys
from kubeflow.common.types import KubernetesBackendConfig
from kubeflow.trainer import CustomTrainer, TrainerClient


def train(gate):
    import os, time, torch, torch.distributed as dist

    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    for _ in range(60):
        x = torch.randn(16, 1)
        optimizer.zero_grad()
        (model(x) - 3 * x).square().mean().backward()
        optimizer.step()
    weight = model.module.weight.item()
    print(f"rank {dist.get_rank()} of {dist.get_world_size()} learnt {weight:.2f}", flush=True)
    while not os.path.exists(gate):
        time.sleep(0.1)
    dist.barrier()
    os._exit(0)  # gloo's threads can abort Python as it shuts down


client = TrainerClient(KubernetesBackendConfig(config_file=sys.argv[1], namespace=sys.argv[2]))
gate = pathlib.Path("gate").absolute()
patience = {"timeout": int(sys.argv[3]), "polling_interval": 1}
seen = {"runtimes": [each.name for each in client.list_runtimes()]}
name = client.train(trainer=CustomTrainer(func=train, func_args={"gate": str(gate)}, num_nodes=2))
running = client.wait_for_job_status(name, {"Running"}, **patience)
seen["running"] = sorted(step.name for step in running.steps)
gate.touch()
seen["ended"] = client.wait_for_job_status(name, **patience).status
# A traceback can follow: node 0's torchrun may close its store before the other has left.
logs = [line for i in range(2) for line in client.get_job_logs(name, step=f"node-{i}")]
seen["logs"] = [line for line in logs if "learnt" in line]
seen["events"] = [each.reason for each in client.get_job_events(name)]
seen["listed"] = [each.name == name for each in client.list_jobs()]
client.delete_job(name)
seen["left"] = client.list_jobs()
print(json.dumps(seen))
"""


async def test_the_sdk_trains_a_function_with_ddp_on_two_nodes(cluster, namespace, tmp_path):
    (tmp_path / "research.py").write_text(RESEARCH)
    command = [sys.executable, "research.py", cluster.kubeconfig, namespace, str(PATIENCE)]

    done = await asyncio.to_thread(
        subprocess.run, command, cwd=tmp_path, capture_output=True, text=True
    )

    assert (done.returncode, done.stderr) == (0, "")
    seen = json.loads(done.stdout)
    assert {"torch-distributed", "torch-distributed-gang", "deepspeed-distributed"} <= {
        *seen.pop("runtimes")
    }
    assert {"SuccessfulCreatePod", "TrainJobSucceeded"} <= {*seen.pop("events")}
    assert seen == {
        "running": ["node-0", "node-1"],
        "ended": "Complete",
        "logs": ["rank 0 of 2 learnt 3.00", "rank 1 of 2 learnt 3.00"],
        "listed": [True],
        "left": [],
    }


async def test_run_keeps_the_sdks_script_from_overwriting_the_users_file(tmp_path):
    script = {"func_code": "print('generated')", "func_file": "research.py"}
    command = [word.format(**script) for word in DEFAULT_COMMAND]
    here = step("node", "trainer", container={"workingDir": str(tmp_path)})
    documents = [
        train_job("a", "torch-distributed", trainer={"command": command}),
        train_job("b", trainer={"command": command, "numNodes": 1}),
        runtime(here),
    ]
    (tmp_path / "jobs.json").write_text("".join(map(json.dumps, documents)))
    (tmp_path / "research.py").write_text("mine")

    output = await output_of("run", "jobs.json", cwd=tmp_path)

    assert output.count("] generated\n") == 2
    assert (tmp_path / "research.py").read_text() == "mine"


async def test_the_sample_restarts_its_gang_and_initializes_once(tmp_path):
    output = await output_of("run", SAMPLES / "trainjob-steps.yaml", cwd=tmp_path)

    assert output.count("wrote the dataset") == 1
    assert re.findall(r"(?m)^Failure: rank (\d)", output) == ["1"]
    assert by_rank(output)[0][-1] == "attempt 1 summed 4950"


async def test_its_nodes_restart_in_place_after_an_initializer(cluster, client, namespace):
    hangs_once = (
        'echo "attempt $TRAINOP_ATTEMPT"; [ $TRAINOP_ATTEMPT = 1 ] || exec tail -f /dev/null'
    )
    first = step("dataset-initializer", container={"command": ["true"]})
    node = step("node", "trainer", depends={"dataset-initializer": "Complete"})
    await client.create(TrainingRuntime, runtime(first, node), namespace)
    in_place = {"failurePolicy": GANG | {"restartStrategy": "InPlace", "stallTimeoutSeconds": 3}}
    await client.create(
        TrainJob,
        train_job(policy=in_place, trainer={"command": ["sh", "-c", hangs_once]}),
        namespace,
    )

    async def ended():
        status = (await client.get(TrainJob, "j", namespace)).status
        return status.ending and status

    status = await eventually(ended, PATIENCE)
    assert (status.state, status.in_place_restarts, status.last_failure.reason) == (
        "Succeeded",
        1,
        "Stalled",
    )


async def test_a_shipped_mpi_runtime_sums_across_its_nodes(tmp_path):
    mpirun, sample = await find_open_mpi(), launcher_of(sum_sample("v2beta1"))
    trainer = {"numNodes": 2, "numProcPerNode": 2, "command": [*sample["command"], *sample["args"]]}
    (tmp_path / "job.json").write_text(
        json.dumps(train_job("sum", "deepspeed-distributed", trainer=trainer))
    )

    output = await output_of("run", "job.json", cwd=tmp_path, env=with_mpi(mpirun))

    assert printed_by_ranks(output) == {0: ["sum 10 from 4 ranks on sum-launcher-0-0 sum-node-0-0"]}
