"""What every measurement shares: a fresh control plane, an operator's process and the stopwatch."""

import asyncio
import contextlib
import itertools
import json
import multiprocessing
import os
import re
import shlex
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import aiohttp
import psutil
from prometheus_client.parser import text_string_to_metric_families

from kubeloop._client.request import ApiRequest
from kubeloop.envtest import ControlPlane, Process, eventually, reserved_port
from tests.bench import floor
from tests.bench.floor import Call, at_a_time
from tests.support import jobs
from tests.support.cluster import Cluster
from tests.support.operator import HOME, service_account
from tests.support.processes import peak_megabytes
from trainop.jobs import Settings, build_pod, build_service, resolve_job
from trainop.jobs.model.labels import OPERATOR_NAME, SHARED_SERVICE
from trainop.kinds.master_address import hold_if_early
from trainop.kinds.pytorch import PyTorch
from trainop_api import PyTorchJob

PATIENCE = 900
PROTOBUF = "application/vnd.kubernetes.protobuf"
ADDED = b"\n\x05ADDED"
VERSION = re.compile(rb"\x2a\x24[-0-9a-f]{36}\x32(.)", re.DOTALL)
"""In protobuf, an object's UID and then the length of its resource version."""
RESOURCES = {"pytorchjobs", "pods", "services", "events"}
ANY_OPERATOR = {
    "kind": "ClusterRole",
    "metadata": {"name": "bench"},
    "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
}
TRAINER = {
    "command": ["python", "/opt/train.py", "--epochs=10", "--backend=nccl"],
    "resources": {"limits": {"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "1"}},
}


def manifests(count, pods, **policy):
    """Return `count` PyTorchJobs, each of one master and enough workers to make `pods`."""
    roles = {
        "Master": jobs.role(1, "OnFailure", container=TRAINER),
        "Worker": jobs.role(pods - 1, "OnFailure", container=TRAINER),
    }
    return [jobs.pytorch_job(f"j{number}", roles=roles, **policy) for number in range(count)]


def creations(submitted, namespace, builders=("services", "pods")):
    """Return the calls that create these jobs' children, under a label that no operator claims."""
    calls = []
    for manifest in submitted:
        metadata = {**manifest["metadata"], "namespace": namespace, "uid": str(uuid.uuid4())}
        job = resolve_job(PyTorch(), PyTorchJob.model_validate(manifest | {"metadata": metadata}))
        for replica, plural in itertools.product(job.replicas(), builders):
            is_pod = plural == "pods"
            body = build_pod(job, replica, Settings()) if is_pod else build_service(job, replica)
            if is_pod:
                hold_if_early(job, None, body)
            body["metadata"]["ownerReferences"] = [job.stored.owner_reference()]
            text = json.dumps(body, separators=(",", ":"))
            text = text.replace(OPERATOR_NAME, f"{OPERATOR_NAME[:-1]}0")
            calls.append(Call("POST", f"/api/v1/namespaces/{namespace}/{plural}", text.encode()))
    return calls


class Rig:
    """One control plane. The operator and the floor use the same service account."""

    is_ours = True
    """False while another operator is measured in place of ours."""
    start_peer = None
    """Starts a rig of the peer that is measured in turn with us, if there is one."""
    peer_name = ""
    example_peer = ""
    """The command line of the example operator on controller-runtime."""

    @classmethod
    @contextlib.asynccontextmanager
    async def start(cls, command, crds):
        async with ControlPlane() as control_plane:
            await control_plane.install_crds(*crds)
            account = await service_account(control_plane, [ANY_OPERATOR])
            token = await control_plane.service_account_token(account, HOME)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield cls(control_plane, command, token, pool)

    def __init__(self, control_plane, command, token, pool):
        self.control_plane, self.client = control_plane, control_plane.client
        self._command, self._token, self._pool = command, token, pool
        self._numbers = itertools.count()

    async def namespace(self):
        name = f"bench-{next(self._numbers)}"
        await self.client.request("POST", "/api/v1/namespaces", body={"metadata": {"name": name}})
        return Cluster(self.client, name)

    @contextlib.asynccontextmanager
    async def operator(self, *, server=None, warm=True):
        """Run the operator. A warm one has created one small job and gone idle."""
        kubeconfig = self.control_plane.write_kubeconfig(
            user={"token": self._token}, namespace=HOME, server=server
        )
        log, env = kubeconfig.with_suffix(".log"), os.environ | {"KUBECONFIG": str(kubeconfig)}
        with reserved_port() as metrics, reserved_port() as health:
            command = self._command.replace("{metrics}", f"127.0.0.1:{metrics}")
            command = shlex.split(command.replace("{health}", f"127.0.0.1:{health}"))
            probes = f"http://127.0.0.1:{health}" if "{health}" in self._command else None
            started = time.monotonic()
            async with Process.start(command, log=log, env=env) as process:
                operator = Operator(process, probes, started)
                async with asyncio.TaskGroup() as tasks:
                    guard = tasks.create_task(_must_not_end(process, log))
                    if warm:
                        await self.submit(await self.namespace(), manifests(1, 4))
                        await operator.idle()
                    yield operator
                    guard.cancel()

    async def submit(self, cluster, submitted):
        """Return the seconds from the first submission until all pods and services exist."""
        bodies = [json.dumps(manifest).encode() for manifest in submitted]
        await at_a_time(bodies[:32], lambda _: self.client.request("GET", "/version"))
        is_shared = SHARED_SERVICE in submitted[0]["metadata"].get("annotations", ())
        plurals = ["pods"] if is_shared else ["pods", "services"]  # Its service precedes its pods.
        async with self.stopwatch(cluster, size(submitted), plurals) as stopped:
            await asyncio.sleep(0.2)
            start = time.monotonic()
            await at_a_time(bodies, lambda job: self.client.request("POST", cluster.jobs, body=job))
            return await stopped() - start

    async def wait_statuses(self, cluster):
        """Wait until every job has a status, which an operator may write well after the pods."""
        async with asyncio.timeout(PATIENCE):
            while True:
                listed = await cluster.call("GET", cluster.jobs, resourceVersion="0")
                if all("status" in job for job in listed["items"]):
                    return
                await asyncio.sleep(0.5)

    async def floor(self, *steps):
        """Have the bare client send these lists of calls. Return its start, and its CPU time."""
        where = self.control_plane.url, self.control_plane.certificates.authority, self._token
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._pool, floor.send, *where, *steps)

    @contextlib.asynccontextmanager
    async def stopwatch(self, cluster, count, plurals=("pods", "services")):
        """Yield a function that returns the time at which each kind had `count` new objects.

        It reads protobuf and decodes nothing, so it costs both the server and us next to nothing.
        """
        paths = [f"{cluster.core}/{plural}" for plural in plurals]
        versions = {path: await self.version(cluster, path) for path in paths}
        counters = asyncio.gather(*(self._count_added(*each, count) for each in versions.items()))

        async def stopped():
            return max(await asyncio.wait_for(counters, PATIENCE))

        try:
            yield stopped
        finally:
            counters.cancel()

    async def _count_added(self, path, version, count):
        while True:  # The API server ends a watch that falls behind.
            async with self.watch(path, version, PROTOBUF) as chunks:
                async for event in _events(chunks):
                    found = VERSION.search(event)
                    assert found, f"the stopwatch's watch failed: {event}"
                    version = event[found.end() : found.end() + ord(found[1])].decode()
                    count -= event.startswith(ADDED)
                    if not count:
                        return time.monotonic()

    async def version(self, cluster, path):
        cached = await cluster.call("GET", path, resourceVersion="0", labelSelector="none")
        return cached["metadata"]["resourceVersion"]

    def watch(self, path, version, accept="application/json"):
        params = {"watch": "true", "resourceVersion": version}
        return self.client.transport.stream(ApiRequest("GET", path, params, accept=accept))

    async def run_pods(self, cluster, submitted, seconds=0.0):
        """Report the jobs' pods as Running, evenly over `seconds`."""
        pods = [
            f"{manifest['metadata']['name']}-{role.lower()}-{index}"
            for manifest in submitted
            for role, spec in manifest["spec"]["pytorchReplicaSpecs"].items()
            for index in range(spec["replicas"])
        ]
        start = time.monotonic()

        async def report(position):
            await asyncio.sleep(start + seconds * position / len(pods) - time.monotonic())
            await cluster.report(pods[position], jobs.running())

        await at_a_time(range(len(pods)), report)

    async def writes(self, **labels):
        """Return how many writes to jobs, their children and events the API server has counted."""
        lines = (await self.client.request("GET", "/metrics")).decode().splitlines()
        text = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
        return sum(
            int(sample.value)
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.labels["resource"] in RESOURCES
            and sample.labels["verb"] not in ("GET", "LIST", "WATCH")
            and labels.items() <= sample.labels.items()
        )


class Operator:
    """Any operator, seen from outside."""

    def __init__(self, process, probes, started):
        self._process, self._probes, self._started = psutil.Process(process.pid), probes, started

    def cpu(self):
        return sum(self._process.cpu_times()[:2])

    def peak_megabytes(self):
        return peak_megabytes(self._process.pid)

    async def idle(self, seconds=2.2):
        """Wait until it has used next to no CPU for longer than it ever defers a write."""
        for _ in range(PATIENCE):
            before = self.cpu()
            await asyncio.sleep(seconds)
            if self.cpu() - before < 0.025:
                return
        raise TimeoutError("the operator never went idle")

    async def ready(self):
        """Return the seconds from the start of its process until `/readyz` agrees."""

        async def is_ready():
            with contextlib.suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", f"{self._probes}/readyz") as reply:
                    return reply.ok

        if not self._probes:
            return None
        await eventually(is_ready, PATIENCE)
        return time.monotonic() - self._started

    @contextlib.asynccontextmanager
    async def pinged(self, waits):
        """Ask for `/healthz` every 10 ms, and add to `waits` each pair that `pinger.py` prints."""
        if not self._probes:
            yield
            return
        command = [sys.executable, Path(__file__).with_name("pinger.py"), f"{self._probes}/healthz"]
        with tempfile.NamedTemporaryFile("r") as times:
            async with Process.start(command, log=Path(times.name)):
                yield
            waits += [tuple(map(float, line.split())) for line in times]


def size(submitted):
    roles = (role for job in submitted for role in job["spec"]["pytorchReplicaSpecs"].values())
    return sum(role["replicas"] for role in roles)


def title(submitted):
    count, pods = len(submitted), size(submitted[:1])
    return f"{count:,} job{'s' * (count > 1)} of {pods:,} pods"


async def _must_not_end(process, log):
    code = await process.wait()
    raise RuntimeError(f"the operator ended with code {code}:\n{log.read_text()[-2000:]}")


async def _events(chunks):
    """Cut a watch in protobuf into its events, each of which follows four bytes of length."""
    unread = bytearray()
    async for chunk in chunks:
        unread += chunk
        while len(unread) >= (end := 4 + int.from_bytes(unread[:4])):
            yield bytes(unread[4:end])
            del unread[:end]
