"""Real training that goes wrong in rank 1, and the cause that `run` gives for it."""

import json
import re

import yaml

from tests.support.local import create, output_of, pod_specs, shell_job
from trainop.kinds import select_kinds
from trainop.local import LocalCluster

TRAIN = """
import os, signal, sys, time
import torch
import torch.distributed as dist

def read_shard(fault):
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    raise LookupError("shard 12 has no labels")

fault = sys.argv[1]
dist.init_process_group("gloo")
is_culprit = dist.get_rank() == 1
try:
    for step in range(100):
        dist.all_reduce(torch.zeros(4))
        print("step", step, flush=True)
        if is_culprit and step == 2:
            read_shard(fault)
finally:
    if fault == "lingers":
        dist.destroy_process_group()
        time.sleep(5 * is_culprit)  # so its peer exits first, and it prints its traceback late
"""
RAISED = "Exception (rank 1): LookupError: shard 12 has no labels"
GANG = {"restartScope": "Gang"}


def training(*command, restart_policy="Never", processes="1", **run_policy):
    job = shell_job("", restart_policy=restart_policy, **run_policy)
    job["spec"]["nprocPerNode"] = processes
    for spec in pod_specs(job):
        spec["containers"][0]["command"] = list(command)
    return job


async def final_report(job, folder, code=1):
    """Run the job, and return what `run` prints at its end, with single spaces between words."""
    (folder / "train.py").write_text(TRAIN)
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    output = await output_of("run", "job.yaml", cwd=folder, code=code)
    return " ".join(output[output.rindex("PyTorchJob default/job  ") :].split())


def assert_blames_the_exception(report):
    assert f"Cause {RAISED} Try Fix the exception." in report
    assert "Last failure rank 1 (job-worker-0)" in report
    assert "in read_shard" in report
    assert report.endswith("LookupError: shard 12 has no labels")


async def test_an_exception_under_torchrun(tmp_path):
    report = await final_report(training("torchrun", "train.py", "raises"), tmp_path)
    assert_blames_the_exception(report)
    assert "ChildFailedError" not in report


async def test_an_exception_under_torchrun_is_still_known_after_a_gang_restart(tmp_path):
    first_time_only = "test -e $RANK && exit; touch $RANK; exec torchrun train.py raises"
    job = training("sh", "-c", first_time_only, restart_policy="OnFailure", failurePolicy=GANG)
    report = await final_report(job, tmp_path, code=0)
    assert "Succeeded 1 restart," in report
    assert re.search(rf"Recovered from rank 1 \(job-worker-0\) .* {re.escape(RAISED)}$", report)
    assert not re.search("Cause|Try", report)


async def test_a_sigkill_under_torchrun(tmp_path):
    report = await final_report(training("torchrun", "train.py", "killed"), tmp_path)
    assert re.search(r"Cause Signal \(rank 1\): .*SIGKILL.* Try .*OOM killer", report)


async def test_a_rule_fails_the_job_at_once_on_a_missing_module(tmp_path):
    script = "test $RANK = 1 || exec sleep 300; exec python -c 'import fused_kernels'"
    policy = GANG | {"rules": [{"action": "FailJob", "onCategories": ["MissingModule"]}]}
    job = training(
        "sh", "-c", script, restart_policy="OnFailure", backoffLimit=3, failurePolicy=policy
    )
    report = await final_report(job, tmp_path)
    assert report.startswith("PyTorchJob default/job Failed ran ")
    assert "MissingModule (rank 1): ModuleNotFoundError: No module named 'fused_kernels'" in report


async def test_a_culprit_that_exits_after_its_victim_in_a_gang(tmp_path):
    options = {"restart_policy": "OnFailure", "backoffLimit": 0, "failurePolicy": GANG}
    job = training("python", "train.py", "lingers", **options)
    assert_blames_the_exception(await final_report(job, tmp_path))


async def test_a_culprit_that_exits_after_its_victim_with_no_policy(tmp_path):
    job = training("python", "train.py", "lingers")
    assert_blames_the_exception(await final_report(job, tmp_path))


async def test_a_hang_in_the_rendezvous(tmp_path):
    # With no torchrun to start two processes in each pod, half of the world never arrives.
    policy = GANG | {"firstProgressTimeoutSeconds": 8, "stallLogText": "step "}
    job = training("python", "train.py", "raises", processes="2", failurePolicy=policy)
    report = await final_report(job, tmp_path)
    assert re.search("Cause Hang: .* Try .*rendezvous", report)
    assert "Last failure the whole job: NoProgress" in report


async def test_without_failure_logs_no_log_text_is_in_the_status_or_the_events():
    """`run` takes none of the operator's flags, so this starts the cluster that it would."""
    script = """test $RANK = 1 || exec sleep 300; exec python -c 'raise KeyError("pri" + "vate")'"""
    flags = ["--failure-logs=false"]
    async with LocalCluster.start(select_kinds(["PyTorchJob"]), operator_flags=flags) as cluster:
        await create(cluster.client, "default", shell_job(script))
        where = "--kubeconfig", cluster.kubeconfig
        assert "KeyError: 'private'" in await output_of("logs", "job", "-f", *where, code=1)
        stored = await cluster.control_plane.kubectl("get", "pytorchjobs,events", "-o=json")
        report = json.loads(await output_of("describe", "job", "-o=json", *where))

    assert "private" not in stored.stdout
    assert (report["failure"]["rank"], report["failure"]["exitCode"]) == (1, 1)
    assert [each["category"] for each in report["history"]] == [report["failure"]["category"]]
