"""Runs one pod, from its first init container to its deletion."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from kubeloop import Client, Conflict, Invalid, KubeError, NotFound
from trainop.local.addresses import LOOPBACK
from trainop.local.container import ContainerRunner, PodContext, timestamp
from trainop.local.launch import Launcher
from trainop.local.objects import RawPod

# The grace period that a kubelet gives a force-deleted pod.
_MIN_GRACE_SECONDS = 2
_RETRY_SECONDS = 0.5


class PodRunner:
    """Runs a pod's containers in order, and keeps its status up to date."""

    def __init__(
        self,
        client: Client,
        launcher: Launcher,
        folder: Path,
        *,
        skipped: Collection[str],
        back_off_seconds: float,
        on_line: Callable[[str, bytes], None],
    ) -> None:
        self._client = client
        self._pod = pod = launcher.pod
        self._volumes = launcher.volumes
        self._skipped = skipped
        self._changed = asyncio.Event()
        self._deleted = asyncio.Event()
        self._timers: dict[object, asyncio.TimerHandle] = {}
        self._began, self._start_time = time.monotonic(), timestamp()
        self._initialised = self._stopping = self._deadline_exceeded = self._finished = False
        self._conditions: dict[str, dict[str, str]] = {}

        context = PodContext(launcher, folder, back_off_seconds, self._changed.set, on_line)
        policy = pod.spec["restartPolicy"]
        init_policy = "Never" if policy == "Never" else "OnFailure"
        self._init = [
            ContainerRunner(each, each.get("restartPolicy", init_policy), context)
            for each in pod.spec.get("initContainers", ())
        ]
        self._sidecars = [each for each in self._init if each.restart_policy == "Always"]
        self._main = [
            ContainerRunner(each, each.get("restartPolicy", policy), context)
            for each in pod.spec["containers"]
        ]
        self.containers = {each.name: each for each in (*self._init, *self._main)}

    def update(self, pod: RawPod | None) -> None:
        """Act on the pod's latest state. None means that it no longer exists."""
        if pod is not None:
            self._volumes.refresh(pod)
        if pod is None or pod.terminating:
            self._deleted.set()
            grace = pod.metadata.deletion_grace_period_seconds if pod else 0
            self._stop(grace or _MIN_GRACE_SECONDS)
        elif deadline := pod.spec.get("activeDeadlineSeconds"):
            self._schedule_once(
                ("deadline", deadline), self._began + deadline - time.monotonic(), self._on_deadline
            )

    async def run(self) -> None:
        """Run the pod. Return once it has been deleted and its processes have exited."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_status_updated())
                await self._run_containers()
                self._finished = True
                self._changed.set()
        finally:
            for timer in self._timers.values():
                timer.cancel()
        await self._deleted.wait()
        key, uid = self._pod.key, self._pod.metadata.uid
        while True:
            with contextlib.suppress(KubeError):
                with contextlib.suppress(NotFound, Conflict):
                    await self._client.delete(
                        RawPod, key.name, key.namespace, uid=uid, grace_seconds=0
                    )
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def _run_containers(self) -> None:
        async with asyncio.TaskGroup() as sidecars:
            self._initialised = await self._initialise(sidecars)
            if self._initialised:
                async with asyncio.TaskGroup() as tasks:
                    for container in self._main:
                        tasks.create_task(container.run())
            self._stop(self._pod.spec["terminationGracePeriodSeconds"])
            for container in self._sidecars:
                container.stop(signal.SIGTERM)

    async def _initialise(self, sidecars: asyncio.TaskGroup) -> bool:
        """Run the init containers and start the sidecars, in order. Return false if one fails."""
        for container in self._init:
            if container.name in self._skipped:
                container.skip()
            elif container in self._sidecars:
                task = sidecars.create_task(container.run())
                await container.started.wait()
                if task.done():
                    return False
            else:
                await container.run()
                if container.exit_code != 0:
                    return False
        return True

    def _on_deadline(self) -> None:
        if not self._stopping:
            self._deadline_exceeded = True
            self._stop(self._pod.spec["terminationGracePeriodSeconds"])

    def _stop(self, grace_seconds: float) -> None:
        """Send SIGTERM, and SIGKILL after the grace period. Sidecars are stopped last."""
        if not self._stopping:
            self._stopping = True
            for container in self.containers.values():
                if container not in self._sidecars or not self._initialised:
                    container.stop(signal.SIGTERM)
        self._schedule_once(("kill", grace_seconds), grace_seconds, self._kill)

    def _kill(self) -> None:
        for container in self.containers.values():
            container.stop(signal.SIGKILL)

    def _schedule_once(self, name: object, seconds: float, action: Callable[[], None]) -> None:
        if name not in self._timers and not self._finished:
            self._timers[name] = asyncio.get_running_loop().call_later(max(seconds, 0), action)

    async def _keep_status_updated(self) -> None:
        key, uid = self._pod.key, self._pod.metadata.uid
        while True:
            self._changed.clear()
            was_last = self._finished
            patch = {"metadata": {"uid": uid}, "status": self._status()}
            try:
                await self._client.patch(
                    RawPod, key.name, patch, key.namespace, "status", "strategic"
                )
            except (NotFound, Conflict, Invalid):
                return  # it is gone, or somebody else has declared it finished
            except KubeError:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if was_last:
                return
            await self._changed.wait()

    def _phase(self) -> str:
        if self._finished:
            succeeded = not self._deadline_exceeded and all(
                each.exit_code == 0 for each in self._main
            )
            return "Succeeded" if succeeded else "Failed"
        return "Running" if all(each.has_run for each in self._main) else "Pending"

    def _status(self) -> dict[str, Any]:
        ready = all(each.running for each in (*self._sidecars, *self._main))
        holds = {"Initialized": self._initialised, "ContainersReady": ready, "Ready": ready}
        status = {
            "phase": self._phase(),
            "startTime": self._start_time,
            "hostIP": LOOPBACK,
            "podIP": LOOPBACK,
            "conditions": [self._condition(name, value) for name, value in holds.items()],
            "initContainerStatuses": [each.status() for each in self._init],
            "containerStatuses": [each.status() for each in self._main],
        }
        if self._finished and self._deadline_exceeded:
            status["reason"] = "DeadlineExceeded"
            status["message"] = "Pod was active on the node longer than the specified deadline"
        return status

    def _condition(self, name: str, holds: bool) -> dict[str, str]:
        if self._conditions.get(name, {}).get("status") != str(holds):
            changed = {"status": str(holds), "lastTransitionTime": timestamp()}
            self._conditions[name] = {"type": name, **changed}
        return self._conditions[name]
