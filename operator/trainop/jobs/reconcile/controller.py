"""One pass over one job: observe, plan, save, apply."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any

from kubeloop import Conflict, Controller, Event, KubeError, Manager, NotLeader
from trainop.jobs.model.kind import Kind
from trainop.jobs.model.resolve import ResolvedJob, blueprint_of
from trainop.jobs.model.settings import Settings
from trainop.jobs.planner import plan_job
from trainop.jobs.planner.plan import Plan
from trainop.jobs.reconcile.apply import Writer
from trainop.jobs.reconcile.companion import Attach, Companion
from trainop.jobs.reconcile.crd_guard import CrdGuard
from trainop.jobs.reconcile.errors import error_event
from trainop.jobs.reconcile.observe import Observer
from trainop.jobs.reconcile.runtime_state import LONGEST_RETRY_SECONDS, JobRuntimeState
from trainop.jobs.reconcile.status_schemas import StatusSchemas
from trainop.jobs.render.annotations import annotation_warnings
from trainop.jobs.render.events import child_events, spec_warnings
from trainop_api import Job, Waiting, WaitingReason

PROGRESS_INTERVAL = timedelta(seconds=1)
CACHE_BEHIND_SECONDS = 0.5
BURST = 8
"""With this many jobs due or under way, pods go before a status on which nothing rests."""
PLANNED_ON_THE_LOOP = 2000
"""A job of more pods is planned on a thread, since the Lease is renewed on this loop."""


def add_job_controller(
    manager: Manager,
    kind: Kind,
    settings: Settings | None = None,
    attach: Attach | None = None,
    workers: int = 16,
    schemas: StatusSchemas | None = None,
) -> tuple[Controller[Any], CrdGuard]:
    """Have `manager` run the jobs of one kind."""
    jobs = manager.controller(
        kind.model,
        name=kind.controller_name,
        workers=workers,
        max_retry_seconds=LONGEST_RETRY_SECONDS,
    )
    guard = CrdGuard(jobs, schemas or StatusSchemas(manager.client))
    manager.task(guard.run, leader_only=False)
    manager.needs(kind.model, "get", "delete")
    companions = attach(kind, jobs) if attach else ()
    engine = _Engine(manager, jobs, kind, settings or Settings(), companions, guard)
    jobs.reconciler(engine.reconcile)
    return jobs, guard


class _Engine:
    def __init__(
        self,
        manager: Manager,
        jobs: Controller[Any],
        kind: Kind,
        settings: Settings,
        companions: Sequence[Companion],
        guard: CrdGuard,
    ) -> None:
        self._now, self._jobs, self._kind = manager.now, jobs, kind
        self._settings, self._companions = settings, companions
        self._client, self._guard = manager.client, guard
        self._observer = observer = Observer(manager, jobs, kind)
        self._writer = Writer(
            manager.client, jobs, observer.pods, observer.services, settings, companions
        )

    async def reconcile(self, stored: Job) -> None:
        if not self._kind.is_ours(stored):
            return
        memory = self._observer.memory(stored)
        if not stored.status.ending and await self._guard.holds_jobs():
            memory.pruned_version = stored.metadata.resource_version
            self._observer.warn_once(stored, Event("CrdOutdated", self._guard.advice, True))
            return
        if memory.pruned_version == stored.metadata.resource_version:
            # etcd may still hold what the wrong CRD hid, and the cache hears of no change.
            stored = await self._client.get(self._kind.model, stored.key.name, stored.key.namespace)
        try:
            await self._run(stored, memory)
        except (Conflict, NotLeader):
            raise
        except Exception as error:
            await self._show_error(stored, memory, error)
            raise
        if memory.error:
            self._jobs.enqueue(stored.key)  # to take it out of the status
        memory.failing_since = memory.error = None

    async def _run(self, stored: Job, memory: JobRuntimeState) -> None:
        pods = self._observer.pods.of(stored)
        has_pods = stored.status.attempt is not None or bool(pods)
        children = chain(self._observer.services.of(stored), pods)
        job = blueprint_of(self._kind, stored, self._settings, has_pods=has_pods, children=children)
        plan = await self._plan(job, memory)
        # Timers are set here, not returned, so that an error's back-off cannot outlast one.
        for moment in (plan.wake_at, memory.listener and memory.listener.next_read):
            if moment:
                self._jobs.enqueue(stored.key, after=(moment - self._now()).total_seconds())
        if await self._writer.find_any(job, plan.presumed_lost):
            self._jobs.enqueue(stored.key, after=CACHE_BEHIND_SECONDS)
            return

        if plan.save_first:
            await self._save(job, plan, memory)
        for event in (*plan.notices, *_new_annotation_warnings(job, memory)):
            self._observer.warn_once(stored, event)
        errors = await self._sync_companions(job, plan)
        errors += await self._writer.remove(job, plan)
        await self._create(job, plan, memory)
        if plan.create_pods and not plan.save_first and self._jobs.load >= BURST:
            self._jobs.enqueue(stored.key, after=PROGRESS_INTERVAL.total_seconds(), urgent=False)
        elif not plan.save_first and not plan.delete_job:
            await self._save(job, plan, memory)
        if errors:
            raise errors[0]

    async def _plan(self, job: ResolvedJob, memory: JobRuntimeState) -> Plan:
        seen = await self._observer.observe(job, memory, self._companions)
        while True:
            if max(job.size, len(seen.pods)) > PLANNED_ON_THE_LOOP:
                plan = await asyncio.to_thread(plan_job, job, seen, self._now())
            else:
                plan = plan_job(job, seen, self._now())
            if plan.ask_nodes:
                nodes = await self._observer.read_nodes(job.stored, plan.ask_nodes)
                seen = replace(seen, nodes={**seen.nodes, **nodes})
            elif seen.refusal and not plan.incomplete:
                memory.forget_refusal()
                seen = replace(seen, refusal=None)
            else:
                return plan

    async def _save(self, job: ResolvedJob, plan: Plan, memory: JobRuntimeState) -> None:
        stored, now = job.stored, self._now()
        if plan.status == stored.status:
            return
        if plan.progress_only and memory.saved_at and now < memory.saved_at + PROGRESS_INTERVAL:
            left = min(memory.saved_at + PROGRESS_INTERVAL - now, PROGRESS_INTERVAL)
            self._jobs.enqueue(stored.key, after=left.total_seconds())
            return
        warnings = []
        if stored.status.observed_generation != stored.metadata.generation:
            others = (event for each in self._companions for event in each.warnings(job))
            warnings = [
                each for each in (*spec_warnings(job), *others) if each not in memory.warned
            ]
        saved = await self._jobs.set_status(stored, plan.status)
        if saved.status.observed_generation is None:
            self._guard.note_pruned_write()
            raise Conflict(f"the CRD {self._guard.crd} changed during the reconcile")
        for event in (*warnings, *plan.events):
            self._jobs.record(saved, event)
        memory.warned.update(warnings)
        memory.saved_at = now

    async def _show_error(self, stored: Job, memory: JobRuntimeState, error: Exception) -> None:
        """Put a lasting error on the job, since its owner cannot read the operator's log."""
        now = self._now()
        memory.failing_since = memory.failing_since or now
        if (event := error_event(error, now - memory.failing_since)) is None:
            return
        if memory.error is None:
            self._jobs.record(stored, event)
        # The next plan puts this in the status, unless it is the planning that fails.
        memory.error = event.message
        shown, reason = stored.status.waiting, WaitingReason.RECONCILE_FAILING.value
        explained = shown and (shown.reason == reason or isinstance(error, KubeError))
        if not (explained or stored.status.ending):
            waiting = Waiting(reason=reason, message=event.message, since=now)
            with suppress(KubeError):
                status = stored.status.model_copy(update={"waiting": waiting})
                await self._jobs.set_status(stored, status)

    async def _sync_companions(self, job: ResolvedJob, plan: Plan) -> list[Exception]:
        wanted = not (plan.status.ending or plan.status.holds("Suspended") or plan.reset_companions)
        errors = []
        for companion in self._companions:
            try:
                await companion.sync(job, wanted=wanted)
            except Exception as error:  # raised once the rest of the pass is done
                errors.append(error)
        return errors

    async def _create(self, job: ResolvedJob, plan: Plan, memory: JobRuntimeState) -> None:
        if plan.create_pods or plan.create_services:
            created = await self._writer.create(job, plan)
            memory.created_pods += created.pods
            memory.created_services += created.services
            before = memory.shown
            if created.refusal:
                memory.note_refusal(created.refusal, self._now(), passing=created.passing)
                memory.deletes_what_it_creates = created.labels_removed
            else:
                memory.forget_refusal()
            shown = memory.shown
            if created.event and shown and (before is None or before.message != shown.message):
                self._jobs.record(job.stored, created.event)
            if plan.more_to_create or before or created.refusal or created.found:
                self._jobs.enqueue(job.stored.key, after=CACHE_BEHIND_SECONDS * created.found)
            if plan.more_to_create and not created.refusal:
                return
        for kind, made in (("Pod", memory.created_pods), ("Service", memory.created_services)):
            for event in child_events("Create", kind, made):
                self._jobs.record(job.stored, event)
            made.clear()


def _new_annotation_warnings(job: ResolvedJob, memory: JobRuntimeState) -> list[Event]:
    """Check annotations that were edited. Those that came with the spec are checked with it."""
    before, memory.annotations = memory.annotations, job.stored.metadata.annotations
    return [] if before in (None, memory.annotations) else list(annotation_warnings(job))
