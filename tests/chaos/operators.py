"""Two replicas of the operator, each started again whenever it ends, as a Deployment would."""

import asyncio
import json
import signal
import sys
from pathlib import Path

from kubeloop.envtest import Process, eventually
from tests.support.operator import HOME, generated_roles, service_account

ROOT = Path(__file__).parents[2]


class Operators:
    def __init__(self, world, proxy, build):
        self.processes = {}
        self._world, self._proxy, self._build = world, proxy, build
        self._folder = world.control_plane.folder / world.namespace
        self._folder.mkdir()
        self._token_file, self._log = self._folder / "token", self._folder / "operator.log"
        self._tokens = 0

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    async def start(self, tasks):
        """Return the tasks that keep the replicas running."""
        control_plane = self._world.control_plane
        self._account = await service_account(control_plane, await generated_roles())
        await control_plane.service_account_token(self._account, HOME)  # This creates the account.
        await self.rotate_token()
        kubeconfig = control_plane.write_kubeconfig(
            user={"tokenFile": str(self._token_file)}, namespace=HOME, server=self._proxy.url
        )
        command = [
            *(sys.executable, "-m", "tests.chaos.instrumented", self._folder, self._build),
            f"--kubeconfig={kubeconfig}",
            f"--namespace={self._world.namespace}",
            f"--leader-election-id={self._world.namespace}",
            "--leader-elect",
            "--enable-scheme=pytorchjob",
            "--metrics-bind-address=127.0.0.1:0",
            "--health-probe-bind-address=127.0.0.1:0",
        ]
        return [tasks.create_task(self._keep_running(command)) for _ in range(2)]

    async def _keep_running(self, command):
        while True:
            async with Process.start(command, log=self._log, cwd=ROOT) as process:
                self.processes[process.pid] = process
                await process.wait()
                del self.processes[process.pid]
            await asyncio.sleep(1)

    async def rotate_token(self):
        """Each token is bound to a Secret, whose deletion makes the API server refuse it."""
        home, call = f"/api/v1/namespaces/{HOME}", self._world.call
        old, self._tokens = f"{self._world.namespace}-{self._tokens}", self._tokens + 1
        new = {"name": f"{self._world.namespace}-{self._tokens}"}
        await call("POST", f"{home}/secrets", {"metadata": new})
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", **new}}
        reply = await call("POST", f"{home}/serviceaccounts/{self._account}/token", {"spec": spec})
        draft = self._token_file.with_suffix(".new")
        draft.write_text(reply["status"]["token"])
        draft.rename(self._token_file)
        await call("DELETE", f"{home}/secrets/{old}")

    async def leader(self, other_than=None):
        """Wait until a living process holds the Lease, and return it."""
        path = f"/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases/{self._world.namespace}"

        async def holder():
            lease = await self._world.call("GET", path)
            process = self.processes.get(int(lease["spec"].get("holderIdentity") or 0))
            return process is not other_than and process

        return await eventually(holder, self._world.patience)

    async def inspect(self, process, question="census"):
        """Return the `census` of a process, or the `versions` in its caches."""
        path = self._folder / f"{process.pid}.json"
        path.write_text(question)
        path.rename(path.with_suffix(".asked"))
        while process.running:
            process.send_signal(signal.SIGUSR1)
            await asyncio.sleep(0.3)
            if path.exists():
                return json.loads(path.read_text())
        raise AssertionError("the operator ended while it was being inspected")
