"""How `run` starts, ends and rejects a file."""

import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from kubeloop import Client
from kubeloop.envtest import eventually
from tests.support.local import by_rank, output_of, pod_specs, shell_job, trainop
from tests.support.processes import survivors
from trainop.client.submitting import ConfigMap
from trainop_api import PyTorchJob, TFJob

# The master holds its port until the other run's master holds one too.
MEET = """
import os, pathlib, socket, sys, time
folder, me = pathlib.Path(sys.argv[1]), os.environ["RUN"]
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    server = socket.create_server(address)
    (folder / me).touch()
    print("heard from", server.accept()[0].recv(9).decode())
else:
    while len(list(folder.iterdir())) < 2:
        time.sleep(0.05)
    socket.create_connection(address).sendall(me.encode())
"""


@pytest.fixture
def write(tmp_path):
    def write(*documents):
        (tmp_path / "job.yaml").write_text(yaml.safe_dump_all(documents))
        return tmp_path / "job.yaml"

    return write


async def test_two_runs_of_one_job_at_once_keep_to_their_own_addresses(write, tmp_path):
    (tmp_path / "meeting").mkdir()
    job = shell_job("")
    pod_specs(job)[0]["containers"][0]["command"] = ["python", "-c", MEET, f"{tmp_path}/meeting"]
    file = write(job)
    async with (
        trainop("run", file, env=os.environ | {"RUN": "first"}) as first,
        trainop("run", file, env=os.environ | {"RUN": "second"}) as second,
    ):
        assert by_rank(await first.exits(0)) == {0: ["heard from first"]}
        assert by_rank(await second.exits(0)) == {0: ["heard from second"]}


async def test_a_failure_exits_1_and_is_explained_even_if_the_job_is_deleted_at_once(tmp_path):
    script = 'test $RANK = 1 || exec sleep 300; echo "$WHY"; exit 7'
    job = shell_job(script, cleanPodPolicy="All", ttlSecondsAfterFinished=0)
    pod_specs(job)[0]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "words"}}]
    words = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"WHY": "[red]no data[/red]"}}
    words["metadata"] = {"name": "words", "namespace": "team"}
    job["metadata"]["namespace"] = "team"
    as_windows_saves_it = "\ufeff" + yaml.safe_dump_all([job, words]).replace("\n", "\r\n")
    (tmp_path / "job.yaml").write_bytes(as_windows_saves_it.encode())

    output = await output_of("run", "job.yaml", cwd=tmp_path, code=1)

    assert output.startswith("Images are ignored: each command runs unconfined")
    assert by_rank(output) == {1: ["[red]no data[/red]"]}
    assert "PyTorchJob team/job  Failed" in output
    assert "rank 1 (job-worker-0) on local: Error, exit code 7\n  [red]no data[/red]" in output
    assert "\x1b" not in output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
async def test_no_process_and_no_file_is_left_after_a_signal(write, tmp_path, number):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    job = shell_job("trap '' TERM INT; setsid sleep 300 & echo up; wait")
    # Not started with `Process`, which would kill the children itself and hide a leak.
    run = psutil.Popen(
        [sys.executable, "-m", "operator", "run", write(job)],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=(tmp_path / "output").open("w"),
        stderr=(tmp_path / "errors").open("w"),
    )
    try:
        await eventually(lambda: len(by_rank((tmp_path / "output").read_text())) == 2, 120)
        family = run.children(recursive=True)
        assert {"etcd", "kube-apiserver", "sh"} <= {process.name() for process in family}

        run.send_signal(number)
        await eventually(lambda: run.poll() is not None)
    finally:
        if run.poll() is None:
            run.kill()

    if number == signal.SIGINT:
        assert (run.returncode, survivors(family)) == (130, [])
    await eventually(lambda: not survivors(family))
    assert not list(scratch.iterdir())
    assert (tmp_path / "errors").read_text() == ""


async def test_keep_leaves_the_cluster_up_until_it_is_interrupted(write):
    async with trainop("run", "--keep", write(shell_job("echo trained", workers=0))) as run:
        kubeconfig = Path((await run.prints(r"until Ctrl-C.\nexport KUBECONFIG=(.+)\n"))[1])
        async with Client.connect(kubeconfig) as client:
            assert (await client.get(PyTorchJob, "job")).status.state == "Succeeded"
            assert [chunk async for chunk in client.logs("job-master-0")] == [b"trained\n"]
            assert await client.serves(TFJob)

            owner = (await client.get(PyTorchJob, "job")).owner_reference()
            await client.create(ConfigMap, {"metadata": {"name": "c", "ownerReferences": [owner]}})
            await client.delete(PyTorchJob, "job", propagation="Foreground")

            async def all_is_gone():
                return not any([await client.list(m, "default") for m in (PyTorchJob, ConfigMap)])

            await eventually(all_is_gone, 60)

        run.process.send_signal(signal.SIGINT)
        await run.exits(0)
    assert not kubeconfig.exists()


async def test_a_job_that_can_never_start_ends_the_run(write):
    job = shell_job("true", workers=0)
    pod_specs(job)[0]["containers"][0]["envFrom"] = [{"secretRef": {"name": "token"}}]
    output = await output_of("run", write(job), code=1)
    assert 'ContainerConfigError: job-master-0: secret "token" not found' in output


async def test_a_suspicious_job_gets_its_warning_before_it_runs(write):
    job = shell_job("true", workers=0)
    job["metadata"]["annotations"] = {"trainop/autoscal": "true"}
    first, *_ = (await output_of("run", write(job))).splitlines()
    assert first.startswith("warning: PyTorchJob job: ")
    assert "trainop/autoscal" in first


async def test_what_cannot_be_provided_is_rejected_before_anything_starts(write):
    job = shell_job("true", workers=0, suspend=True)
    pod_specs(job)[0]["volumes"] = [{"name": "data", "nfs": {"server": "files", "path": "/"}}]
    mount = {"name": "data", "mountPath": "/data"}
    pod_specs(job)[0]["containers"][0] |= {"args": ["/data"], "volumeMounts": [mount]}
    file = write(job, {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "db"}})

    volume, suspension, other = (await output_of("run", file, code=1)).splitlines()

    assert volume.startswith(
        f"error: {file}: PyTorchJob job: spec.pytorchReplicaSpecs[Master].template.spec."
        "containers[pytorch].volumeMounts[data]: nfs cannot be provided"
    )
    assert "spec.runPolicy.suspend" in suspension
    assert "Deployment db: cannot be provided" in other


async def test_a_bad_file_gets_its_name_field_and_reason(tmp_path):
    job = shell_job("true", backofLimit=1)
    (tmp_path / "job.json").write_text(json.dumps(job))
    [line] = (await output_of("run", "job.json", cwd=tmp_path, code=1)).splitlines()
    assert line.startswith("error: job.json: spec.runPolicy.backofLimit: ")
    assert "backoffLimit" in line
