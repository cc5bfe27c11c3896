"""The real operator, as a process of its own, with only the rights that are generated for it.

async with run_operator(control_plane, "--autoclean") as operator:
    ...
    await operator.restart()
    assert (await operator.metrics()).value("trainop_jobs", state="Running") == 1
"""

import asyncio
import contextlib
import functools
import hashlib
import json
import os
import re
import secrets
import signal
import subprocess
import sys

import aiohttp
import yaml
from prometheus_client.parser import text_string_to_metric_families

from kubeloop import AlreadyExists
from kubeloop.envtest import Process, eventually, reserved_port
from trainop.cli.flags import Options, parse
from trainop.cli.rbac import roles
from trainop.kinds import all_kinds

HOME = "kubeflow"
"""The namespace of the service account, and so of the Lease."""

_RBAC = "rbac.authorization.k8s.io"
_MISSING_RIGHT = re.compile(r'.*"system:serviceaccount:[^ ]*" cannot \w+ resource.*')


class Metrics:
    """One scrape."""

    def __init__(self, text):
        self.text = text
        self.samples = [s for f in text_string_to_metric_families(text) for s in f.samples]

    def value(self, name, /, **labels):
        """Sum the samples of that name that have these labels, among others."""
        matching = (s for s in self.samples if labels.items() <= s.labels.items())
        return sum(sample.value for sample in matching if sample.name == name)


class Operator:
    """Its ports and its log stay the same across restarts."""

    def __init__(self, command, env, log_path, metrics_port, health_port):
        self._command = command
        self._env = env
        self._log_path = log_path
        self._running = contextlib.AsyncExitStack()
        self.metrics_port = metrics_port
        self.health_port = health_port
        self.process = None
        self.token = None

    @property
    def log(self):
        """All that it has printed."""
        return self._log_path.read_text(errors="replace")

    @property
    def records(self):
        """The lines of the log that are JSON, parsed."""
        whole_lines = self.log.split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line.startswith("{")]

    async def start(self, *, wait=True):
        """Start it, after `kill` or `stop`, and by default wait until it is ready."""
        await self._running.aclose()
        self.process = await self._running.enter_async_context(
            Process.start(self._command, log=self._log_path, env=self._env)
        )
        if wait:
            await self.ready()

    async def ready(self):
        """Wait until its caches are filled. It may still be a standby."""

        async def is_ready():
            if not self.process.running:
                raise RuntimeError(f"the operator ended:\n{self.log}")
            return await self.probe("/readyz") == 200

        await eventually(is_ready, 120)

    async def kill(self):
        """End it with SIGKILL."""
        if self.process:
            await self.process.stop()
        await self._running.aclose()

    async def stop(self):
        """End it with SIGTERM, and return its exit code."""
        self.process.send_signal(signal.SIGTERM)
        return await self.exit_code()

    async def restart(self):
        """End it with SIGKILL, start it again and wait until it is ready."""
        await self.kill()
        await self.start()

    async def exit_code(self):
        """Wait until it ends."""
        return await asyncio.wait_for(self.process.wait(), 90)

    async def sole_error(self):
        """Wait until it fails, and return the one line that it printed."""
        assert await self.exit_code() == 1
        [line] = self.log.splitlines()
        return json.loads(line)["msg"]

    async def probe(self, path):
        """Return the status code of `/readyz` or `/healthz`, or None if nothing listens."""
        try:
            return (await _get(self.health_port, path))[0]
        except aiohttp.ClientError:
            return None

    async def metrics(self):
        return Metrics((await _get(self.metrics_port, "/metrics"))[1])

    async def is_leader(self):
        return (await self.metrics()).value("leader_election_master_status") == 1


@contextlib.asynccontextmanager
async def run_operator(control_plane, *flags, proxy=None, env=None, rights=None, wait=True):
    """Run `python -m operator` with `flags` for the length of a block.

    Its requests go through `proxy`, a FaultProxy, if there is one. `env` adds to its environment.
    It has the shipped ClusterRole, and what its flags add to that; a request that
    these do not allow fails the test. `rights`, a list of roles, replaces them and that check.
    """
    granted = await generated_roles(*flags, env=env) if rights is None else rights
    account = await service_account(control_plane, granted)
    token = await control_plane.service_account_token(account, HOME)
    kubeconfig = control_plane.write_kubeconfig(
        user={"token": token}, namespace=HOME, server=proxy.url if proxy else None
    )
    async with run_operator_with(kubeconfig, *flags, env=env, wait=wait) as operator:
        operator.token = token
        yield operator
    if rights is None:
        refusal = _MISSING_RIGHT.search(operator.log)
        assert not refusal, f"the generated roles lack a right: {refusal[0]}"


@contextlib.asynccontextmanager
async def run_operator_with(kubeconfig, *flags, env=None, wait=True):
    """Run it as whoever `kubeconfig` names. Its log is shown with a test that fails."""
    log = kubeconfig.with_name(f"operator-{secrets.token_hex(4)}.log")
    log.touch()
    with reserved_port() as metrics_port, reserved_port() as health_port:
        command = [
            *(sys.executable, "-m", "operator", f"--kubeconfig={kubeconfig}"),
            f"--metrics-bind-address=127.0.0.1:{metrics_port}",
            f"--health-probe-bind-address=127.0.0.1:{health_port}",
            *flags,
        ]
        operator = Operator(command, os.environ | (env or {}), log, metrics_port, health_port)
        try:
            await operator.start(wait=wait)
            yield operator
        finally:
            await operator.kill()
            if "PYTEST_CURRENT_TEST" in os.environ:
                print("The operator's log ends:", *operator.log.splitlines()[-60:], sep="\n")


async def generated_roles(*flags, env=None):
    """Return the roles for all namespaces and kinds. With `env`, ask a process that has it."""
    given = parse(flags)
    if env is None:
        named = not {"mpijob", "trainjob"}.isdisjoint(map(str.lower, given.enable_scheme))
        return _roles(given.autoscale, given.register_crds, named)
    extras = [f"--autoscale={given.autoscale}", f"--register-crds={given.register_crds}"]
    command = [sys.executable, "-m", "operator", "rbac", "--namespace=", *extras]
    printed = await asyncio.to_thread(subprocess.check_output, command, env=os.environ | env)
    return list(yaml.safe_load_all(printed))


@functools.cache
def _roles(autoscale, register_crds, named):
    kinds = [kind.name for kind in all_kinds()] if named else ()
    return roles(Options(autoscale=autoscale, register_crds=register_crds, enable_scheme=kinds))


async def service_account(control_plane, granted):
    """Return the name of an account in `HOME` that is bound to these roles and no others."""
    name = f"trainop-{hashlib.sha256(json.dumps(granted).encode()).hexdigest()[:8]}"

    async def create(path, body):
        with contextlib.suppress(AlreadyExists):
            await control_plane.client.request("POST", path, body=body)

    await create("/api/v1/namespaces", {"metadata": {"name": HOME}})
    for role in granted:
        kind, own_name = role["kind"], f"{name}-{role['metadata']['name']}"
        namespace = role["metadata"].get("namespace", HOME) if kind == "Role" else ""
        path = f"/apis/{_RBAC}/v1{namespace and f'/namespaces/{namespace}'}/{kind.lower()}"
        binding = {
            "metadata": {"name": own_name},
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": own_name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": HOME}],
        }
        await create(f"{path}s", {**role, "metadata": {"name": own_name}})
        await create(f"{path}bindings", binding)
        await wait_allowed(control_plane.client, f"{HOME}:{name}", role["rules"][0], namespace)
    return name


async def wait_allowed(client, account, rule, namespace):
    """Wait until the authorizer's cache lets the account `namespace:name` use a rule."""
    attributes = {
        "namespace": namespace,
        "group": rule["apiGroups"][0],
        "resource": rule["resources"][0],
        "verb": rule["verbs"][0],
    }
    spec = {"user": f"system:serviceaccount:{account}", "resourceAttributes": attributes}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"

    async def is_allowed():
        reply = await client.request("POST", path, body={"spec": spec})
        return json.loads(reply)["status"]["allowed"]

    await eventually(is_allowed)


async def _get(port, path):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as reply:
        return reply.status, await reply.text()


async def settle(operator):
    """Wait until no pass is due or under way. One that a timer will bring is not waited for."""

    async def is_settled():
        metrics = await operator.metrics()
        busy = metrics.value("workqueue_depth") + metrics.value("workqueue_unfinished_work_seconds")
        return metrics.value("controller_runtime_reconcile_total") and not busy

    await eventually(is_settled)
