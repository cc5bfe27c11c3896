"""The reconcile of one job. Start reading the engine here."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kubeloop import Controller, Manager
from trainop.jobs.model.kind import Kind, ResolvedJob
from trainop.jobs.model.resolve import resolve_job
from trainop.jobs.model.settings import Settings
from trainop.jobs.model.state import JobState
from trainop.jobs.model.status import load_state
from trainop.jobs.planner import plan_job
from trainop.jobs.planner.inputs import Observed
from trainop.jobs.planner.plan import Plan
from trainop.jobs.reconcile.children import ChildWriter
from trainop.jobs.reconcile.companion import Attach, Companion
from trainop.jobs.reconcile.context import ReconcileContext
from trainop.jobs.reconcile.crd_guard import CrdGuard
from trainop.jobs.reconcile.errors import reporting_errors
from trainop.jobs.reconcile.execute import PlanExecutor
from trainop.jobs.reconcile.job_logs import JobLogs
from trainop.jobs.reconcile.log_reader import LogReader
from trainop.jobs.reconcile.node_monitor import NodeMonitor
from trainop.jobs.reconcile.observe import Observer
from trainop.jobs.reconcile.references import with_reference
from trainop.jobs.reconcile.runtime_state import LONGEST_RETRY_SECONDS
from trainop.jobs.reconcile.status_schemas import StatusSchemas
from trainop.jobs.reconcile.status_writer import StatusWriter
from trainop.jobs.reconcile.supervisors import SupervisorMonitor
from trainop_api import Job

MAX_PODS_PLANNED_ON_THE_LOOP = 2000
"""A job with more pods is planned on a thread, so that the loop can renew the Lease meanwhile."""


class Shared:
    """What the controllers of all kinds have only once."""

    def __init__(self, manager: Manager, schemas: StatusSchemas | None = None) -> None:
        self.schemas = schemas or StatusSchemas(manager.client)
        self.nodes = NodeMonitor(manager)
        self.logs = LogReader(manager.client)
        self.supervisors = SupervisorMonitor(manager)


class JobReconciler:
    """Reconciles the jobs of one kind."""

    def __init__(
        self,
        manager: Manager,
        jobs: Controller[Any],
        kind: Kind,
        settings: Settings,
        companions: Sequence[Companion],
        guard: CrdGuard,
        shared: Shared,
    ) -> None:
        self._jobs, self._kind, self._settings = jobs, kind, settings
        self._client, self._now, self._guard = manager.client, manager.now, guard
        logs = JobLogs(manager, shared.logs, settings)
        self.observer = observer = Observer(
            manager, jobs, kind, companions, logs, shared.nodes, shared.supervisors
        )
        children = ChildWriter(
            manager.client, observer.pods, observer.services, settings, companions
        )
        statuses = StatusWriter(jobs, guard, companions)
        self._executor = PlanExecutor(manager.client, statuses, children, companions, logs)

    async def reconcile(self, cached: Job) -> None:
        """Resolve the job, observe its pods, plan, and execute the plan."""
        if not self._kind.is_ours(cached):
            return
        runtime = self.observer.runtime_state(cached)
        with ReconcileContext(self._jobs, cached, runtime, self._now) as context:
            stored = await self._guard.read_unpruned(context)
            if stored is None:
                return
            async with reporting_errors(context, stored):
                stored = await with_reference(self._client, context, self._kind, stored)
                pods, services = self.observer.children(stored)
                job = resolve_job(self._kind, stored, self._settings, pods=pods, services=services)
                state = load_state(job)
                observed = self.observer.observe(context, job)
                plan = await self._plan(context, job, state, observed)
                context.run_again_at(plan.next_run)
                await self._executor.execute(context, job, observed.pods, plan.actions)

    async def _plan(
        self, context: ReconcileContext, job: ResolvedJob, state: JobState, observed: Observed
    ) -> Plan:
        """Call the planner, and call it again for as long as it asks to have nodes read."""
        while True:
            if len(observed.pods) > MAX_PODS_PLANNED_ON_THE_LOOP:
                result = await asyncio.to_thread(plan_job, job, state, observed, self._now())
            else:
                result = plan_job(job, state, observed, self._now())
            if isinstance(result, Plan):
                return result
            nodes = await self.observer.read_nodes(context, result.nodes)
            observed = replace(observed, nodes={**observed.nodes, **nodes})


def add_job_controller(
    manager: Manager,
    kind: Kind,
    settings: Settings | None = None,
    attach: Attach | None = None,
    workers: int = 16,
    shared: Shared | None = None,
) -> tuple[Controller[Any], CrdGuard]:
    """Have `manager` run the jobs of one kind."""
    jobs = manager.controller(
        kind.model,
        name=kind.controller_name,
        workers=workers,
        when=lambda old, new: reconciler.observer.needs_reconcile(old, new),
        max_retry_seconds=LONGEST_RETRY_SECONDS,
        fair=True,
        warn_on_failure=False,  # `reporting_errors` does that, once an error has lasted.
    )
    shared = shared or Shared(manager)
    guard = CrdGuard(manager.client, kind, jobs, shared.schemas)
    manager.task(guard.run, leader_only=False)
    manager.needs(kind.model, "get", "delete")
    companions = attach(kind, jobs) if attach else ()
    settings = settings or Settings()
    reconciler = JobReconciler(manager, jobs, kind, settings, companions, guard, shared)
    jobs.reconciler(reconciler.reconcile)
    return jobs, guard
