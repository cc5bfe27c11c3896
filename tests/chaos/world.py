"""The users' and the kubelet's side of a run. It talks to the API server past the proxy."""

import asyncio
import collections
import contextlib
import time
from functools import partial

from kubeloop import AlreadyExists, Conflict, Invalid, Key, KubeError, Manager, NotFound
from kubeloop._model.errors import is_outage
from tests.support import jobs
from tests.support.cluster import Cluster
from tests.support.simulated_supervisor import ListeningSupervisor
from trainop.jobs.model.labels import JOB_NAME, ORDER
from trainop.jobs.model.objects import Pod, Service
from trainop_api import PyTorchJob


class World(Cluster):
    """Its writes outlast an outage. Each can be repeated, so one that is done already is fine."""

    def __init__(self, control_plane, namespace, patience):
        super().__init__(control_plane.client, namespace)
        self.control_plane, self.patience = control_plane, patience
        self.last_outage = 0.0
        """When a process was last struck. Patience with a job starts anew then."""
        self.paths = {
            "pytorchjobs": self.jobs,
            "pods": f"{self.core}/pods",
            "services": f"{self.core}/services",
        }
        self.witness = Manager(self.client, namespaces=[namespace])
        self.pod_uids = collections.defaultdict(set)
        """By name, each pod of a job that was ever seen."""
        self.supervisors = {}
        """By the pod's UID, until the pod is deleted."""
        self.overlaps = set()
        """The jobs in which two attempts have had processes at the same time."""
        self._changed = collections.defaultdict(asyncio.Event)
        self._kubelet_work = asyncio.Queue()
        self._jobs = self.witness.cache(PyTorchJob)
        self._jobs.on_change(self._note)
        self._by_job = {}
        for model in (Pod, Service):
            cache = self.witness.cache(model)
            cache.on_change(self._note)
            self._by_job[model] = cache.index(_owner)

    async def call(self, method, path, body=None, **params):
        done_already = {"POST": AlreadyExists, "DELETE": (NotFound, Conflict)}.get(method, ())
        async with asyncio.timeout(self.patience):
            while True:
                try:
                    return await super().call(method, path, body, **params)
                except done_already:
                    return None
                except KubeError as error:
                    if not is_outage(error):
                        raise
                await asyncio.sleep(0.5)

    async def set_status(self, pod, status):
        """Report on this very pod. It may be gone, as a kubelet's may."""
        patch = {"metadata": {"uid": pod.metadata.uid}, "status": status}
        with contextlib.suppress(NotFound, Conflict, Invalid):
            await self.call("PATCH", f"{self.core}/pods/{pod.metadata.name}/status", patch)

    async def start_supervised(self, pod):
        supervisor = self.supervisors[pod.metadata.uid] = ListeningSupervisor(pod.metadata.uid)
        patch = await supervisor.listen(pod.metadata.annotations)
        await self.call("PATCH", f"{self.core}/pods/{pod.metadata.name}", patch)
        await self.set_status(pod, jobs.running() | {"podIP": "127.0.0.1"})

    def exit_command(self, pod, code):
        self.supervisors[pod.metadata.uid].exit(code)
        self._deliver(pod)

    def _deliver(self, pod):
        """Show a supervisor its pod's order, and report its container if that has ended."""
        supervisor, [job] = self.supervisors[pod.metadata.uid], _owner(pod)
        supervisor.follow(pod.metadata.annotations[ORDER])
        supervisor.publish()
        peers = (self.supervisors.get(p.metadata.uid) for p in self.children(Pod, job).values())
        if len({each.attempt for each in peers if each and each.state == "running"}) > 1:
            self.overlaps.add(job)
        if (code := supervisor.container_exit) is not None and not pod.finished:
            self._kubelet_work.put_nowait(partial(self.set_status, pod, jobs.exited(code)))

    async def remove(self, obj):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": obj.metadata.uid}}
        path = f"{self.paths[obj.resource_type.plural]}/{obj.metadata.name}"
        await self.call("DELETE", path, options)

    async def collect(self, name):
        """Delete a job, and then its children as the garbage collector would."""
        await self.call("DELETE", f"{self.jobs}/{name}")
        for model in (Pod, Service):
            for child in self.children(model, name).values():
                await self.remove(child)

    async def run_kubelets(self):
        """Several at a time, as many kubelets would. One alone falls minutes behind under load."""

        async def finish():
            while True:
                await (await self._kubelet_work.get())()

        async with asyncio.TaskGroup() as group:
            for _ in range(16):
                group.create_task(finish())

    def stored(self, name):
        return self._jobs.get(Key(self.namespace, name))

    def children(self, model, name):
        return {child.metadata.name: child for child in self._by_job[model].get(name)}

    async def wait(self, name, check, what):
        """Wait for something true about a job or its children."""
        start = time.monotonic()
        while not (self.stored(name) and check()):
            left = max(start, self.last_outage) + self.patience - time.monotonic()
            assert left > 0, f"waited {self.patience} s for {what}"
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed[name].wait(), left)

    def _note(self, old, new):
        obj = new or old
        if isinstance(obj, Pod) and _owner(obj):
            self.pod_uids[obj.metadata.name].add(obj.metadata.uid)
            if new and new.terminating:
                self._kubelet_work.put_nowait(partial(self.remove, new))
            if old and old.metadata.uid in self.supervisors:
                if new and new.metadata.uid == old.metadata.uid:
                    self._deliver(new)
                else:
                    self.supervisors.pop(old.metadata.uid).close()
        if changed := self._changed.pop(obj.metadata.labels.get(JOB_NAME, obj.key.name), None):
            changed.set()


def _owner(child):
    owner = child.metadata.controller
    return [owner.name] if owner and owner.kind == "PyTorchJob" else []
