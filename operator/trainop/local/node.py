"""A node that schedules every pod to itself, and runs its containers as local processes."""

import asyncio
import contextlib
import functools
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any

from kubeloop import Conflict, Invalid, Key, KubeError, Manager, NotFound
from kubeloop.envtest import ControlPlane, Process, reserved_port
from trainop.jobs import Kind
from trainop.local import mpi
from trainop.local.addresses import LOOPBACK, Addresses
from trainop.local.config_reader import ConfigReader
from trainop.local.container import ContainerRunner, timestamp
from trainop.local.garbage_collector import collect_garbage
from trainop.local.kubelet import serve_logs
from trainop.local.launch import Launcher, inherited_environment
from trainop.local.objects import RawNode, RawPod, containers_of
from trainop.local.pod import PodRunner
from trainop.local.supervised import announce_port, is_supervised, listening_files
from trainop.local.unsupported import refusals
from trainop.local.volumes import Volumes

NODE_NAME = "local"

OnLine = Callable[[RawPod, str, bytes], None]
"""Called with the pod, the container's name and each line of output, as it is written."""


class LocalNode:
    """Acts as scheduler, kubelet and garbage collector for the jobs of `kinds`.

    `back_off_seconds` is the wait before a container's second restart, as for a kubelet. Each
    PersistentVolumeClaim is a folder under `claims`, which by default goes with the control plane.
    """

    def __init__(
        self,
        control_plane: ControlPlane,
        kinds: Sequence[Kind] = (),
        *,
        back_off_seconds: float = 10,
        on_line: OnLine = lambda *_: None,
        claims: Path | None = None,
    ) -> None:
        self._control_plane = control_plane
        self._client = control_plane.client
        self._folder = control_plane.folder / "node"
        self._claims = claims or self._folder / "claims"
        self._kinds = {kind.name: kind for kind in kinds}
        # These init containers wait for the leader's DNS name, which is not needed on loopback.
        self._skipped_containers = {
            kind.waits_for_leader for kind in kinds if kind.waits_for_leader
        }
        self._back_off_seconds = back_off_seconds
        self._on_line = on_line
        self._accepted_uids: set[str] = set()
        self._runners: dict[str, PodRunner] = {}
        self._ports: dict[tuple[Key, int], int] = {}
        self._reservations = contextlib.ExitStack()
        self._tasks: asyncio.TaskGroup | None = None

    @contextlib.asynccontextmanager
    async def started(self) -> AsyncIterator["LocalNode"]:
        """Run the node for the length of a block. At its end, every process is killed."""
        self._inherited = inherited_environment(self._folder / "bin")
        manager = Manager(self._client)
        self._pods = manager.cache(RawPod)
        self._pods.on_change(self._on_pod_change)
        manager.task(self._run_pods)
        collect_garbage(manager, [kind.model for kind in self._kinds.values()])
        tls = self._control_plane.certificates.server_context(api_server_only=True)
        with self._reservations:
            async with serve_logs(self._container, tls) as port:
                await self._client.create(RawNode, _node(port))
                async with manager.running():
                    yield self

    def process(self, pod: Key, container: str) -> Process | None:
        """Return the process of a container that is running."""
        found = self._container(pod, container)
        return found.process if found else None

    def _container(self, key: Key, name: str) -> ContainerRunner | None:
        pod = self._pods.get(key)
        runner = self._runners.get(pod.metadata.uid) if pod else None
        return runner.containers.get(name) if runner else None

    async def _run_pods(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            try:
                for pod in self._pods.all():
                    self._on_pod_change(None, pod)
                await asyncio.Future()
            finally:
                self._tasks = None

    def _on_pod_change(self, old: RawPod | None, new: RawPod | None) -> None:
        pod = new or old
        if pod is None or self._tasks is None:
            return
        uid = pod.metadata.uid
        if runner := self._runners.get(uid):
            runner.update(new)
        elif new is None:
            self._accepted_uids.discard(uid)
        elif uid not in self._accepted_uids and _can_run_here(new):
            self._accepted_uids.add(uid)
            self._tasks.create_task(self._admit_and_run(new))

    async def _admit_and_run(self, pod: RawPod) -> None:
        if mpi.is_mpi(pod):
            pod = mpi.adapted(pod, self._sockets(pod))
        with reserved_port() if is_supervised(pod) else contextlib.nullcontext() as report_port:
            while True:
                try:
                    roles = await self._admit(pod, report_port)
                    break
                except (NotFound, Conflict, Invalid):
                    return  # it is gone, or another pod has taken its name
                except KubeError:
                    await asyncio.sleep(1)
            if roles is not None:
                bound = pod.model_copy(update={"spec": pod.spec | {"nodeName": NODE_NAME}})
                await self._run(bound, roles, report_port)

    async def _admit(self, pod: RawPod, report_port: int | None) -> list[str] | None:
        """Bind the pod and return its job's roles, or mark it Unschedulable and return None."""
        namespace, name = pod.key
        identity = {"name": name, "uid": pod.metadata.uid}
        if unsupported := refusals(pod.spec, self._skipped_containers):
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            condition["message"] = f"the local node does not support {'; '.join(unsupported)}"
            patch = {"metadata": identity, "status": {"conditions": [condition]}}
            await self._client.patch(RawPod, name, patch, namespace, "status", "strategic")
            return None
        roles = await self._roles(pod)
        if report_port:
            await announce_port(self._client, pod, report_port)
        if not pod.spec.get("nodeName"):
            binding = {"metadata": identity, "target": {"name": NODE_NAME}}
            path = f"/api/v1/namespaces/{namespace}/pods/{name}/binding"
            await self._client.request("POST", path, body=binding)
        return roles

    async def _roles(self, pod: RawPod) -> list[str]:
        owner = pod.metadata.controller
        if owner is None or owner.kind not in self._kinds:
            return []
        kind = self._kinds[owner.kind]
        job = await self._client.get(kind.model, owner.name, pod.metadata.namespace)
        first_pods = (kind.pod_name(owner.name, role, 0) for role in kind.replica_specs(job))
        return [name.removeprefix(f"{owner.name}-").removesuffix("-0") for name in first_pods]

    async def _run(self, pod: RawPod, roles: Sequence[str], report_port: int | None) -> None:
        namespace, uid = pod.metadata.namespace, pod.metadata.uid
        folder = self._folder / uid
        folder.mkdir()
        reader = ConfigReader(self._client, namespace)
        fixed = listening_files(report_port) if report_port else {}
        inherited = self._inherited
        if mpi.is_mpi(pod):
            fixed |= mpi.agent_files(self._sockets(pod))
            inherited = mpi.environment(inherited, folder, self._sockets(pod))
        volumes = Volumes(pod, folder / "volumes", reader, fixed, self._claims)
        runner = self._runners[uid] = PodRunner(
            self._client,
            Launcher(pod, inherited, self._addresses(pod, roles), reader, volumes, folder),
            folder,
            skipped=self._skipped_containers,
            back_off_seconds=self._back_off_seconds,
            on_line=functools.partial(self._on_line, pod),
        )
        latest = self._pods.get(pod.key)
        runner.update(latest if latest and latest.metadata.uid == uid else None)
        await runner.run()
        del self._runners[uid]
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def _sockets(self, pod: RawPod) -> Path:
        """Return the folder in which the pods of one job reach each other's remote shells."""
        owner = pod.metadata.controller
        return self._folder / "shells" / (owner.uid[:8] if owner else "")

    def _addresses(self, pod: RawPod, roles: Sequence[str]) -> Addresses:
        namespace, name = pod.key
        ports = [port for each in containers_of(pod.spec) for port in each.get("ports", ())]
        return Addresses(
            pod=name,
            own_ports={port["containerPort"] for port in ports},
            job=pod.metadata.controller.name if pod.metadata.controller else "",
            namespace=namespace,
            roles=roles,
            port_for=lambda host, port: self._port_for(Key(namespace, host), port),
            kept=mpi.HOST_LISTS if mpi.is_mpi(pod) else Addresses.kept,
        )

    def _port_for(self, host: Key, port: int) -> int:
        if (host, port) not in self._ports:
            self._ports[host, port] = self._reservations.enter_context(reserved_port())
        return self._ports[host, port]


def _can_run_here(pod: RawPod) -> bool:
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
