"""Jobs on a node that dies, or is cut off. `NODE_COMMAND VERB NODE` does that to it."""

import asyncio
import contextlib
import os
import shlex
import subprocess

import pytest

from kubeloop.envtest import eventually
from tests.cluster.cluster import HOSTNAME, PATIENCE, Node, Pod, is_ready
from tests.support.jobs import pytorch_job

pytestmark = pytest.mark.timeout(4 * PATIENCE)

# The first attempt never ends by itself. Only the steps have the short timeout, not the start.
TRAIN = """
import datetime, itertools, os, time, torch, torch.distributed as dist
torch.set_num_threads(1)
dist.init_process_group("gloo")
group = dist.new_group(timeout=datetime.timedelta(seconds={timeout}))
for step in itertools.count() if os.environ["TRAINOP_ATTEMPT"] == "0" else range(5):
    ranks = torch.ones(1)
    dist.all_reduce(ranks, group=group)
    print("step", step, "of", int(ranks), "ranks")
    time.sleep(0.5)
dist.barrier()
dist.destroy_process_group()
"""
LOG_STEPS = "import time\nwhile True: print('step done'); time.sleep(0.5)"
FALL_SILENT = "import time; print('step done'); time.sleep(3600)"


class DoomedNode:
    """The last of the cluster's nodes. The operator is on the first."""

    def __init__(self, cluster, node, command):
        self.name = node.metadata.name
        self._cluster, self._hostname = cluster, node.metadata.labels[HOSTNAME]
        self._command = command

    def role(self, script):
        """Return a role of one pod, which runs on this node for as long as that takes pods."""
        preferred = [{"weight": 100, "preference": self._term("In")}]
        affinity = {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
        return self._cluster.role(script, 1, "OnFailure", affinity={"nodeAffinity": affinity})

    def role_elsewhere(self, script, replicas=1):
        required = {"nodeSelectorTerms": [self._term("NotIn")]}
        affinity = {"requiredDuringSchedulingIgnoredDuringExecution": required}
        return self._cluster.role(
            script, replicas, "OnFailure", affinity={"nodeAffinity": affinity}
        )

    def hosted(self, pods):
        """Return the names of those pods that are on this node."""
        return {name for name, pod in pods.items() if pod["spec"].get("nodeName") == self.name}

    @contextlib.asynccontextmanager
    async def down(self, verb):
        """Kill the node or cut it off, for the length of a block."""
        try:
            await self._run(verb)
            yield
        finally:
            await self._run("revive")
            await eventually(self._is_ready, PATIENCE)

    async def _is_ready(self):
        return is_ready(await self._cluster.client.get(Node, self.name))

    async def _run(self, verb):
        words = [*shlex.split(self._command), verb, self.name]
        await asyncio.to_thread(subprocess.run, words, check=True, timeout=PATIENCE)

    def _term(self, operator):
        on_host = {"key": HOSTNAME, "operator": operator, "values": [self._hostname]}
        return {"matchExpressions": [on_host]}


@pytest.fixture
async def node(cluster):
    if not (command := os.environ.get("NODE_COMMAND")):
        pytest.skip("NODE_COMMAND is not set, so no node can be taken down")
    if len(nodes := await cluster.nodes()) < 3:
        pytest.skip(f"taking a node down needs 3 nodes that take pods, and there are {len(nodes)}")
    return DoomedNode(cluster, nodes[-1], command)


def gang(name, master, worker, **policy):
    policy |= {"restartScope": "Gang", "avoidNodeAfterFailures": 1, "stallLogText": "step "}
    return pytorch_job(name, roles={"Master": master, "Worker": worker}, failurePolicy=policy)


async def start(cluster, namespace, *jobs):
    """Submit jobs, and return their pods once each has logged a step."""
    await cluster.submit(namespace, *jobs)
    for job in jobs:
        name = job["metadata"]["name"]

        async def all_run(name=name):
            status = await cluster.status(namespace, name)
            return status.wanted_replicas and status.ready_replicas == status.wanted_replicas

        await eventually(all_run, PATIENCE)
    pods = await cluster.pods(namespace)
    for pod in pods:

        async def has_stepped(pod=pod):
            return "step " in await cluster.log(namespace, pod)

        await eventually(has_stepped, PATIENCE)
    return pods


def assert_node_is_blamed(status, node, pod):
    failure = status.last_failure
    assert (failure.node, failure.pod) == (node.name, pod), failure
    assert (failure.reason, failure.category) == ("NodeNotReady", "LostNode"), failure
    assert [(each.node, each.pod, each.category) for each in status.history] == [
        (node.name, pod, "LostNode")
    ]
    assert (status.restarts, status.counted_restarts or 0) == (1, 0)
    assert not status.node_failures


async def test_a_dead_node_is_blamed_whether_the_survivors_hang_or_crash(cluster, namespace, node):
    hang, crash = TRAIN.format(timeout=3600), TRAIN.format(timeout=15)
    pods = await start(
        cluster,
        namespace,
        gang("hang", node.role(hang), node.role_elsewhere(hang, 2), stallTimeoutSeconds=20),
        gang("crash", node.role_elsewhere(crash), node.role(crash)),
        gang("kept", node.role(hang), node.role_elsewhere(hang), restartStrategy="InPlace"),
    )
    assert node.hosted(pods) == {"hang-master-0", "crash-worker-0", "kept-master-0"}

    async def survivor_has_crashed():
        survivor = await cluster.client.get(Pod, "crash-master-0", namespace)
        return survivor["status"]["phase"] == "Failed"

    async with node.down("kill"):
        await eventually(survivor_has_crashed, PATIENCE)
        hanging = await cluster.pods(namespace)
        assert {hanging[f"hang-worker-{n}"]["status"]["phase"] for n in (0, 1)} == {"Running"}

        for job, lost, size in (
            ("crash", "crash-worker-0", 2),
            ("hang", "hang-master-0", 3),
            ("kept", "kept-master-0", 2),
        ):
            status = await cluster.reaches(namespace, job, "Succeeded")
            assert_node_is_blamed(status, node, lost)
            assert status.history[0].recovered_at
            assert f"step 4 of {size} ranks" in await cluster.log(namespace, f"{job}-master-0")
        after = await cluster.pods(namespace)
        assert not node.hosted(after)
        assert after["kept-worker-0"].metadata.uid == pods["kept-worker-0"].metadata.uid


async def test_a_job_that_progresses_outlasts_a_node_that_is_cut_off(cluster, namespace, node):
    """The silent job has the longer timeout, so its restart shows that the other's has passed."""

    def job(name, script, seconds):
        roles = node.role_elsewhere(script), node.role(script)
        return gang(name, *roles, nodeLostAfterSeconds=seconds)

    before = await start(
        cluster, namespace, job("busy", LOG_STEPS, 5), job("silent", FALL_SILENT, 15)
    )
    assert node.hosted(before) == {"busy-worker-0", "silent-worker-0"}

    async def silent_job_has_lost_its_pod():
        status = await cluster.status(namespace, "silent")
        return status if status.last_failure else None

    async with node.down("cut"):
        status = await eventually(silent_job_has_lost_its_pod, PATIENCE)
        assert_node_is_blamed(status, node, "silent-worker-0")

    status, after = await cluster.status(namespace, "busy"), await cluster.pods(namespace)
    assert (status.restarts or 0, status.last_failure) == (0, None)
    for name in ("busy-master-0", "busy-worker-0"):
        assert (after[name].metadata.uid, after[name].terminating) == (
            before[name].metadata.uid,
            False,
        )
