"""Watches a job's pods and services, and gathers what the planner needs to know."""

import logging
from collections.abc import Iterable, Sequence, Set
from typing import Any, TypeVar

from kubeloop import Controller, Event, Forbidden, Key, Manager, NotFound, Owned, Requeue, for_each
from trainop.jobs.model.kind import Kind, ResolvedJob
from trainop.jobs.model.labels import ANY_JOB, JOB_NAME
from trainop.jobs.model.objects import Node, Pod, Service
from trainop.jobs.planner.inputs import DownNode, GangStatus, LogActivity, Observed
from trainop.jobs.reconcile import node_monitor
from trainop.jobs.reconcile.companion import Companion
from trainop.jobs.reconcile.context import ReconcileContext, debounce_seconds
from trainop.jobs.reconcile.job_logs import JobLogs
from trainop.jobs.reconcile.node_monitor import NodeMonitor
from trainop.jobs.reconcile.runtime_state import JobRuntimeState
from trainop.jobs.reconcile.stall_probe import probe_interval
from trainop.jobs.reconcile.status_writer import DEFERRED_SECONDS
from trainop.jobs.reconcile.supervisors import SupervisorMonitor
from trainop_api import Job

log = logging.getLogger(__name__)

C = TypeVar("C", Pod, Service)

DEBOUNCE_SECONDS_WHILE_STARTING = 0.05


def _debounce(job: Job, old: Pod | Service | None, new: Pod | Service | None) -> Requeue:
    """Say how soon to reconcile a job after one of its pods or services has changed.

    A reconcile takes time in proportion to the job's size, so a larger job waits longer, to gather
    more changes. So does any job for a pod that is starting, which changes several times in a row.
    A job with no status yet has had its next reconcile scheduled by its first, so the events from
    its own new pods get low priority.
    """
    if not job.status.conditions:
        return Requeue(after=1) if old else Requeue(after=DEFERRED_SECONDS, urgent=False)
    seconds = debounce_seconds(job.status.wanted_replicas or 0)
    is_starting = old is None or (isinstance(old, Pod) and old.status.phase == "Pending")
    has_ended = new is None or new.terminating or (isinstance(new, Pod) and new.finished)
    if is_starting and not has_ended:
        seconds = max(seconds, DEBOUNCE_SECONDS_WHILE_STARTING)
    return Requeue(after=seconds)


def _depends_on_nodes(job: ResolvedJob) -> bool:
    attempt = job.stored.status.attempt
    return bool(job.node_lost_after or (attempt and attempt.incident))


class Observer:
    """Does all the reading for the jobs of one kind. Its listeners run on standbys too."""

    def __init__(
        self,
        manager: Manager,
        jobs: Controller[Any],
        kind: Kind,
        companions: Sequence[Companion],
        logs: JobLogs,
        nodes: NodeMonitor,
        supervisors: SupervisorMonitor,
    ) -> None:
        self._manager, self._jobs, self._kind, self._companions = manager, jobs, kind, companions
        self._logs, self._nodes, self._supervisors = logs, nodes, supervisors
        self._runtime_states: dict[str, JobRuntimeState] = {}
        self.pods, self.services = self._owns(Pod), self._owns(Service)
        self.services.cache.on_change(self._retry_creates_after_deletion)
        nodes.on_change(self._nodes_changed)
        jobs.cache.on_change(self._job_changed)
        self.pods.cache.on_change(self._pod_changed)

    def runtime_state(self, job: Job) -> JobRuntimeState:
        uid = job.metadata.uid
        if (runtime := self._runtime_states.get(uid)) is None:
            runtime = JobRuntimeState()
            runtime.creates.restore(job.status, self._manager.now())
            if self._jobs.cache.get(job.key) is not None:  # else nothing would remove it
                self._runtime_states[uid] = runtime
        return runtime

    def needs_reconcile(self, old: Job | None, new: Job | None) -> bool:
        """Tell whether a change of a job is news. Most of our own status writes are not."""
        runtime = self._runtime_states.get(new.metadata.uid) if new else None
        return not (old and new and runtime and runtime.is_own_write(old, new))

    def children(self, job: Job) -> tuple[Sequence[Pod], Sequence[Service]]:
        """Return the job's pods and services from the cache."""
        return self.pods.of(job), self.services.of(job)

    def observe(self, context: ReconcileContext, job: ResolvedJob) -> Observed:
        """Return the planner's input. It waits for no request."""
        runtime, (pods, services) = context.runtime, self.children(job.stored)
        now = context.now()
        companions = self._companions if self._should_run(job.stored) else ()
        gang_statuses = (companion.gang_status(job, pods) for companion in companions)
        return Observed(
            pods=pods,
            services=services,
            departed=dict(runtime.pods.departed),
            exits=dict(runtime.pods.exits),
            gang=next(filter(None, gang_statuses), GangStatus()),
            create_failure=runtime.creates.failure,
            error=runtime.error,
            logs=self._log_activity(context, job, pods),
            failure_logs=runtime.failure_logs.observed(now),
            down_nodes=self._down_nodes(context, job, pods),
            progressing=runtime.progressing(now),
            supervisors=self._supervisors.contacts(context, job, pods),
            orders_refused=runtime.orders_refused,
            was_suspended=runtime.was_suspended,
        )

    async def read_nodes(self, context: ReconcileContext, nodes: Iterable[str]) -> dict[str, bool]:
        """Tell which nodes exist and are Ready. Without permission to get nodes, assume all are."""
        ready = dict.fromkeys(nodes, True)

        async def read(name: str) -> None:
            try:
                ready[name] = (await self._manager.client.get(Node, name)).ready
            except NotFound:
                ready[name] = False

        for _, error in await for_each(list(ready), read, give_up=True):
            if not isinstance(error, Forbidden):
                raise error
            message = (
                "The operator has no permission to get nodes, so it cannot tell if one is down"
            )
            if context.warn_once([Event("NodesUnreadable", message, warning=True)]):
                log.warning(message)
        return ready

    def _log_activity(
        self, context: ReconcileContext, job: ResolvedJob, pods: Sequence[Pod]
    ) -> LogActivity:
        if probe_interval(job) and self._should_run(job.stored):
            return self._logs.probe(context, job, pods)
        context.runtime.stall_probe = None
        return LogActivity()

    def _down_nodes(
        self, context: ReconcileContext, job: ResolvedJob, pods: Sequence[Pod]
    ) -> dict[str, DownNode]:
        """Ask the watch of nodes, for a job that has a failure policy or waits for a culprit."""
        if not _depends_on_nodes(job):
            return {}
        used = {pod.spec.node_name for pod in pods if pod.spec.node_name and not pod.finished}
        if used and job.node_lost_after and self._nodes.forbidden:
            context.warn_once([node_monitor.NO_PERMISSION])
        return self._nodes.down(used)

    def _nodes_changed(self, nodes: Set[str] | None) -> None:
        """Reconcile the jobs that have a pod on these nodes, or on any."""
        for job in self._jobs.cache.all():
            used = (pod.spec.node_name for pod in self.pods.of(job) if not pod.finished)
            if any(used) if nodes is None else not nodes.isdisjoint(used):
                self._jobs.enqueue(job.key, urgent=nodes is not None)

    def _owns(self, model: type[C]) -> Owned[C]:
        verbs = ("create", "delete", "get", "patch")
        return self._jobs.owns(model, labels=ANY_JOB, requeue=_debounce, verbs=verbs)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new is None:
            if gone := self._runtime_states.pop(old.metadata.uid if old else "", None):
                for link in gone.supervisors.values():
                    link.close()
            return
        runtime = self.runtime_state(new)
        runtime.record_suspension(new, suspend=self._kind.run_policy(new).suspend)
        if not self._should_run(new):
            runtime.stop_running()
        if old and old.metadata.generation != new.metadata.generation:
            runtime.creates.retry_now(self._manager.now())

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Record how a pod ended, since it may be deleted before the job is reconciled."""
        if not self._runtime_states:  # All kinds see every pod, and this one has no jobs.
            return
        self._retry_creates_after_deletion(old, new)
        job = (old and self._jobs.owner_of(old)) or (new and self._jobs.owner_of(new))
        if not job or not self._should_run(job):
            return
        history = self.runtime_state(job).pods
        history.record_change(old, new)
        for pod in (old, new):
            if pod and pod.status.container_statuses:
                history.record_exits(pod, self._manager.now())

    def _retry_creates_after_deletion(self, old: C | None, new: C | None) -> None:
        """Wake the job that a deleted child is labelled with, as its name or quota is now free.

        The child may belong to an earlier job of the same name, so `owns` would not do this.
        """
        if new is not None or old is None:
            return
        key = Key(old.metadata.namespace, old.metadata.labels.get(JOB_NAME, ""))
        if (job := self._jobs.cache.get(key)) is None:
            return
        if not (creates := self.runtime_state(job).creates).own_deletions:
            creates.retry_now(self._manager.now())
        if not job.controls(old):
            self._jobs.enqueue(key, after=_debounce(job, old, new).after)

    def _should_run(self, job: Job) -> bool:
        return not (job.status.ending or self._kind.run_policy(job).suspend)
