"""Runs a round whenever the cluster changes, and patches the sizes that it decides."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from kubeloop import Conflict, Controller, Event, KubeError, Manager, NotFound
from trainop.jobs import Kind, ResolvedJob, resolve_job
from trainop.scheduling.capacity.cluster import Resize
from trainop.scheduling.capacity.pacing import Pacer
from trainop.scheduling.capacity.survey import OVERDUE, Snapshot, survey
from trainop.scheduling.capacity.watched import AnyNode, AnyPod
from trainop.scheduling.hpa import HorizontalPodAutoscaler
from trainop_api import Job

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 0.5
"""Lets a burst of changes, such as the pods of a new job, be planned for at once."""
_REST = 4
"""Between rounds, this many times the CPU time of the last: planning gets a fifth of a CPU."""
_ECHO_SECONDS = 30.0
_PATCHES_AT_ONCE = 8


class Autoscaler:
    """Watches nodes and all pods from the moment that it is made, and acts only on the leader."""

    def __init__(self, manager: Manager, max_load: float, cooldown: float) -> None:
        self._manager = manager
        self._pacer = Pacer(max_load, cooldown)
        self._controllers: dict[Kind, Controller[Any]] = {}
        self._changed = asyncio.Event()
        self._patching = asyncio.Semaphore(_PATCHES_AT_ONCE)
        self._planning_took = 0.0
        self._nodes = manager.cache(AnyNode, all_namespaces=True)
        self._pods = manager.cache(
            AnyPod, fields={"status.phase!": "Succeeded"}, all_namespaces=True
        )
        self._hpas = manager.cache(HorizontalPodAutoscaler)
        self._nodes.on_change(self._wake_if_it_matters)
        self._pods.on_change(self._wake_if_it_matters)
        self._hpas.on_change(self._wake_if_it_matters)
        manager.task(self._next_round, every=_SETTLE_SECONDS)
        self._changed.set()

    def add_kind(self, kind: Kind, controller: Controller[Any]) -> None:
        """Take a kind's jobs into account, and resize those that ask for it."""
        self._controllers[kind] = controller
        controller.cache.on_change(self._wake_if_it_matters)
        if kind.has_scale:
            self._manager.needs(kind.model, "patch", subresource="scale")

    def _wake_if_it_matters(self, old: Any, new: Any) -> None:
        if old is None or new is None or _essence(old) != _essence(new):
            self._changed.set()

    async def _next_round(self) -> None:
        await asyncio.sleep(_REST * self._planning_took)
        due = self._pacer.next_round or float("inf")
        with suppress(TimeoutError):  # Time alone ends cool-downs, and makes pods overdue.
            async with asyncio.timeout(min(due - time.monotonic(), OVERDUE.total_seconds())):
                await self._changed.wait()
        await asyncio.sleep(_SETTLE_SECONDS)
        self._changed.clear()
        decisions = await self.decide(self._snapshot())
        async with asyncio.TaskGroup() as group:
            for job, resize in decisions:
                group.create_task(self._resize(job, resize))

    def _snapshot(self) -> Snapshot:
        jobs = [
            resolve_job(kind, job)
            for kind, controller in self._controllers.items()
            for job in controller.cache.all()
        ]
        targets = {hpa.target for hpa in self._hpas.all()}
        return Snapshot(jobs, self._pods.all(), self._nodes.all(), targets, self._manager.now())

    async def decide(self, seen: Snapshot) -> list[tuple[ResolvedJob, Resize]]:
        """Return the resizes that are due. The work is done in a thread, to keep the loop free."""

        def work() -> list[Resize]:
            began = time.thread_time()
            resizes = self._pacer.decide(survey(seen), time.monotonic())
            self._planning_took = time.thread_time() - began
            return resizes

        resizes = await asyncio.to_thread(work)
        jobs = {job.stored.metadata.uid: job for job in seen.jobs}
        return [(jobs[resize.job], resize) for resize in resizes]

    async def _resize(self, job: ResolvedJob, resize: Resize) -> None:
        """Patch the size that was planned from, and wait until the next round would see it."""
        controller = self._controllers[job.kind]
        try:
            async with self._patching:
                await self._patch(job, resize)
        except (Conflict, NotFound):
            self._changed.set()
            return
        except KubeError as error:
            log.warning("%s %s cannot be resized: %s", job.kind.name, job.stored.key, error)
            message = f"Error scaling from {resize.before} to {resize.after}: {error}"
            controller.record(job.stored, Event("FailedScale", message, warning=True))
            self._pacer.resized(resize.job, time.monotonic())
            return
        self._pacer.resized(resize.job, time.monotonic())
        controller.record(job.stored, _event(job, resize))
        with suppress(TimeoutError):
            async with asyncio.timeout(_ECHO_SECONDS):
                while self._unedited(job):  # noqa: ASYNC110 - a rare wait of a few milliseconds.
                    await asyncio.sleep(0.05)

    async def _patch(self, job: ResolvedJob, resize: Resize) -> None:
        latest = self._unedited(job)
        if latest is None:
            raise Conflict(f"{job.stored.key} changed meanwhile")
        patch = {
            "metadata": {"resourceVersion": latest.metadata.resource_version},
            "spec": {"replicas": resize.after},
        }
        client = self._manager.client
        await client.patch(job.kind.model, job.name, patch, job.namespace, subresource="scale")

    def _unedited(self, job: ResolvedJob) -> Job | None:
        """Return the cached job, if its spec is still the one in `job`."""
        latest: Job | None = self._controllers[job.kind].cache.get(job.stored.key)
        then = job.stored.metadata
        if latest and (latest.metadata.uid, latest.metadata.generation) == (
            then.uid,
            then.generation,
        ):
            return latest
        return None


def _essence(obj: AnyNode | AnyPod | HorizontalPodAutoscaler | Job) -> object:
    """Return a value that changes only when a plan could."""
    meta = obj.metadata
    if isinstance(obj, AnyPod):
        return obj.spec, obj.finished, obj.unplaced_because, meta.deletion_timestamp
    if isinstance(obj, AnyNode):
        return obj.spec, obj.status, meta.labels
    if isinstance(obj, HorizontalPodAutoscaler):
        return obj.target
    waiting = obj.status.waiting and obj.status.waiting.reason
    return meta.generation, meta.labels, meta.annotations, obj.status.state, waiting


def _event(job: ResolvedJob, resize: Resize) -> Event:
    role = job.elasticity.role if job.elasticity else ""
    why = "; ".join(resize.reasons.values())
    return Event(
        "ScaledUp" if resize.after > resize.before else "ScaledDown",
        f"Scaled {role} from {resize.before} to {resize.after}: {why}",
    )
