"""Real `mpirun` under `trainop run`."""

import json
import os
import re
import signal

import pytest

from tests.support.conda import find_mpich, find_open_mpi
from tests.support.local import output_of, trainop
from tests.support.mpi import VERSIONS, launcher_of, printed_by_ranks, sum_sample, with_mpi

WORKERS = "sum-worker-0 sum-worker-1"
# Hydra gives every rank the launcher's variables, so a rank asks the daemon that started it.
NAME_OF_POD = 'open(f"/proc/{os.getppid()}/environ").read().split("HOSTNAME=")[1].split("\\0")[0]'


@pytest.fixture
def arguments(tmp_path):
    """Returns what `trainop` needs to run a job with the MPI of this `mpirun`."""

    def for_job(job, mpirun):
        (tmp_path / "job.json").write_text(json.dumps(job))
        return ("run", "job.json"), {"env": with_mpi(mpirun), "cwd": tmp_path}

    return for_job


async def printed_by(arguments, job, mpirun, code=0):
    words, options = arguments(job, mpirun)
    return await output_of(*words, code=code, **options)


@pytest.mark.parametrize("version", VERSIONS)
async def test_open_mpi_sums_across_two_workers(arguments, version):
    output = await printed_by(arguments, sum_sample(version), await find_open_mpi())

    assert printed_by_ranks(output) == {0: [f"sum 10 from 4 ranks on {WORKERS}"]}
    assert "neither sshd nor kubectl runs" in output
    assert re.findall(r"(?m)^\d +sum-\S+ +local +(\w+)", output) == [
        "Succeeded",
        "Stopped",
        "Stopped",
    ]


async def test_mpich_sums_across_two_workers(arguments):
    job = sum_sample("v2beta1")
    job["spec"]["mpiImplementation"] = "MPICH"
    launcher = launcher_of(job)
    launcher["command"].remove("--allow-run-as-root")
    launcher["args"] = [launcher["args"][0].replace('os.environ.get("HOSTNAME")', NAME_OF_POD)]

    output = await printed_by(arguments, job, await find_mpich())

    assert printed_by_ranks(output) == {0: [f"sum 10 from 4 ranks on {WORKERS}"]}


async def test_a_launcher_can_be_a_host_and_name_its_hosts(arguments):
    job = sum_sample("v2beta1")
    job["spec"] |= {"runLauncherAsWorker": True, "launcherCreationPolicy": "WaitForWorkersReady"}
    hosts = ",".join(f"sum-{each}.sum.default.svc:2" for each in ("launcher", "worker-1"))
    launcher_of(job)["command"][1:1] = ["-H", hosts]

    output = await printed_by(arguments, job, await find_open_mpi())

    assert printed_by_ranks(output) == {0: ["sum 10 from 4 ranks on sum-launcher sum-worker-1"]}


async def test_a_killed_worker_takes_its_ranks_with_it_and_restarts_the_gang(arguments, tmp_path):
    job = sum_sample("v2beta1", restarts_as_gang=True)
    worker = job["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    worker["command"] = ["sh", "-c", "echo $HOSTNAME has pid $$$$; exec tail -f /dev/null"]
    words, options = arguments(job, await find_open_mpi())

    async with trainop(*words, **options) as run:
        pid = int((await run.prints(r"sum-worker-1 has pid (\d+)"))[1])
        await run.prints("step 1 sum 10")
        os.kill(pid, signal.SIGKILL)
        output = await run.exits(0)

    assert re.findall(r"(?m)^Failure: rank \d \((\S+)\)", output) == ["sum-worker-1"]
    assert "1 restart" in output


async def test_a_ranks_exception_is_the_cause(arguments):
    job = sum_sample("v1")
    launcher_of(job)["args"] = ["from mpi4py import MPI\nimport absent_module"]

    output = await printed_by(arguments, job, await find_open_mpi(), code=1)

    assert "MissingModule (rank 0)" in output
