"""`describe` and `logs` against jobs that really run."""

import contextlib
import json
import os
import re
import shlex
import sys
import sysconfig
from datetime import datetime

import pytest

from kubeloop import ApiError
from kubeloop.envtest import Drop, FaultProxy, eventually
from tests.support.docs import ROOT, blocks
from tests.support.local import by_rank, command, create, output_of, pod_specs, shell_job, trainop
from trainop_api import PyTorchJob

# The ranks take turns, so the order of their lines is known. Rank 2 then fails.
TAKE_TURNS_AND_FAIL = r"""
    for turn in $RANK $((RANK + 3)); do
        until test -e $TURNS/$turn; do sleep 0.02; done
        echo turn $turn; sleep 0.2; touch $TURNS/$((turn + 1))
    done
    test $RANK = 2 || exec sleep 300
    printf '\033]0;title\007\033[2J[bold]Error:[/bold] no data\n'; exit 3
"""
INERT = r"\x1b]0;title\x07[bold]Error:[/bold] no data"


@pytest.fixture
def where(cluster, namespace):
    return "-n", namespace, "--kubeconfig", cluster.kubeconfig


@pytest.fixture(scope="module")
async def failed(cluster, tmp_path_factory):
    """The environment in which the job `mnist` has failed."""
    turns = tmp_path_factory.mktemp("turns")
    (turns / "0").touch()
    job = shell_job(f"TURNS={turns}{TAKE_TURNS_AND_FAIL}", "mnist", workers=2)
    await create(cluster.client, "default", job)

    async def has_stopped():
        pods = await cluster.control_plane.kubectl(
            "get", "pods", "-l", "training.kubeflow.org/job-name=mnist", "-o=jsonpath={..phase}"
        )
        return pods.stdout.split() == ["Failed"] * 3

    await eventually(has_stopped, 60)
    return os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "COLUMNS": "120"}


async def test_describe_shows_the_state_the_ranks_the_failure_and_a_timeline(failed):
    output = await output_of("describe", "mnist", env=failed)
    assert output.startswith("PyTorchJob default/mnist  Failed")
    assert re.search(r"^0 +mnist-master-0 +local +Stopped +0 +143", output, re.MULTILINE)
    assert re.search(r"^2 +mnist-worker-1 +local +Failed +0 +3", output, re.MULTILINE)
    assert "Last failure  rank 2 (mnist-worker-1) on local: Error, exit code 3" in output
    assert INERT in output
    assert re.search(
        r"(?s)Timeline.*PyTorchJobCreated.*SuccessfulCreatePod.*PyTorchJobFailed", output
    )


async def test_the_documented_commands_work_as_a_kubectl_plugin_and_as_a_script(cluster, failed):
    folders = [sysconfig.get_path("scripts"), str(cluster.control_plane.binaries.folder)]
    env = failed | {"PATH": os.pathsep.join([*folders, failed["PATH"]])}
    outputs = []
    for line in blocks("docs/command-line.md", "sh")[0].splitlines():
        async with command(*shlex.split(line), env=env) as started:
            outputs.append(await started.exits(0))

    listed, plugin, as_json, logs = outputs
    assert re.search(r"\nmnist +PyTorchJob +Failed", listed)
    assert plugin.startswith("PyTorchJob default/mnist  Failed")
    report = json.loads(as_json)
    assert report["state"] == "Failed"
    assert (report["failure"]["rank"], report["failure"]["exitCode"]) == (2, 3)
    assert [rank["state"] for rank in report["ranks"]] == ["Stopped", "Stopped", "Failed"]
    assert list(by_rank(logs)) == [2]


async def user_of(plane, name, role):
    """Return the options of a user who has this role, such as `--role=x`, in `default`."""
    await plane.kubectl("create", "rolebinding", name, role, f"--serviceaccount=default:{name}")
    may = ("auth", "can-i", "get", "pytorchjobs", f"--as=system:serviceaccount:default:{name}")

    async def is_bound():
        return (await plane.kubectl(*may, check=False)).stdout == "yes\n"

    await eventually(is_bound)
    return "--kubeconfig", await plane.service_account_kubeconfig(name, "default")


@pytest.mark.parametrize(("level", "hidden"), [("view", ["pods", "events"]), ("edit", ["pods"])])
async def test_a_user_with_only_our_role_sees_the_job_and_what_permission_is_missing(
    control_plane, failed, level, hidden
):
    await control_plane.kubectl("apply", "-f", str(ROOT / "config/rbac/user_roles.yaml"))
    user = await user_of(control_plane, level, f"--clusterrole=trainop-{level}")

    output = await output_of("describe", "mnist", *user, env=failed)
    assert "Last failure  rank 2 (mnist-worker-1) on local: Error, exit code 3" in output
    assert "NoPod" not in output
    assert ("SuccessfulCreatePod" in output) == ("events" not in hidden)
    assert f"no permission to list {' or to list '.join(hidden)} in namespace default" in output

    report = json.loads(await output_of("describe", "mnist", "--watch", "-o=json", *user))
    assert (report["state"], report["ranks"]) == ("Failed", [])
    assert report["missingPermissions"] == [f"list and watch {each}" for each in hidden]

    [line] = (await output_of("logs", "mnist", *user, code=1)).splitlines()
    assert "needs permission to list pods and get pods/log in the namespace default" in line


async def test_a_user_who_may_read_one_kind_and_its_pods_is_told_the_rest(control_plane, failed):
    resources = "--resource=pytorchjobs.kubeflow.org,pods"
    await control_plane.kubectl("create", "role", "viewer", "--verb=get,list", resources)
    viewer = await user_of(control_plane, "viewer", "--role=viewer")

    output = await output_of("describe", "mnist", *viewer, env=failed)
    assert "PyTorchJobFailed" in output
    assert "SuccessfulCreatePod" not in output
    assert "mnist-worker-0" in output
    assert "no permission to list events in" in output
    for arguments, complaint in (
        (["logs", "mnist"], 'cannot get resource "pods/log"'),
        (["describe", "mnist", "--watch"], 'cannot watch resource "pytorchjobs"'),
        (["describe", "absent"], "unless among the tfjobs"),
    ):
        [line] = (await output_of(*arguments, *viewer, code=1)).splitlines()
        assert complaint in line


async def test_logs_are_interleaved_in_time_and_only_ever_text(failed):
    turns = [f"[rank {turn % 3}] turn {turn}" for turn in range(6)]
    output = await output_of("logs", "mnist", env=failed)
    assert output.splitlines() == [*turns, f"[rank 2] {INERT}"]


async def test_following_a_failed_job_exits_1_and_ranks_can_be_chosen(failed):
    output = await output_of("logs", "mnist", "-f", "--rank=1", "--tail=1", env=failed, code=1)
    assert by_rank(output) == {1: ["turn 4"]}


@pytest.mark.parametrize("name", ["logs", "describe"])
async def test_a_full_disk_gets_one_line(failed, name):
    script = f'"$0" -m operator {name} mnist > /dev/full'
    async with command("sh", "-c", script, sys.executable, env=failed) as started:
        assert await started.exits(1) == "error: No space left on device\n"


async def test_a_reader_that_stops_early_ends_a_long_log_quietly(client, namespace, where):
    await create(client, namespace, shell_job("seq 100000; exec sleep 300", workers=0))

    async def is_written():
        with contextlib.suppress(ApiError):
            chunks = client.logs("job-master-0", namespace, tail_lines=1)
            return b"".join([chunk async for chunk in chunks]) == b"100000\n"

    await eventually(is_written, 60)
    script = '"$0" -m operator logs job "$@" | head -1; exit $PIPESTATUS'
    async with command("bash", "-c", script, sys.executable, *where) as started:
        assert await started.exits(141) == "[rank 0] 1\n"
    await client.delete(PyTorchJob, "job", namespace)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["describe", "absent"], "there is no job absent in the namespace default"),
        (["describe", "pod/mnist"], "pod is not a kind of job"),
        (["logs", "mnist", "--rank=3"], "mnist has no rank 3: its last is 2"),
        (["logs", "mnist", "--context=other"], "other"),
    ],
)
async def test_a_mistake_gets_one_line(failed, arguments, error):
    [line] = (await output_of(*arguments, env=failed, code=1)).splitlines()
    assert line.startswith("error: ")
    assert error in line


@pytest.mark.parametrize("policy", ["OnFailure", "ExitCode"], ids=["in place", "as a new pod"])
async def test_following_prints_each_line_once_across_restarts_and_lost_connections(
    cluster, namespace, tmp_path, policy
):
    script = f"""
        cd {tmp_path}; echo . >> runs; run=`wc -l < runs`
        echo same; echo same; echo run $run begins
        until test -e end-$run; do sleep 0.02; done
        echo run $run ends; test $run = 2 || exit 130
    """
    await create(cluster.client, namespace, shell_job(script, workers=0, restart_policy=policy))

    async with FaultProxy(cluster.control_plane) as proxy:
        proxy.inject(Drop(), lambda request: "follow" in request.query, times=3)
        where = ("-n", namespace, "--kubeconfig", proxy.kubeconfig)
        async with trainop("logs", "job", "-f", *where) as logs:
            await logs.prints("run 1 begins")
            await eventually(proxy.drop_followed_logs)
            proxy.requests.clear()
            await eventually(lambda: any("follow" in r.query and r.status for r in proxy.requests))
            (tmp_path / "end-1").touch()
            await logs.prints("run 2 begins")
            (tmp_path / "end-2").touch()
            output = await logs.exits(0)

    expected = [["same", "same", f"run {run} begins", f"run {run} ends"] for run in (1, 2)]
    assert by_rank(output) == {0: expected[0] + expected[1]}
    assert output.endswith("PyTorchJob job: Succeeded\n")


async def test_watch_shows_why_a_job_waits_and_goes_on_to_its_end(client, namespace, where):
    job = shell_job("true", workers=0)
    pod_specs(job)[0]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "late"}}]
    await create(client, namespace, job)
    async with trainop("describe", "job", "--watch", "-o", "json", *where) as watch:
        await watch.prints("Create the ConfigMap")
        late = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "late"}}
        await create(client, namespace, late)
        reports = [json.loads(line) for line in (await watch.exits(0)).splitlines()]
    assert "ContainerConfigError" in [each.get("waiting", {}).get("reason") for each in reports]
    assert reports[-1]["state"] == "Succeeded"


@pytest.fixture(scope="module")
async def hung(cluster, tmp_path_factory):
    """The environment in which the job `hung` runs. Rank 1 stopped first, and 2 never spoke."""
    script = rf"""
        cd {tmp_path_factory.mktemp("hung")}
        test $RANK = 1 && echo '[bold]step 1' && echo && sleep 0.2 && touch stopped
        until test -e stopped; do sleep 0.02; done
        test $RANK = 0 && printf '10%%\r\033[31m20%%\n'
        exec sleep 300
    """
    await create(cluster.client, "default", shell_job(script, "hung", workers=2))
    env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "COLUMNS": "80", "LINES": "24"}
    async with trainop("describe", "hung", "--watch", env=env) as watch:
        await watch.prints(r"(?s)3/3 ready.*rank 2 +no output yet.*ago +20%")
    yield env
    await cluster.client.delete(PyTorchJob, "hung", "default")


async def test_describe_shows_which_rank_stopped_first(hung):
    output = await output_of("describe", "hung", env=hung)
    rows = r"rank 2 +no output yet *\nrank 1 +\w+ ago  \[bold\]step 1 *\nrank 0 +\w+ ago  20%"
    assert re.search(rf"Last lines  oldest first\n{rows}", output)
    assert len(output.splitlines()) < 24

    report = json.loads(await output_of("describe", "hung", "-o=json", env=hung))
    bar, step, silent = (rank["lastLine"] for rank in report["ranks"])
    assert (bar["text"], step["text"], silent) == ("20%", "[bold]step 1", {})
    assert datetime.fromisoformat(step["time"]) < datetime.fromisoformat(bar["time"])
    assert bar["ageSeconds"] >= 0


async def test_describe_says_once_that_it_may_not_read_logs(control_plane, hung):
    resources = "--resource=pytorchjobs.kubeflow.org,pods,events"
    await control_plane.kubectl("create", "role", "no-logs", "--verb=get,list", resources)
    user = await user_of(control_plane, "no-logs", "--role=no-logs")

    output = await output_of("describe", "hung", *user, env=hung)

    assert output.count("pods/log") == 1
    assert output.endswith("no permission to get pods/log in namespace default\n")
    assert "Last lines" not in output


async def test_timestamps_come_after_the_rank_and_outlast_a_progress_bar(hung):
    output = await output_of("logs", "hung", "--timestamps", "--since=1h", env=hung)
    lines = re.findall(r"(?m)^\[rank (\d)\] (\S+Z) (.*)$", output)
    assert [(rank, text) for rank, _, text in lines] == [
        ("1", "[bold]step 1"),
        ("1", ""),
        ("0", "20%"),
    ]
    times = [datetime.fromisoformat(time) for _, time, _ in lines]
    assert times == sorted(times)


async def test_since_leaves_out_old_lines_and_follows_new_ones(client, namespace, where, tmp_path):
    script = f"""
        cd {tmp_path}; echo old; until test -e go; do sleep 0.02; done
        echo new; touch $RANK; until test -e 0 -a -e 1; do sleep 0.02; done
    """
    await create(client, namespace, shell_job(script))

    async def log_of(pod, **options):
        with contextlib.suppress(ApiError):
            return b"".join([chunk async for chunk in client.logs(pod, namespace, **options)])

    async def have_aged():
        for pod in ("job-master-0", "job-worker-0"):
            assert (await log_of(pod), await log_of(pod, since_seconds=2)) == (b"old\n", b"")
        return True

    await eventually(have_aged, 60)
    async with trainop("logs", "job", "-f", "--since=1s", "--timestamps", *where) as logs:
        await logs.prints("PyTorchJob job: Running")
        (tmp_path / "go").touch()
        output = await logs.exits(0)
    assert by_rank(re.sub(r"\S+Z ", "TIME ", output)) == {0: ["TIME new"], 1: ["TIME new"]}


async def test_following_ends_when_the_job_is_deleted(client, namespace, where):
    await create(client, namespace, shell_job("echo up; exec sleep 300", workers=0))
    async with trainop("logs", "job", "-f", *where) as logs:
        await logs.prints("PyTorchJob job: Running")
        await client.delete(PyTorchJob, "job", namespace)
        assert (await logs.exits(1)).endswith("PyTorchJob job: Deleted\n")
