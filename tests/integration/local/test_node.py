"""The local node against bare pods, through the real API server."""

import asyncio
import json
import textwrap
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from kubeloop import ApiError, Key, NotFound, Untyped
from kubeloop.envtest import ControlPlane, eventually
from tests.support.processes import survivors
from trainop.local import LocalNode

FOR_EVER = "echo ready; while true; do sleep 0.05; done"


class Pod(Untyped, plural="pods"):
    pass


@pytest.fixture(scope="module")
async def control_plane():
    """A separate control plane, since the node would run every other test's pods."""
    async with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
async def node(control_plane):
    async with LocalNode(control_plane, back_off_seconds=0.5).started() as node:
        yield node


@pytest.fixture
def pods(node, client, namespace):
    return Pods(client, namespace)


class Pods:
    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    async def create(self, *containers, metadata=None, **spec):
        spec = {"containers": containers, "restartPolicy": "Never", **spec}
        body = {"metadata": {"name": "p", **(metadata or {})}, "spec": spec}
        await self.client.create(Pod, body, self.namespace)

    async def add(self, plural, name, **fields):
        path = f"/api/v1/namespaces/{self.namespace}/{plural}"
        await self.client.request("POST", path, body={"metadata": {"name": name}, **fields})

    async def until(self, holds):
        async def check():
            status = (await self.client.get(Pod, "p", self.namespace))["status"]
            try:
                assert holds(status), json.dumps(status)
            except LookupError:
                return None
            return status

        return await eventually(check)

    async def ended(self):
        return await self.until(lambda status: status["phase"] in ("Succeeded", "Failed"))

    async def log(self, container="main", **options):
        chunks = self.client.logs("p", self.namespace, container, **options)
        return b"".join([chunk async for chunk in chunks]).decode()

    async def is_ready(self):
        await self.until(lambda status: status["phase"] == "Running")
        await eventually(self.log)

    async def is_gone(self):
        try:
            await self.client.get(Pod, "p", self.namespace)
        except NotFound:
            return True


def sh(script, name="main", **fields):
    return {"name": name, "image": "ignored", "command": ["sh", "-c"], "args": [script], **fields}


def downward(name, /, **fields):
    items = [{"path": path, "fieldRef": {"fieldPath": field}} for path, field in fields.items()]
    return {"name": name, "downwardAPI": {"items": items}}


def exit_of(status, group="containerStatuses"):
    return status[group][0]["state"]["terminated"]


async def test_init_containers_run_in_order_and_share_an_empty_dir(pods):
    shared = {"volumeMounts": [{"name": "work", "mountPath": "/work-dir"}]}
    await pods.create(
        sh("cat notes", workingDir="/work-dir", **shared),
        initContainers=[sh(f"echo {name} >> /work-dir/notes", name, **shared) for name in "ab"],
        volumes=[{"name": "work", "emptyDir": {}}],
    )
    assert (await pods.ended())["phase"] == "Succeeded"
    assert await pods.log() == "a\nb\n"


async def test_a_failed_init_container_fails_the_pod(pods):
    await pods.create(sh("true"), initContainers=[sh("exit 4", "first")])
    status = await pods.ended()
    assert (status["phase"], exit_of(status, "initContainerStatuses")["exitCode"]) == ("Failed", 4)
    assert "waiting" in status["containerStatuses"][0]["state"]


async def test_a_sidecar_runs_beside_the_main_container_and_ends_after_it(pods):
    shared = {"volumeMounts": [{"name": "work", "mountPath": "/w"}]}
    sidecar = sh(f"touch /w/up; {FOR_EVER}", "side", restartPolicy="Always", **shared)
    await pods.create(
        sh("until test -e /w/up; do sleep 0.05; done", **shared),
        initContainers=[sidecar],
        volumes=[{"name": "work", "emptyDir": {}}],
    )
    status = await pods.ended()
    assert status["phase"] == "Succeeded"
    assert exit_of(status, "initContainerStatuses")["exitCode"] == 143


@pytest.mark.parametrize(
    ("script", "policy", "code", "message"),
    [
        ("echo oops; exit 3", "File", 3, None),
        ("echo oops; kill -9 $$$$", "FallbackToLogsOnError", 137, "oops\n"),
        ("echo oops; echo why > /dev/termination-log; exit 1", "FallbackToLogsOnError", 1, "why\n"),
        ("echo fine", "FallbackToLogsOnError", 0, None),
    ],
)
async def test_an_exit_is_reported_with_its_message(pods, script, policy, code, message):
    await pods.create(sh(script, terminationMessagePolicy=policy))
    status = await pods.ended()
    assert (exit_of(status)["exitCode"], exit_of(status).get("message")) == (code, message)
    assert status["phase"] == ("Failed" if code else "Succeeded")


async def test_a_command_that_does_not_exist_is_a_start_error(pods):
    await pods.create({"name": "main", "image": "ignored", "command": ["no-such-program"]})
    ended = exit_of(await pods.ended())
    assert (ended["exitCode"], ended["reason"]) == (128, "StartError")
    assert "no-such-program" in ended["message"]


async def test_a_failing_container_restarts_in_place_after_a_back_off(pods, tmp_path):
    script = f"echo . >> {tmp_path}/runs; n=`wc -l < {tmp_path}/runs`; echo run $n; test $n = 4"
    await pods.create(sh(script), restartPolicy="OnFailure")

    waiting = await pods.until(
        lambda s: s["containerStatuses"][0]["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    )
    assert waiting["phase"] == "Running"
    assert waiting["containerStatuses"][0]["lastState"]["terminated"]["exitCode"] == 1

    status = await pods.ended()
    assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == ("Succeeded", 3)
    assert (await pods.log(previous=True), await pods.log()) == ("run 3\n", "run 4\n")


async def test_variables_follow_the_kubelets_rules(pods):
    def field(path):
        return {"valueFrom": {"fieldRef": {"fieldPath": path}}}

    await pods.add("configmaps", "settings", data={"RATE": "$(NAME)"})
    await pods.add("secrets", "keys", stringData={"token": "s3cret"})
    env = [
        {"name": "EARLY", "value": "$(NAME)"},
        {"name": "NAME", **field("metadata.name")},
        {"name": "TEAM", **field("metadata.labels['team']")},
        {"name": "NODE", **field("spec.nodeName")},
        {"name": "BOTH", "value": "$(NAME)@$(NODE) $$(NAME)"},
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}},
    ]
    script = 'echo "$EARLY|$BOTH|$(TEAM)|$TOKEN|$MY_RATE|$HOSTNAME"'
    sources = [{"prefix": "MY_", "configMapRef": {"name": "settings"}}]
    await pods.create(sh(script, env=env, envFrom=sources), metadata={"labels": {"team": "ml"}})
    await pods.ended()
    assert await pods.log() == "$(NAME)|p@local $(NAME)|ml|s3cret|$(NAME)|p\n"


async def test_command_and_args_are_expanded_once_with_each_variables_last_value(pods):
    env = [("ECHO", "printf"), ("A", "1"), ("B", "$(A)"), ("A", "$(A)2"), ("C", "$$(A)")]
    expected = {
        "$(A)$(B)": "121",
        "$(C)": "$(A)",
        "$$(A) $$$(A) $$$$(A)": "$(A) $12 $$(A)",
        "$A ${A} $() $(A $": "$A ${A} $() $(A $",
        "$(x$(A))": "$(x$(A))",
        "$(PATH) $(HOSTNAME)": "$(PATH) $(HOSTNAME)",
    }
    container = {"name": "main", "image": "x", "command": ["$(ECHO)", r"%s\n"], "args": [*expected]}
    await pods.create(container | {"env": [{"name": name, "value": value} for name, value in env]})
    await pods.ended()
    assert (await pods.log()).splitlines() == [*expected.values()]


async def test_a_container_waits_for_its_config_map_and_runs_in_our_python(pods):
    container = {
        "name": "main",
        "image": "ignored",
        "command": ["python", "/code/train.py"],
        "volumeMounts": [{"name": "code", "mountPath": "/code"}],
    }
    await pods.create(container, volumes=[{"name": "code", "configMap": {"name": "code"}}])
    await pods.until(
        lambda s: 'configMap "code" not' in s["containerStatuses"][0]["state"]["waiting"]["message"]
    )

    await pods.add("configmaps", "code", data={"train.py": "import psutil; print(psutil.__file__)"})
    await pods.ended()
    assert await pods.log() == f"{psutil.__file__}\n"


async def test_a_downward_volume_follows_the_pod_and_leaves_an_open_file_whole(pods):
    script = """
        cd /info; exec 3< deep/note
        echo "`cat name` `cat deep/note` [`cat absent`]"
        until grep -q new deep/note && grep -q stage labels; do sleep 0.05; done
        cat - deep/note labels <&3
    """
    fields = {
        "name": "metadata.name",
        "labels": "metadata.labels",
        "deep/note": "metadata.annotations['note']",
        "absent": "metadata.annotations['absent']",
    }
    await pods.create(
        sh(script, volumeMounts=[{"name": "info", "mountPath": "/info"}]),
        metadata={"labels": {"team": "ml"}, "annotations": {"note": "old,"}},
        volumes=[downward("info", **fields)],
    )
    await pods.is_ready()

    changes = {"labels": {"stage": "two"}, "annotations": {"note": "new,"}}
    await pods.client.patch(Pod, "p", {"metadata": changes}, pods.namespace)

    await pods.ended()
    assert await pods.log() == 'p old, []\nold,new,stage="two"\nteam="ml"'


async def test_a_supervisor_is_given_loopback_and_the_port_that_its_pod_announces(pods):
    mount = {"name": "trainop-supervisor", "mountPath": "/trainop-supervisor"}
    await pods.create(
        sh("cd /trainop-supervisor; echo `cat address` `cat port`", volumeMounts=[mount]),
        metadata={"annotations": {"trainop/report-port": "1"}},
        volumes=[downward(mount["name"], port="metadata.annotations['trainop/report-port']")],
    )
    await pods.ended()

    pod = await pods.client.get(Pod, "p", pods.namespace)
    port = pod.metadata.annotations["trainop/report-port"]
    assert port != "1"
    assert await pods.log() == f"127.0.0.1 {port}\n"


async def test_what_cannot_be_provided_keeps_the_pod_unscheduled(pods):
    await pods.create(sh("true"), hostAliases=[{"ip": "10.0.0.1", "hostnames": ["files"]}])
    status = await pods.until(lambda status: status["conditions"][0]["reason"] == "Unschedulable")
    assert "hostAliases: host names cannot be added" in status["conditions"][0]["message"]


async def test_deletion_lets_the_process_finish_and_then_removes_the_pod(pods, tmp_path):
    await pods.create(sh(f"trap 'sleep 0.2; touch {tmp_path}/saved; exit' TERM; {FOR_EVER}"))
    await pods.is_ready()
    await pods.client.delete(Pod, "p", pods.namespace)
    await eventually(pods.is_gone, 20)
    assert (tmp_path / "saved").exists()


async def test_a_process_that_ignores_its_grace_period_is_killed(pods, node):
    await pods.create(sh(f"trap '' TERM; {FOR_EVER}"))
    await pods.is_ready()
    process = psutil.Process(node.process(Key(pods.namespace, "p"), "main").pid)
    await pods.client.delete(Pod, "p", pods.namespace, grace_seconds=1)
    await eventually(pods.is_gone, 20)
    assert not survivors([process])


async def test_a_lowered_deadline_stops_the_pod_and_keeps_its_log(pods):
    await pods.create(sh(FOR_EVER), restartPolicy="Always")
    await pods.is_ready()
    await pods.client.patch(Pod, "p", {"spec": {"activeDeadlineSeconds": 1}}, pods.namespace)
    status = await pods.ended()
    assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")
    assert await pods.log() == "ready\n"


async def test_logs_take_the_kubelets_options(pods, control_plane):
    before = datetime.now(UTC)
    await pods.create(sh("echo one; echo two >&2; printf three"))
    await pods.ended()

    assert (
        await control_plane.kubectl("logs", "p", "-n", pods.namespace)
    ).stdout == "one\ntwo\nthree"
    assert await pods.log(tail_lines=2) == "two\nthree"
    assert await pods.log(limit_bytes=5) == "one\nt"
    assert await pods.log(since_time=before) == "one\ntwo\nthree"
    assert await pods.log(since_time=before + timedelta(hours=1)) == ""
    assert await pods.log(since_seconds=3600) == "one\ntwo\nthree"

    async def has_aged():
        return await pods.log(since_seconds=1) == ""

    await eventually(has_aged)
    stamp, text = (await pods.log(timestamps=True)).splitlines()[0].split(" ")
    assert (text, before <= datetime.fromisoformat(stamp) <= datetime.now(UTC)) == ("one", True)
    with pytest.raises(ApiError, match="previous terminated container"):
        await pods.log(previous=True)


async def test_a_followed_log_arrives_as_it_is_written_and_ends_with_the_process(pods, tmp_path):
    script = f"""
        echo first
        until test -e {tmp_path}/go; do sleep 0.05; done
        head -c 100000 /dev/zero | tr '\\0' x
    """
    await pods.create(sh(textwrap.dedent(script)))
    await pods.is_ready()
    chunks = pods.client.logs("p", pods.namespace, follow=True)
    assert await asyncio.wait_for(anext(chunks), 30) == b"first\n"
    (tmp_path / "go").touch()
    assert b"".join([chunk async for chunk in chunks]) == b"x" * 100000
