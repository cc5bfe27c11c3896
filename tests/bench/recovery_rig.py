"""Times one recovery on a real cluster: of a job, or of the same ranks under a bare parent.

The ranks print their own times, so their logs can be read rarely, which leaves them the CPU.
"""

import asyncio
import contextlib
import json
import re
import secrets
import time
from pathlib import Path

from kubeloop import ApiError, NotFound
from kubeloop.envtest import eventually
from tests.cluster.cluster import PATIENCE, Pod
from tests.support.jobs import pytorch_job, role
from trainop.jobs.model.labels import JOB_NAME

RANKS = 4
MILLICORES_PER_RANK = 100
SETTLED_STEP = 3
"""The kill waits for this step, by when the start no longer keeps the cluster busy."""
MARKER = "recovery_marker"
"""A module to preload last. It makes a file, which shows that the others have been imported."""


class Rig:
    """A namespace with the ranks' code, and a floor pod for each launcher that has been used."""

    def __init__(self, cluster, namespace):
        self._cluster, self._client, self._namespace = cluster, cluster.client, namespace
        self._floor_attempts = {}
        self.supervisor_megabytes = []

    @classmethod
    @contextlib.asynccontextmanager
    async def start(cls, cluster):
        namespace = f"trainop-bench-{secrets.token_hex(3)}"
        files = [Path(__file__).with_name(f"recovery_{name}.py") for name in ("rank", "floor")]
        data = {file.name: file.read_text() for file in files}
        data[f"{MARKER}.py"] = "open('/tmp/preloaded', 'w').close()"
        code = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}, "data": data}
        await cluster.kubectl("create", "namespace", namespace)
        try:
            await cluster.submit(namespace, code)
            await eventually(lambda: cluster.kubectl("get", "sa", "default", "-n", namespace))
            yield cls(cluster, namespace)
        finally:
            await cluster.kubectl("delete", "namespace", namespace, "--wait=false")

    async def time_floor(self, launcher):
        """Return the seconds that a bare parent needs. Its pod stays, nearly idle, for the next."""
        pod = f"floor-{launcher}"
        if launcher not in self._floor_attempts:
            parent = ["python", "/code/recovery_floor.py", str(RANKS)]
            template = self._role([*parent, *_command(launcher)], ranks_per_pod=RANKS)["template"]
            spec = template["spec"] | {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
            await self._client.create(
                Pod, {"metadata": {"name": pod}, "spec": spec}, self._namespace
            )
        attempt = self._floor_attempts.get(launcher, 0)
        self._floor_attempts[launcher] = attempt + 1
        await self._when([pod], r"step \d+", attempt)
        killed = await self._kill(pod, attempt)
        return await self._when([pod], "step 0", attempt + 1) - killed

    async def time_job(self, launcher, policy, *, delete):
        """Return the seconds that a new job needs. Only a job's first restart has no delay."""
        name = f"job-{secrets.token_hex(3)}"
        pods = [f"{name}-master-0", *(f"{name}-worker-{n}" for n in range(RANKS - 1))]
        in_place = policy.get("restartStrategy") == "InPlace"
        roles = {"Master": self._role(_command(launcher))}
        roles["Worker"] = roles["Master"] | {"replicas": RANKS - 1}
        policy = {"restartScope": "Gang", **policy}
        job = pytorch_job(name, roles=roles, spec={"nprocPerNode": "1"}, failurePolicy=policy)
        await self._cluster.submit(self._namespace, job)

        await self._when(pods, f"step {SETTLED_STEP}", 0)
        for pod in pods if in_place else ():
            await self._is_armed(pod, preloads=bool(policy.get("preloadModules")))
        killed = await (self._delete(pods[-1]) if delete else self._kill(pods[-1], 0))
        seconds = await self._when(pods, "step 0", 1) - killed

        status = await self._cluster.status(self._namespace, name)
        assert (status.restarts, status.in_place_restarts or 0) == (1, int(in_place)), status
        if in_place:
            self.supervisor_megabytes.append(await self._first_process_megabytes(pods[0]))
        await self._remove(name, pods)
        return seconds

    def _role(self, command, ranks_per_pod=1):
        container = {
            "image": self._cluster.training_image,
            "command": command,
            "env": [{"name": "PYTHONPATH", "value": "/code"}],
            "resources": {"requests": {"cpu": f"{ranks_per_pod * MILLICORES_PER_RANK}m"}},
            "volumeMounts": [{"name": "code", "mountPath": "/code"}],
        }
        return role(container=container, volumes=[{"name": "code", "configMap": {"name": "code"}}])

    async def _is_armed(self, pod, *, preloads):
        """Wait until a failure would keep the pod, and its next process has done its imports."""

        async def holds():
            found = await self._client.get(Pod, pod, self._namespace)
            return json.loads(found.metadata.annotations.get("trainop/order") or "{}").get("hold")

        await eventually(holds, PATIENCE)
        if preloads:
            script = "until test -e /tmp/preloaded; do sleep 0.2; done"
            await self._exec(pod, "timeout", str(PATIENCE), "sh", "-c", script)

    async def _kill(self, pod, attempt):
        """Have the last rank killed, and return when it was. The log is followed, as it may go."""
        pattern = re.compile(rf"killed: attempt {attempt} rank \d+ at (\S+)\n".encode())
        log = self._client.logs(pod, self._namespace, follow=True, tail_lines=1)
        async with asyncio.timeout(PATIENCE), contextlib.aclosing(log):
            text = await anext(log)
            await self._exec(pod, "touch", "/tmp/kill", check=False)  # it may die with the rank
            while not (found := pattern.search(text)):
                text += await anext(log)
        return float(found[1])

    async def _delete(self, pod):
        began = time.time()
        await self._client.delete(Pod, pod, self._namespace)
        return began

    async def _when(self, pods, step, attempt):
        """Wait until all ranks have made a step in an attempt, and return when the last did."""
        pattern = re.compile(rf"{step}: attempt {attempt} rank (\d+) at (\S+)\n")
        times, deadline = {}, time.monotonic() + PATIENCE
        while True:
            for pod in pods:
                log = await self._log(pod)
                if not (found := pattern.findall(log)):
                    break
                times |= dict(found)
            if len(times) == RANKS:
                return max(map(float, times.values()))
            if time.monotonic() > deadline:
                raise TimeoutError(f"no {step} in attempt {attempt}. The log of {pod} ends:\n{log}")
            await asyncio.sleep(1)

    async def _log(self, pod):
        """Return the end of a log, which is empty while its container does not exist."""
        with contextlib.suppress(ApiError):
            chunks = self._client.logs(pod, self._namespace, "pytorch", tail_lines=500)
            return b"".join([chunk async for chunk in chunks]).decode(errors="replace")
        return ""

    async def _first_process_megabytes(self, pod):
        status = await self._exec(pod, "cat", "/proc/1/status")
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024 / 1e6

    async def _exec(self, pod, *command, check=True):
        where = ("-n", self._namespace, pod, "-c", "pytorch")
        return await self._cluster.kubectl("exec", *where, "--", *command, check=check)

    async def _remove(self, job, pods):
        async def all_are_gone():
            return not await self._client.list(Pod, self._namespace, {JOB_NAME: job})

        await self._cluster.kubectl("delete", "pytorchjob", job, "-n", self._namespace)
        for pod in pods:
            with contextlib.suppress(NotFound):
                await self._client.delete(Pod, pod, self._namespace, grace_seconds=1)
        await eventually(all_are_gone, PATIENCE)


def _command(launcher):
    return [launcher, "/code/recovery_rank.py"]
