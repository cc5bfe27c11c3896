"""What real logs, read through the API server, are taken to say about a hang."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from kubeloop import Client
from kubeloop.envtest import Answer, Drop, FaultProxy, eventually
from tests.support.jobs import container, running
from tests.support.local import create, shell_job
from trainop.jobs import resolve_job
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.inputs import LogActivity
from trainop.jobs.reconcile.log_reader import READ_BYTES, LogReader
from trainop.jobs.reconcile.progress import has_progressed, logs_of
from trainop.jobs.reconcile.stall_probe import Cursor, StallProbe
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
NAMES = ("hung", "mute", "busy", "chatty", "flooding", "late", "bar")
TIMEOUT = 3600
QUARTER = timedelta(seconds=TIMEOUT / 4)


class Logs:
    """The pods by the names above, and what a probe had read a whole timeout before `now`.

    The operator's clock is a year ahead of the node's, so by its timestamp every line is old.
    """

    def __init__(self, client, proxy, manifest, pods):
        self.client, self.proxy, self.manifest, self.pods = client, proxy, manifest, pods
        self.now = datetime.now(UTC) + timedelta(days=365)
        self.cursors = {}

    def where(self, name):
        return f"{self.pods[name].metadata.name}/pytorch"

    def reads(self):
        return [each.path.split("/")[-2] for each in self.proxy.requests if "/log" in each.path]

    def job(self, first="hung", text="step ", timeout=TIMEOUT, **more):
        policy = {"failurePolicy": {"stallTimeoutSeconds": timeout, "stallLogText": text, **more}}
        status = {"attempt": {"firstLoggedBy": first and self.where(first), "cameUp": True}}
        spec = self.manifest["spec"] | {"runPolicy": policy}
        stored = PyTorchJob.model_validate(self.manifest | {"spec": spec, "status": status})
        return resolve_job(PyTorch(), stored)

    async def read_all(self):
        """Listen until every log has been read, then let a whole timeout pass."""
        probe = StallProbe(LogReader(self.client), self.now)
        while len(probe.cursors) < len(self.pods):
            self.now += QUARTER
            assert await probe.check(self.job(), [*self.pods.values()], self.now) == LogActivity()
        self.cursors = probe.cursors
        self.now += timedelta(seconds=TIMEOUT)

    def probe(self, *names):
        """Return a probe that has read these pods' logs once, before the late lines."""
        logs = logs_of(self.job(), [self.pods[name] for name in names])
        return StallProbe(LogReader(self.client), self.now, logs=logs, cursors=dict(self.cursors))

    async def listen(self, *names, probe=None, **job):
        pods = [self.pods[name] for name in names]
        return await (probe or self.probe(*names)).check(self.job(**job), pods, self.now)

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
    pods = [await client.get(Pod, name, namespace) for name in names]
    async with FaultProxy(cluster.control_plane) as proxy, Client.connect(proxy.kubeconfig) as seen:
        logs = Logs(seen, proxy, manifest, dict(zip(NAMES, pods, strict=True)))
        await logs.read_all()
        await asyncio.to_thread(go.touch)
        await eventually(lambda: have_logged(7, 0, 15, 21, READ_BYTES + 8, 14, 12), 60)
        yield logs
    await client.delete(PyTorchJob, "hangs", namespace)


@pytest.fixture
def logs(written):
    written.proxy.requests.clear()
    return written


@pytest.mark.parametrize(
    ("other", "text", "silent"),
    [
        ("mute", None, True),
        ("busy", None, False),
        ("busy", "step ", False),
        ("chatty", None, False),
        ("chatty", "step ", True),
        ("late", "step ", True),
        ("bar", None, False),
        ("bar", "step ", True),
    ],
)
async def test_a_job_is_silent_if_no_container_has_a_new_line_that_counts(
    logs, other, text, silent
):
    assert (await logs.listen("hung", other, text=text)).silent is silent


async def test_a_log_too_long_to_read_never_makes_a_stall(logs):
    assert not (await logs.listen("hung", "flooding")).silent


@pytest.mark.parametrize("other", ["late", "mute"])
async def test_a_log_that_was_rotated_never_makes_a_stall(logs, other):
    probe = logs.probe("hung", other)
    log = probe.logs[1]
    gone = b"2020-01-01T00:00:00.000000000Z loading\n"
    probe.cursors[log] = Cursor(gone, probe.cursors[log].quiet_since)

    assert not (await logs.listen("hung", other, probe=probe)).silent


@pytest.mark.parametrize("read", ["sinceTime", "tailLines"])
@pytest.mark.parametrize("fault", [Answer(403), Answer(404), Drop()], ids=["403", "404", "drop"])
async def test_a_read_that_fails_once_makes_no_stall(logs, fault, read):
    def of_chatty(request):
        return "hangs-worker-2/log" in request.path and read in request.query

    with logs.proxy.inject(fault, of_chatty, times=None) as rule:
        assert not (await logs.listen("hung", "chatty")).silent
    assert rule.hits


async def test_a_new_operator_gives_the_job_the_whole_timeout(logs):
    job, pods = logs.job(), [logs.pods["hung"], logs.pods["mute"]]
    probe = StallProbe(LogReader(logs.client), logs.now)

    heard = [await probe.check(job, pods, logs.now + n * QUARTER) for n in range(6)]

    assert [each.silent for each in heard] == [False] * 5 + [True]


@pytest.mark.parametrize("change", ["restarted", "backing off", "ended"])
async def test_the_clock_starts_again_when_a_container_starts_or_exits(logs, change):
    crash = container(code=1)["state"]
    status = {
        "restarted": container() | {"restartCount": 1},
        "backing off": container()
        | {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": crash},
        "ended": container(code=0),
    }[change]
    pods = [logs.pods["hung"], logs.reported("mute", status)]

    assert not (await logs.probe("hung", "mute").check(logs.job(), pods, logs.now)).silent


async def test_a_container_that_has_ended_is_not_read_and_alone_is_no_hang(logs):
    ended = logs.reported("mute", container(code=0))

    async def hangs(*pods):
        probe = StallProbe(LogReader(logs.client), logs.now)
        times = [logs.now + n * QUARTER for n in range(6)]
        return any([(await probe.check(logs.job(), pods, now)).silent for now in times])

    assert await hangs(logs.pods["hung"], ended)
    assert not await hangs(ended)
    assert set(logs.reads()) == {"hangs-master-0"}


@pytest.mark.parametrize(
    ("pods", "text", "talker"),
    [
        (["mute"], None, None),
        (["mute", "late"], "step ", None),
        (["mute", "late"], None, "late"),
        (["busy", "hung"], "step ", "hung"),
    ],
)
async def test_the_clock_starts_only_at_a_line_that_counts(logs, pods, text, talker):
    heard = await logs.listen(*pods, first=None, text=text)

    assert heard == LogActivity(logged_by=talker and logs.where(talker))


async def test_a_healthy_job_costs_one_read_a_minute(logs):
    job, pods = logs.job(), [logs.pods[name] for name in ("hung", "mute", "busy")]
    probe = logs.probe("hung", "mute", "busy")
    probe.active_log = logs.where("busy")

    for ahead in (0, 1, 59):
        assert await probe.check(job, pods, logs.now + timedelta(seconds=ahead)) == LogActivity()

    assert logs.reads() == ["hangs-worker-1"]
    assert probe.next_read == logs.now + timedelta(seconds=60)


async def test_the_longest_timeout_is_no_overflow(logs):
    assert not (await logs.listen("hung", timeout=2**63 - 1)).silent


async def verdicts(logs, job, names, unreadable=None, checks=8):
    """Return what a new probe finds, a quarter of the timeout apart, with one log unreadable."""
    probe, pods = StallProbe(LogReader(logs.client), logs.now), [logs.pods[n] for n in names]
    path = unreadable and f"{logs.pods[unreadable].metadata.name}/log"
    with logs.proxy.inject(Answer(500), lambda r: bool(path) and path in r.path, times=None):
        return [await probe.check(job, pods, logs.now + n * QUARTER) for n in range(checks)]


@pytest.mark.parametrize(
    ("names", "unreadable", "stalls"),
    [
        (["hung", "mute"], "mute", True),
        (["hung", "chatty"], "hung", True),
        (["hung", "mute"], "hung", False),
        (["hung"], "hung", False),
    ],
)
async def test_an_unreadable_log_hides_a_stall_only_if_no_other_ever_showed_progress(
    logs, names, unreadable, stalls
):
    found = await verdicts(logs, logs.job(), names, unreadable)

    assert not any(each.silent for each in found[:4])
    assert found[-1].silent is stalls


@pytest.mark.parametrize(
    ("names", "unreadable", "hangs"),
    [
        (["mute", "late"], None, True),
        (["mute", "late"], "late", True),
        (["mute", "late"], "mute", False),
        (["mute", "late", "busy"], None, False),
    ],
)
async def test_a_job_that_never_logs_progress_is_found_at_its_timeout(
    logs, names, unreadable, hangs
):
    job = logs.job(first=None, timeout=0, firstProgressTimeoutSeconds=TIMEOUT)

    found = await verdicts(logs, job, names, unreadable, checks=5)

    assert [each.never_logged for each in found] == [False] * 4 + [hangs]


@pytest.mark.parametrize(("other", "progressed"), [("busy", True), ("late", False)])
async def test_recent_progress_is_a_line_that_counts_in_any_log(logs, other, progressed):
    sources = logs_of(logs.job(), [logs.pods["mute"], logs.pods[other]])

    assert await has_progressed(LogReader(logs.client), logs.job(), sources, TIMEOUT) is progressed


async def test_an_old_line_is_no_recent_progress(logs):
    sources = logs_of(logs.job(), [logs.pods["hung"]])

    async def is_old():
        return not await has_progressed(LogReader(logs.client), logs.job(), sources, 1)

    assert await eventually(is_old)
