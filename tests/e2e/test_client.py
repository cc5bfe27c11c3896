"""`trainop.client`, from a plain program and from inside a running loop, as in a notebook."""

import asyncio
import os
import sys
import threading

import pytest

from kubeloop import ConfigError
from kubeloop.envtest import Answer, FaultProxy, eventually
from tests.support.docs import blocks
from tests.support.local import command, shell_job
from trainop.client import AsyncJobClient, JobClient, JobNotFound, Script, UserError
from trainop.client.submitting import ConfigMap
from trainop_api import PyTorchJob


@pytest.mark.parametrize("number", [0, 1], ids=["sync", "async"])
async def test_the_manuals_programs(cluster, namespace, tmp_path, number):
    (tmp_path / "train.py").write_text("import sys; print('lr', sys.argv[2])")
    program = blocks("docs/python-client.md", "python")[number].replace('"team"', repr(namespace))
    env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
    async with command(sys.executable, "-W", "error", "-c", program, cwd=tmp_path, env=env) as run:
        output = await run.exits(0)
    assert "lr 1e-3" in output or number
    assert output.splitlines()[-1].endswith("Succeeded")


async def test_the_sync_client_works_while_its_callers_loop_runs(cluster, namespace):
    def threads():
        return {each for each in threading.enumerate() if "(run)" in each.name}

    async def cell():
        before = threads()
        jobs = JobClient(namespace, kubeconfig=cluster.kubeconfig)
        model = PyTorchJob.model_validate(shell_job("echo a; echo b; exec sleep 600", workers=0))
        job = jobs.submit(model)
        lines = jobs.logs(job, follow=True)
        assert [next(lines)[::2], next(lines)[::2]] == [(0, "a"), (0, "b")]
        lines.close()
        with pytest.raises(TimeoutError, match=r"pytorchjob/job has not ended after 0\.1 s"):
            jobs.wait(job, timeout=0.1)
        assert [row.name for row in jobs.list(states=["running", "created"])] == ["job"]
        assert jobs.wait(jobs.cancel("job")).status.state == "Failed"
        jobs.delete(job)
        with pytest.raises(JobNotFound):
            jobs.get("job")
        assert len(threads() - before) == 1
        jobs.close()
        JobClient(kubeconfig=cluster.kubeconfig).list()  # One that is dropped closes itself.
        assert threads() == before

    await asyncio.to_thread(asyncio.run, cell())  # The local node needs this test's own loop.


def test_a_bad_kubeconfig_and_a_closed_client_are_errors_and_no_hang(cluster, tmp_path):
    with pytest.raises(ConfigError, match="absent"):
        JobClient(kubeconfig=tmp_path / "absent")
    with JobClient(kubeconfig=cluster.kubeconfig) as jobs:
        pass
    with pytest.raises(RuntimeError, match="closed"):
        jobs.list()


async def test_a_wait_is_for_that_very_job(client, namespace):
    jobs = AsyncJobClient(client, namespace)
    first = await jobs.submit(shell_job("true", suspend=True))
    waiting = asyncio.create_task(jobs.wait(first))
    await jobs.delete(first)
    await jobs.submit(shell_job("true", workers=0))
    for each in (waiting, jobs.wait(first)):
        with pytest.raises(JobNotFound):
            await each


async def test_a_bad_manifest_is_refused_with_its_field(client, namespace):
    with pytest.raises(UserError, match=r"the manifest: spec\.runPolicy\.backofLimit"):
        await AsyncJobClient(client, namespace).submit(shell_job("true", backofLimit=1))


async def test_no_code_is_left_behind_if_the_job_is_refused_at_the_last_moment(
    cluster, client, namespace, tmp_path
):
    def is_real_creation(request):
        return request.resource == "pytorchjobs" and "dryRun" not in request.query

    (tmp_path / "train.py").touch()
    async with FaultProxy(cluster.control_plane) as proxy:
        kubeconfig = cluster.control_plane.write_kubeconfig(server=proxy.url)
        async with AsyncJobClient.connect(namespace, kubeconfig=kubeconfig) as jobs:
            with proxy.inject(Answer(403), is_real_creation), pytest.raises(UserError):
                await jobs.submit(Script(tmp_path / "train.py", image="torch"))
        await eventually(lambda: any(each.resource == "configmaps" for each in proxy.requests))
    assert await client.list(ConfigMap, namespace) == []
