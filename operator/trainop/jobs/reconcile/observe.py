"""Gathers what the planner needs to know about a job, and wakes the job when that changes."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from kubeloop import Controller, Event, Forbidden, Key, Manager, NotFound, Owned, for_each
from trainop.jobs.model.kind import Kind
from trainop.jobs.model.labels import ANY_JOB, JOB_NAME
from trainop.jobs.model.objects import Node, Pod, Service
from trainop.jobs.model.resolve import ResolvedJob
from trainop.jobs.planner.inputs import Gate, Observed, Output
from trainop.jobs.reconcile.companion import Companion
from trainop.jobs.reconcile.runtime_state import JobRuntimeState
from trainop.jobs.reconcile.stall_probe import StallProbe
from trainop_api import Job

log = logging.getLogger(__name__)

SECONDS_PER_POD = 0.0002
"""A pass costs time in proportion to the job's size, so a larger job gathers changes for longer."""


class Observer:
    """Reads for the jobs of one kind."""

    def __init__(self, manager: Manager, jobs: Controller[Any], kind: Kind) -> None:
        self._manager, self._jobs, self._kind = manager, jobs, kind
        self._memories: dict[str, JobRuntimeState] = {}
        self.pods: Owned[Pod] = self._owns(Pod)
        self.services: Owned[Service] = self._owns(Service)
        manager.needs(Pod, "get", subresource="log")
        manager.needs(Node, "get")
        jobs.cache.on_change(self._job_changed)
        self.pods.cache.on_change(self._child_changed)
        self.services.cache.on_change(self._child_changed)

    def memory(self, job: Job) -> JobRuntimeState:
        uid = job.metadata.uid
        if (memory := self._memories.get(uid)) is None:
            memory = JobRuntimeState.recalled(job.status, self._manager.now())
            if self._jobs.cache.get(job.key) is not None:  # else nothing would remove it
                self._memories[uid] = memory
        return memory

    def warn_once(self, job: Job, event: Event) -> bool:
        """Record an event unless this process already has, and tell whether it was new."""
        warned = self.memory(job).warned
        if is_new := event not in warned:
            warned.add(event)
            self._jobs.record(job, event)
        return is_new

    async def observe(
        self, job: ResolvedJob, memory: JobRuntimeState, companions: Sequence[Companion]
    ) -> Observed:
        """Return the job's children from the cache. Only a stall timeout makes this a request."""
        output = await self._listen(job, memory)
        live = self._is_live(job.stored)
        gates = (companion.gate(job) for companion in companions if live)
        return Observed(
            pods=self.pods.of(job.stored),
            services=self.services.of(job.stored),
            departed=dict(memory.departed),
            exits=dict(memory.exits),
            gate=next(filter(None, gates), Gate()),
            refusal=memory.refusal,
            error=memory.error,
            output=output,
            was_suspended=memory.was_suspended,
        )

    async def read_nodes(self, job: Job, nodes: Iterable[str]) -> dict[str, bool]:
        """Tell which nodes are there and Ready. Without the right to ask, all are."""
        ready = dict.fromkeys(nodes, True)

        async def read(name: str) -> None:
            try:
                ready[name] = (await self._manager.client.get(Node, name)).ready
            except NotFound:
                ready[name] = False

        for _, error in await for_each(list(ready), read, give_up=True):
            if not isinstance(error, Forbidden):
                raise error
            message = "The operator may not get nodes, so it cannot tell that one is down"
            if self.warn_once(job, Event("NodesUnreadable", message, warning=True)):
                log.warning(message)
        return ready

    async def _listen(self, job: ResolvedJob, memory: JobRuntimeState) -> Output:
        status, now = job.stored.status, self._manager.now()
        if not job.failure_policy.stall_timeout_seconds or status.ending or job.policy.suspend:
            memory.listener = None
            return Output()
        memory.listener = memory.listener or StallProbe(self._manager.client, now)
        return await memory.listener.listen(job, self.pods.of(job.stored), now)

    def _owns(self, model: type[Any]) -> Owned[Any]:
        verbs = ("create", "delete", "get", "patch")
        return self._jobs.owns(model, labels=ANY_JOB, when=lambda *_: False, verbs=verbs)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new is None:
            self._memories.pop(old.metadata.uid if old else "", None)
            return
        memory = self.memory(new)
        memory.note_job(new, suspend=self._kind.run_policy(new).suspend)
        if not self._is_live(new):
            memory.forget_pods()
        if old and old.metadata.generation != new.metadata.generation:
            memory.retry_now(self._manager.now())

    def _child_changed(self, old: Pod | Service | None, new: Pod | Service | None) -> None:
        if old and not new and (job := self._named_by(old)):  # a name or quota may have come free
            if not (memory := self.memory(job)).deletes_what_it_creates:
                memory.retry_now(self._manager.now())
            self._wake(job)
        for child in (old, new):
            if child and (job := self._jobs.owner_of(child)):
                if not isinstance(old, Service) and not isinstance(new, Service):
                    self._pod_changed(job, old, new)
                self._wake(job, is_new=old is None)
                return

    def _pod_changed(self, job: Job, old: Pod | None, new: Pod | None) -> None:
        """Keep what the planner may need. This runs on standbys too, which never reconcile."""
        if not self._is_live(job):
            return
        memory = self.memory(job)
        memory.note_pod(old, new)
        for pod in (old, new):
            if pod and pod.status.container_statuses:
                memory.note_exits(pod, self._manager.now())

    def _is_live(self, job: Job) -> bool:
        return not (job.status.ending or self._kind.run_policy(job).suspend)

    def _named_by(self, child: Pod | Service) -> Job | None:
        name = child.metadata.labels.get(JOB_NAME, "")
        return self._jobs.cache.get(Key(child.metadata.namespace, name))

    def _wake(self, job: Job, *, is_new: bool = False) -> None:
        if not (self.pods.cache.synced and self.services.cache.synced):
            return
        if job.status.conditions:
            pause = min((job.status.wanted_replicas or 0) * SECONDS_PER_POD, 1)
            self._jobs.enqueue(job.key, after=pause)
        else:  # Its first pass arranges the next one itself, and the children it made are no news.
            self._jobs.enqueue(job.key, after=1, urgent=not is_new)
