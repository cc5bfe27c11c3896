"""A node that takes every pod and runs its containers as processes of this user."""

import asyncio
import contextlib
import functools
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from kubeloop import Conflict, Key, KubeError, Manager, NotFound
from kubeloop.envtest import ControlPlane, Process, reserved_port
from trainop.jobs import Kind
from trainop.local.addresses import LOOPBACK, Addresses
from trainop.local.collector import collect_garbage
from trainop.local.container import Container, timestamp
from trainop.local.kubelet import serve_logs
from trainop.local.launch import Launcher, inherited_environment
from trainop.local.objects import Node, Pod, containers_of
from trainop.local.pod import PodRunner
from trainop.local.sources import Sources
from trainop.local.support import refusals
from trainop.local.volumes import Volumes

NODE_NAME = "local"

OnLine = Callable[[Pod, str, bytes], None]
"""Is given each line of output as it is written, with its pod and its container's name."""


class LocalNode:
    """Plays scheduler, kubelet and garbage collector for the jobs of `kinds`.

    `back_off_seconds` is the wait before a container's second restart, as for a kubelet.
    """

    def __init__(
        self,
        control_plane: ControlPlane,
        kinds: Sequence[Kind] = (),
        *,
        back_off_seconds: float = 10,
        on_line: OnLine = lambda *_: None,
    ) -> None:
        self._control_plane = control_plane
        self._client = control_plane.client
        self._folder = control_plane.folder / "node"
        self._kinds = {kind.name: kind for kind in kinds}
        # Every name already resolves, so there is nothing for these to wait for.
        self._skipped = {kind.waits_for_leader for kind in kinds if kind.waits_for_leader}
        self._back_off_seconds = back_off_seconds
        self._on_line = on_line
        self._taken: set[str] = set()
        self._runners: dict[str, PodRunner] = {}
        self._ports: dict[tuple[Key, int], int] = {}
        self._reservations = contextlib.ExitStack()
        self._tasks: asyncio.TaskGroup | None = None

    @contextlib.asynccontextmanager
    async def started(self) -> AsyncIterator["LocalNode"]:
        """Run the node for the length of a block. At its end, every process is killed."""
        self._inherited = inherited_environment(self._folder / "bin")
        manager = Manager(self._client)
        self._pods = manager.cache(Pod)
        self._pods.on_change(self._changed)
        manager.task(self._run_pods)
        collect_garbage(manager, [kind.model for kind in self._kinds.values()])
        tls = self._control_plane.certificates.server_context(api_server_only=True)
        with self._reservations:
            async with serve_logs(self._container, tls) as port:
                await self._client.create(Node, _node(port))
                async with manager.running():
                    yield self

    def process(self, pod: Key, container: str) -> Process | None:
        """Return the process of a container that is running."""
        found = self._container(pod, container)
        return found.process if found else None

    def _container(self, key: Key, name: str) -> Container | None:
        pod = self._pods.get(key)
        runner = self._runners.get(pod.metadata.uid) if pod else None
        return runner.containers.get(name) if runner else None

    async def _run_pods(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            try:
                for pod in self._pods.all():
                    self._changed(None, pod)
                await asyncio.Future()
            finally:
                self._tasks = None

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or self._tasks is None:
            return
        uid = pod.metadata.uid
        if runner := self._runners.get(uid):
            runner.update(new)
        elif new is None:
            self._taken.discard(uid)
        elif uid not in self._taken and _is_for_us(new):
            self._taken.add(uid)
            self._tasks.create_task(self._take(new))

    async def _take(self, pod: Pod) -> None:
        while True:
            try:
                roles = await self._admit(pod)
                break
            except (NotFound, Conflict):
                return
            except KubeError:
                await asyncio.sleep(1)
        if roles is not None:
            await self._run(
                pod.model_copy(update={"spec": pod.spec | {"nodeName": NODE_NAME}}), roles
            )

    async def _admit(self, pod: Pod) -> list[str] | None:
        """Bind the pod and return its job's roles, or else say why not and return None."""
        namespace, name = pod.key
        identity = {"name": name, "uid": pod.metadata.uid}
        if refused := refusals(pod.spec, self._skipped):
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            condition["message"] = f"the local node refuses {'; '.join(refused)}"
            patch = {"metadata": identity, "status": {"conditions": [condition]}}
            await self._client.patch(Pod, name, patch, namespace, "status", "strategic")
            return None
        roles = await self._roles(pod)
        if not pod.spec.get("nodeName"):
            binding = {"metadata": identity, "target": {"name": NODE_NAME}}
            path = f"/api/v1/namespaces/{namespace}/pods/{name}/binding"
            await self._client.request("POST", path, body=binding)
        return roles

    async def _roles(self, pod: Pod) -> list[str]:
        owner = pod.metadata.controller
        if owner is None or owner.kind not in self._kinds:
            return []
        kind = self._kinds[owner.kind]
        job = await self._client.get(kind.model, owner.name, pod.metadata.namespace)
        return [role.lower() for role in kind.replica_specs(job)]

    async def _run(self, pod: Pod, roles: Sequence[str]) -> None:
        namespace, uid = pod.metadata.namespace, pod.metadata.uid
        folder = self._folder / uid
        folder.mkdir()
        sources = Sources(self._client, namespace)
        volumes = Volumes(pod.spec.get("volumes", ()), folder / "volumes", sources)
        runner = self._runners[uid] = PodRunner(
            self._client,
            Launcher(pod, self._inherited, self._addresses(pod, roles), sources, volumes),
            folder,
            skipped=self._skipped,
            back_off_seconds=self._back_off_seconds,
            on_line=functools.partial(self._on_line, pod),
        )
        latest = self._pods.get(pod.key)
        runner.update(latest if latest and latest.metadata.uid == uid else None)
        await runner.run()
        del self._runners[uid]
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def _addresses(self, pod: Pod, roles: Sequence[str]) -> Addresses:
        namespace, name = pod.key
        ports = [port for each in containers_of(pod.spec) for port in each.get("ports", ())]
        return Addresses(
            pod=name,
            own_ports={port["containerPort"] for port in ports},
            job=pod.metadata.controller.name if pod.metadata.controller else "",
            namespace=namespace,
            roles=roles,
            port_for=lambda host, port: self._port_for(Key(namespace, host), port),
        )

    def _port_for(self, host: Key, port: int) -> int:
        if (host, port) not in self._ports:
            self._ports[host, port] = self._reservations.enter_context(reserved_port())
        return self._ports[host, port]


def _is_for_us(pod: Pod) -> bool:
    return pod.spec.get("nodeName", NODE_NAME) == NODE_NAME and not pod.spec.get("schedulingGates")


def _node(kubelet_port: int) -> dict[str, Any]:
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp()}
    return {
        "metadata": {"name": NODE_NAME, "labels": {"kubernetes.io/hostname": NODE_NAME}},
        "status": {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "conditions": [ready],
        },
    }
