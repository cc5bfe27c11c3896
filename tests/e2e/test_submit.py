"""`submit`, and the commands of every day, against jobs that really run."""

import json
import re
import signal

import pytest
import yaml

from kubeloop.envtest import eventually
from tests.support.local import by_rank, create, output_of, pod_specs, shell_job, trainop
from tests.support.scripts import ARGUMENTS, assert_trained_on_two_ranks, write_project
from trainop.client import AsyncJobClient
from trainop.client.submitting import ConfigMap

FOR_EVER = "echo working; exec sleep 600"


@pytest.fixture
def where(cluster, namespace):
    return "-n", namespace, "--kubeconfig", cluster.kubeconfig


@pytest.fixture
async def jobs(client, namespace):
    jobs = AsyncJobClient(client, namespace)
    yield jobs
    for row in await jobs.list():
        await jobs.delete(f"{row.kind}/{row.name}")


async def reaches(jobs, name, state):
    async def check():
        return (await jobs.get(name)).status.state == state

    await eventually(check, 60)


async def code_owners(jobs):
    found = await jobs.cluster.list(ConfigMap, jobs.namespace)
    return sorted(
        owner.name for each in found for owner in each.metadata.owner_references or [None]
    )


async def test_a_script_with_a_helper_succeeds_and_its_rerun_needs_no_disk(jobs, where, tmp_path):
    write_project(tmp_path)
    options = ("--name", "gpt2", "--image", "torch", "--nodes", "2", "--code", ".", "--follow")

    output = await output_of("submit", *where, *options, "train.py", *ARGUMENTS, cwd=tmp_path)

    assert output.startswith("Code: 2 files")
    assert "pytorchjob/gpt2 created\n" in output
    assert_trained_on_two_ranks(by_rank(output))

    again = await output_of("rerun", "gpt2", "--follow", *where)
    assert_trained_on_two_ranks(by_rank(again))
    assert await code_owners(jobs) == ["gpt2", re.match(r"pytorchjob/(gpt2-\w{5}) ", again)[1]]


async def test_a_name_that_is_taken_changes_nothing(jobs, where, tmp_path):
    await jobs.submit(shell_job("true", "taken", suspend=True))
    (tmp_path / "train.py").touch()
    words = ("submit", *where, "--name=taken", "--image=i", "train.py")
    assert "a PyTorchJob named taken exists" in await output_of(*words, cwd=tmp_path, code=1)
    assert await code_owners(jobs) == []


async def test_manifests_from_several_files_and_a_failure_as_the_exit_code(jobs, where, tmp_path):
    job = shell_job('echo "$WHY"; exit 3', workers=0)
    pod_specs(job)[0]["containers"][0]["envFrom"] = [{"secretRef": {"name": "words"}}]
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "words"}}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    (tmp_path / "secret.json").write_text(json.dumps(secret | {"stringData": {"WHY": "no data"}}))

    output = await output_of(
        "submit", "job.yaml", "secret.json", "-f", *where, cwd=tmp_path, code=1
    )

    assert by_rank(output) == {0: ["no data"]}
    assert (await output_of("wait", "job", *where, code=1)).startswith("pytorchjob/job Failed: ")


async def test_ctrl_c_leaves_the_job_running_and_cancel_ends_it_with_its_logs(
    jobs, where, tmp_path
):
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(shell_job(FOR_EVER, cleanPodPolicy="All")))
    async with trainop("submit", "-f", "job.yaml", *where, cwd=tmp_path) as submit:
        await submit.prints(r"(?s)working.*working")
        submit.process.send_signal(signal.SIGINT)
        assert "To end it: python -m operator cancel pytorchjob/job" in await submit.exits(130)
    late = await output_of("wait", "job", "--timeout=1s", *where, code=124)
    assert late == "error: pytorchjob/job has not ended after 1 s\n"

    assert await output_of("cancel", "ptj/job", *where) == "pytorchjob/job cancelled\n"

    [row] = await jobs.list()
    assert (row.state, row.reason) == ("Failed", "Cancelled")
    assert by_rank(await output_of("logs", "job", *where)) == {0: ["working"], 1: ["working"]}
    await reaches(jobs, await jobs.rerun("job"), "Running")


async def test_suspend_and_resume_go_on_past_a_job_that_they_cannot_change(jobs, where):
    queued = shell_job("true", "queued", suspend=True)
    queued["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "research"}
    await jobs.submit(queued)
    await jobs.submit(shell_job(FOR_EVER, workers=0))

    absent, done = (await output_of("suspend", "absent", "job", *where, code=1)).splitlines()
    assert (absent[:29], done) == ("error: there is no job absent", "pytorchjob/job suspended")
    await reaches(jobs, "job", "Suspended")

    assert "Kueue would undo that" in await output_of("resume", "job", "queued", *where, code=1)
    await reaches(jobs, "job", "Running")
    assert (await jobs.get("queued")).run_policy.suspend


async def test_list_shows_every_kind_as_kubectl_get_training_does(jobs, where, cluster):
    big = shell_job("true", "big", workers=3, suspend=True)
    big["metadata"]["labels"] = {"team": "vision"}
    pod_specs(big)[0]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": "8"}}
    role = shell_job("true")["spec"]["pytorchReplicaSpecs"]["Master"]
    generic = {"apiVersion": "kubeflow.org/v1", "kind": "GenericJob", "metadata": {"name": "small"}}
    generic["spec"] = {"replicaSpecs": {"Main": role}}
    await create(jobs.cluster, jobs.namespace, big, generic)
    await reaches(jobs, "big", "Suspended")
    assert await output_of("wait", "small", *where) == "genericjob/small Succeeded\n"

    assert [line.split()[:6] for line in (await output_of("list", *where)).splitlines()] == [
        ["NAME", "KIND", "STATE", "READY", "RESTARTS", "GPUS"],
        ["big", "PyTorchJob", "Suspended", "0/4", "0", "32"],
        ["small", "GenericJob", "Succeeded", "0/1", "0", "0"],
    ]
    kubectl = await cluster.control_plane.kubectl("get", "training", "-oname", "-n", jobs.namespace)
    assert sorted(each.partition("/")[2] for each in kubectl.stdout.split()) == ["big", "small"]
    assert await output_of("list", "-l", "team!=vision", "-oname", *where) == "genericjob/small\n"
    rows = json.loads(await output_of("list", "-A", "--state=suspended", "-ojson", *where))
    assert {row["state"] for row in rows} == {"Suspended"}
    assert [row["gpus"] for row in rows if row["namespace"] == jobs.namespace] == [32]
    assert "No jobs found" in await output_of("list", "--state=Running,Failed", *where)
    assert "'done' is not a state" in await output_of("list", "--state=done", *where, code=1)


async def test_list_watch_prints_each_change(jobs, where):
    await jobs.submit(shell_job(FOR_EVER, workers=0, suspend=True))
    async with trainop("list", "--watch", *where) as watch:
        await watch.prints(r"NAME .*\n(.*\n)*job +PyTorchJob +Suspended")
        await jobs.resume("job")
        await watch.prints(r"job +PyTorchJob +Running +1/1")
        assert await output_of("delete", "job", *where) == "pytorchjob/job deleted\n"
        await watch.prints(r"job +PyTorchJob +Deleted")


async def test_version_and_help_come_under_the_name_that_was_used():
    assert re.fullmatch(r"trainop \d+\.\d+\.\d+\n", await output_of("--version"))
    usage = await output_of("--help")
    assert usage.startswith("usage: python -m operator COMMAND")
    assert usage.index("\n  submit ") < usage.index("--kubeconfig")
