"""The autoscaler's loop: plans a round whenever the cluster changes, and patches `/scale`."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from kubeloop import Conflict, Controller, Event, KubeError, Manager, NotFound, for_each
from trainop.jobs import Kind, ResolvedJob, resolve_job
from trainop.scheduling.capacity.model import Resize
from trainop.scheduling.capacity.pacing import Pacer
from trainop.scheduling.capacity.slim_objects import AnyNode, AnyPod
from trainop.scheduling.capacity.snapshot import STUCK_TERMINATING, Snapshot, cluster_state
from trainop.scheduling.hpa import HorizontalPodAutoscaler
from trainop_api import Job

log = logging.getLogger(__name__)

_DEBOUNCE_SECONDS = 0.5
"""A round waits this long, so that it covers a burst of changes such as the pods of a new job."""
_PAUSE_FACTOR = 4
"""The pause after a round, as a multiple of its CPU time. It caps planning at a fifth of a CPU."""
_CACHE_WAIT_SECONDS = 30.0
_PATCHES_AT_ONCE = 8


class Autoscaler:
    """Resizes elastic jobs. Standbys watch all nodes and pods too, but only the leader acts."""

    def __init__(self, manager: Manager, max_load: float, cooldown: float) -> None:
        self._manager = manager
        self._pacer = Pacer(max_load, cooldown)
        self._controllers: dict[Kind, Controller[Any]] = {}
        self._changed = asyncio.Event()
        self._planning_cpu_seconds = 0.0
        self._nodes = manager.cache(AnyNode, all_namespaces=True)
        self._pods = manager.cache(
            AnyPod, fields={"status.phase!": "Succeeded"}, all_namespaces=True
        )
        self._hpas = manager.cache(HorizontalPodAutoscaler)
        self._nodes.on_change(self._on_change)
        self._pods.on_change(self._on_change)
        self._hpas.on_change(self._on_change)
        manager.task(self._next_round, every=_DEBOUNCE_SECONDS)
        self._changed.set()

    def add_kind(self, kind: Kind, controller: Controller[Any]) -> None:
        """Take a kind's jobs into account, and resize those that ask for it."""
        self._controllers[kind] = controller
        controller.cache.on_change(self._on_change)
        if kind.has_scale:
            self._manager.needs(kind.model, "patch", subresource="scale")

    def _on_change(self, old: Any, new: Any) -> None:
        if old is None or new is None or _planning_fields(old) != _planning_fields(new):
            self._changed.set()

    async def _next_round(self) -> None:
        """Wait until something has changed or a timer is due, then plan and resize."""
        await asyncio.sleep(_PAUSE_FACTOR * self._planning_cpu_seconds)
        due = self._pacer.next_round or float("inf")
        # No watch event says that a cool-down has ended, or that a terminating pod is now stuck.
        timeout = min(due - time.monotonic(), STUCK_TERMINATING.total_seconds())
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._changed.wait()
        await asyncio.sleep(_DEBOUNCE_SECONDS)
        self._changed.clear()
        await self._apply(await self.decide(await self._snapshot()))

    async def _snapshot(self) -> Snapshot:
        """Copy the caches at one moment. Resolving thousands of jobs is then left to a thread."""
        stored = [
            (kind, job) for kind, each in self._controllers.items() for job in each.cache.all()
        ]
        pods, nodes = self._pods.all(), self._nodes.all()
        targets = {hpa.target for hpa in self._hpas.all()}
        jobs = await asyncio.to_thread(lambda: [resolve_job(kind, job) for kind, job in stored])
        return Snapshot(jobs, pods, nodes, targets, self._manager.now())

    async def decide(self, snapshot: Snapshot) -> list[tuple[ResolvedJob, Resize]]:
        """Return the resizes that are due. The work is done in a thread, to keep the loop free."""

        def work() -> list[Resize]:
            began = time.thread_time()
            resizes = self._pacer.decide(cluster_state(snapshot), time.monotonic())
            self._planning_cpu_seconds = time.thread_time() - began
            return resizes

        resizes = await asyncio.to_thread(work)
        jobs = {job.stored.metadata.uid: job for job in snapshot.jobs}
        return [(jobs[resize.job], resize) for resize in resizes]

    async def _apply(self, decisions: list[tuple[ResolvedJob, Resize]]) -> None:
        """Make the resizes, and wait until the caches show them to the next round."""
        patched: list[ResolvedJob] = []

        async def apply_one(decision: tuple[ResolvedJob, Resize]) -> None:
            job, resize = decision
            if await self._resize(job, resize):
                patched.append(job)

        await for_each(decisions, apply_one, at_once=_PATCHES_AT_ONCE)
        with suppress(TimeoutError):
            async with asyncio.timeout(_CACHE_WAIT_SECONDS):
                while any(map(self._cached_if_unedited, patched)):  # noqa: ASYNC110 - rare and short
                    await asyncio.sleep(0.05)

    async def _resize(self, job: ResolvedJob, resize: Resize) -> bool:
        """Patch one job, emit an event, and return whether the patch succeeded."""
        controller = self._controllers[job.kind]
        try:
            await self._patch(job, resize)
        except (Conflict, NotFound):
            self._changed.set()
            return False
        except KubeError as error:
            log.warning("%s %s cannot be resized: %s", job.kind.name, job.stored.key, error)
            message = f"Error scaling from {resize.before} to {resize.after}: {error}"
            controller.record(job.stored, Event("FailedScale", message, warning=True))
            self._pacer.start_cooldown(resize.job, time.monotonic())
            return False
        self._pacer.start_cooldown(resize.job, time.monotonic())
        controller.record(job.stored, _event(job, resize))
        return True

    async def _patch(self, job: ResolvedJob, resize: Resize) -> None:
        """Set the new size, or raise `Conflict` if the spec has changed since it was planned."""
        latest = self._cached_if_unedited(job)
        if latest is None:
            raise Conflict(f"{job.stored.key} changed during planning")
        patch = {
            "metadata": {"resourceVersion": latest.metadata.resource_version},
            "spec": {"replicas": resize.after},
        }
        client = self._manager.client
        await client.patch(job.kind.model, job.name, patch, job.namespace, subresource="scale")

    def _cached_if_unedited(self, job: ResolvedJob) -> Job | None:
        """Return the cached job, if its spec is still the one in `job`."""
        latest: Job | None = self._controllers[job.kind].cache.get(job.stored.key)
        if latest is None:
            return None
        now, then = latest.metadata, job.stored.metadata
        return latest if (now.uid, now.generation) == (then.uid, then.generation) else None


def _planning_fields(obj: AnyNode | AnyPod | HorizontalPodAutoscaler | Job) -> object:
    """Return the fields that can affect a plan. A change to any other starts no round."""
    meta = obj.metadata
    if isinstance(obj, AnyPod):
        return obj.spec, obj.finished, obj.pending_reason, meta.deletion_timestamp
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
