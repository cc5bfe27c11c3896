"""What real logs, read through the API server, are taken to say about a hang."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from kubeloop import Client
from kubeloop.envtest import Answer, Drop, FaultProxy, eventually
from tests.support.jobs import container, running
from tests.support.local import create, shell_job
from trainop.jobs import Blueprint
from trainop.jobs.hangs import READ_BYTES, Listener
from trainop.jobs.objects import Pod
from trainop.jobs.observed import Output
from trainop.kinds.pytorch import PyTorch
from trainop_api import PyTorchJob

# One pod for each way of logging. Those that are late print once the test has made a file.
SCRIPT = """
    late() { until [ -e "$GO" ]; do sleep 0.1; done; }
    case $RANK in
      0) echo "step 1";;
      1) ;;
      2) echo "loading"; late; echo "step 2";;
      3) echo "step 1"; late; echo "still waiting";;
      4) echo "step 1"; late; yes "still waiting" | head -c $FLOOD; echo;;
      5) late; echo "still waiting";;
      6) echo "loading"; late; printf '10%%\\r'; head -c 20000 /dev/zero;;
    esac
    sleep 600
"""
NAMES = ("hung", "mute", "busy", "chatty", "flooding", "rotated", "bar")
TIMEOUT = 3600


class Logs:
    """The pods by the names above, and a clock whose stall timeout reaches back to `since`."""

    def __init__(self, client, proxy, manifest, pods, since):
        self.client, self.proxy, self.manifest, self.pods = client, proxy, manifest, pods
        self.now = since + timedelta(seconds=TIMEOUT)

    def where(self, name):
        return f"{self.pods[name].metadata.name}/pytorch"

    def reads(self):
        return [each.path.split("/")[-2] for each in self.proxy.requests if "/log" in each.path]

    def job(self, first, text, timeout=TIMEOUT):
        policy = {"failurePolicy": {"stallTimeoutSeconds": timeout, "stallLogText": text}}
        status = {"attempt": {"firstLoggedBy": first and self.where(first)}}
        spec = self.manifest["spec"] | {"runPolicy": policy}
        stored = PyTorchJob.model_validate(self.manifest | {"spec": spec, "status": status})
        return Blueprint(PyTorch(), stored)

    async def listen(self, *pods, first="hung", text="step ", timeout=TIMEOUT):
        pods = [self.pods[pod] if isinstance(pod, str) else pod for pod in pods]
        listener = Listener(self.client, self.now)
        return await listener.listen(self.job(first, text, timeout), pods, self.now)

    def reported(self, name, status):
        """Return the pod as if its container had that status."""
        status = Pod.model_validate({"status": running(status)}).status
        return self.pods[name].model_copy(update={"status": status})


@pytest.fixture(scope="module")
async def written(cluster, tmp_path_factory):
    client, go, namespace = cluster.client, tmp_path_factory.mktemp("hangs") / "go", "default"
    script = f"GO='{go}' FLOOD={READ_BYTES + 1}\n{SCRIPT}"
    manifest = shell_job(script, "hangs", workers=len(NAMES) - 1)
    manifest["metadata"]["namespace"] = namespace
    await create(client, namespace, manifest)
    names = ["hangs-master-0", *(f"hangs-worker-{i}" for i in range(len(NAMES) - 1))]

    async def have_logged(*sizes):
        for name, size in zip(names, sizes, strict=True):
            assert (await client.get(Pod, name, namespace)).status.phase == "Running"
            assert sum([len(chunk) async for chunk in client.logs(name, namespace)]) >= size
        return True

    await eventually(lambda: have_logged(7, 0, 8, 7, 7, 0, 8), 60)
    since = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
    await eventually(lambda: datetime.now(UTC) > since)
    await asyncio.to_thread(go.touch)
    await eventually(lambda: have_logged(7, 0, 15, 21, READ_BYTES + 8, 14, 12), 60)
    pods = [await client.get(Pod, name, namespace) for name in names]
    async with FaultProxy(cluster.control_plane) as proxy, Client.connect(proxy.kubeconfig) as seen:
        yield Logs(seen, proxy, manifest, dict(zip(NAMES, pods, strict=True)), since)
    await client.delete(PyTorchJob, "hangs", namespace)


@pytest.fixture
def logs(written):
    written.proxy.requests.clear()
    return written


@pytest.mark.parametrize(
    ("other", "text", "silent"),
    [
        ("mute", None, True),
        ("busy", "step ", False),
        ("chatty", None, False),
        ("chatty", "step ", True),
        ("bar", None, False),
        ("bar", "step ", True),
    ],
)
async def test_a_job_is_silent_if_no_container_has_a_recent_line_that_counts(
    logs, other, text, silent
):
    assert (await logs.listen("hung", other, text=text)).silent is silent


@pytest.mark.parametrize(
    ("other", "first"),
    [("flooding", "hung"), ("rotated", "hung"), ("mute", "mute")],
    ids=["truncated", "begins too late", "had lines and is empty"],
)
async def test_a_log_that_may_have_lost_lines_never_makes_a_stall(logs, other, first):
    assert not (await logs.listen("hung", other, first=first)).silent


@pytest.mark.parametrize("read", ["sinceTime", "timestamps"])
@pytest.mark.parametrize("fault", [Answer(403), Answer(404), Drop()], ids=["403", "404", "drop"])
async def test_an_unreadable_log_never_makes_a_stall(logs, fault, read):
    def of_mute(request):
        return "hangs-worker-0/log" in request.path and read in request.query

    with logs.proxy.inject(fault, of_mute, times=None) as rule:
        assert not (await logs.listen("hung", "mute")).silent
    assert rule.hits


async def test_a_container_that_started_lately_gets_the_whole_timeout(logs):
    young = logs.reported("mute", container(at=logs.now - timedelta(seconds=TIMEOUT - 1)))

    assert not (await logs.listen("hung", young)).silent
    assert logs.reads() == []


async def test_a_container_between_two_restarts_is_heard(logs):
    crash = container(code=1, at=logs.now)["state"]
    backing_off = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": crash}

    heard = await logs.listen("hung", logs.reported("busy", container() | backing_off))

    assert not heard.silent


async def test_a_container_that_ended_long_ago_is_not_read_and_alone_is_no_hang(logs):
    ended = logs.reported("mute", container(code=0, at=logs.now - timedelta(seconds=TIMEOUT + 1)))

    assert (await logs.listen("hung", ended)).silent
    assert set(logs.reads()) == {"hangs-master-0"}
    assert not (await logs.listen(ended)).silent


@pytest.mark.parametrize(
    ("pods", "text", "talker"),
    [
        (["mute"], None, None),
        (["mute", "rotated"], "step ", None),
        (["mute", "rotated"], None, "rotated"),
        (["busy", "hung"], "step ", "hung"),
    ],
)
async def test_the_clock_starts_only_at_a_line_that_counts(logs, pods, text, talker):
    heard = await logs.listen(*pods, first=None, text=text)

    assert heard == Output(logged_by=talker and logs.where(talker))


async def test_a_healthy_job_costs_one_read_a_minute(logs):
    job, pods = logs.job("hung", "step "), [logs.pods[name] for name in ("hung", "mute", "busy")]
    listener = Listener(logs.client, logs.now - timedelta(seconds=1))
    listener.talker = logs.where("busy")

    for ahead in (-1, 0, 30):
        assert await listener.listen(job, pods, logs.now + timedelta(seconds=ahead)) == Output()

    assert logs.reads() == ["hangs-worker-1"]
    assert listener.next_read == logs.now + timedelta(seconds=59)


async def test_the_longest_timeout_is_no_overflow(logs):
    assert not (await logs.listen("hung", timeout=2**63 - 1)).silent
