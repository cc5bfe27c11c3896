"""One pass over one job: observe, plan, save, apply."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any

from kubeloop import Controller, Manager
from trainop.jobs.apply import Writer
from trainop.jobs.blueprint import Blueprint, blueprint_of
from trainop.jobs.companions import Attach, Companion
from trainop.jobs.kind import Kind
from trainop.jobs.memory import Memory
from trainop.jobs.notices import child_events, spec_warnings
from trainop.jobs.observe import Observer
from trainop.jobs.plan import Plan
from trainop.jobs.planner import plan_job
from trainop.jobs.settings import Settings
from trainop_api import Job

PROGRESS_INTERVAL = timedelta(seconds=1)
CACHE_BEHIND_SECONDS = 0.5
BURST = 8
"""With this many jobs due or under way, pods go before a status on which nothing rests."""
PLANNED_ON_THE_LOOP = 2000
"""A job of more pods is planned on a thread, since the Lease is renewed on this loop."""


def add_job_controller(
    manager: Manager,
    kind: Kind[Any],
    settings: Settings | None = None,
    attach: Attach | None = None,
    workers: int = 16,
) -> Controller[Any]:
    """Have `manager` run the jobs of one kind."""
    jobs = manager.controller(kind.model, name=kind.controller_name, workers=workers)
    manager.needs(kind.model, "get", "delete")
    companions = attach(kind, jobs) if attach else ()
    jobs.reconciler(_Engine(manager, jobs, kind, settings or Settings(), companions).reconcile)
    return jobs


class _Engine:
    def __init__(
        self,
        manager: Manager,
        jobs: Controller[Any],
        kind: Kind[Any],
        settings: Settings,
        companions: Sequence[Companion],
    ) -> None:
        self._now, self._jobs, self._kind = manager.now, jobs, kind
        self._settings, self._companions = settings, companions
        self._observer = observer = Observer(manager, jobs, kind)
        self._writer = Writer(
            manager.client, jobs, observer.pods, observer.services, settings, companions
        )

    async def reconcile(self, stored: Job) -> None:
        if not self._kind.is_ours(stored):
            return
        pods = self._observer.pods.of(stored)
        has_pods = stored.status.attempt is not None or bool(pods)
        children = chain(self._observer.services.of(stored), pods)
        job = blueprint_of(self._kind, stored, self._settings, has_pods=has_pods, children=children)
        memory = self._observer.memory(stored)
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
        errors = await self._sync_companions(job, plan)
        errors += await self._writer.remove(job, plan)
        await self._create(job, plan, memory)
        if plan.create_pods and not plan.save_first and self._jobs.load >= BURST:
            self._jobs.enqueue(stored.key, after=PROGRESS_INTERVAL.total_seconds(), urgent=False)
        elif not plan.save_first and not plan.delete_job:
            await self._save(job, plan, memory)
        if errors:
            raise errors[0]

    async def _plan(self, job: Blueprint[Any], memory: Memory) -> Plan:
        seen = await self._observer.observe(job, memory, self._companions)
        while True:
            if max(job.size, len(seen.pods)) > PLANNED_ON_THE_LOOP:
                plan = await asyncio.to_thread(plan_job, job, seen, self._now())
            else:
                plan = plan_job(job, seen, self._now())
            if plan.ask_nodes:
                nodes = await self._observer.read_nodes(job.stored, memory, plan.ask_nodes)
                seen = replace(seen, nodes={**seen.nodes, **nodes})
            elif seen.refusal and not plan.incomplete:
                memory.forget_refusal()
                seen = replace(seen, refusal=None)
            else:
                return plan

    async def _save(self, job: Blueprint[Any], plan: Plan, memory: Memory) -> None:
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
        await self._jobs.set_status(stored, plan.status, events=[*warnings, *plan.events])
        memory.warned.update(warnings)
        memory.saved_at = now

    async def _sync_companions(self, job: Blueprint[Any], plan: Plan) -> list[Exception]:
        wanted = not (plan.status.ending or plan.status.holds("Suspended") or plan.reset_companions)
        errors = []
        for companion in self._companions:
            try:
                await companion.sync(job, wanted=wanted)
            except Exception as error:  # raised once the rest of the pass is done
                errors.append(error)
        return errors

    async def _create(self, job: Blueprint[Any], plan: Plan, memory: Memory) -> None:
        if plan.create_pods or plan.create_services:
            created = await self._writer.create(job, plan)
            memory.created_pods += created.pods
            memory.created_services += created.services
            before = memory.shown
            if created.refusal:
                memory.note_refusal(created.refusal, self._now(), passing=created.passing)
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
