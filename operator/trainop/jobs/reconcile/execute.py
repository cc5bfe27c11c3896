"""Takes the actions of a plan, one after the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never

from kubeloop import ApiError, Client, Conflict, Event, NotFound
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner import plan
from trainop.jobs.reconcile.children import BatchResult, ChildWriter
from trainop.jobs.reconcile.companion import Companion
from trainop.jobs.reconcile.context import ReconcileContext
from trainop.jobs.reconcile.job_logs import JobLogs
from trainop.jobs.reconcile.slow_creates import reporting_silence
from trainop.jobs.reconcile.status_writer import StatusWriter
from trainop.jobs.render.annotations import annotation_warnings

CACHE_BEHIND_SECONDS = 0.5
"""How long to give the cache when the API server has an object that it lacks."""


@dataclass(frozen=True)
class PlanExecutor:
    client: Client
    statuses: StatusWriter
    children: ChildWriter
    companions: Sequence[Companion]
    logs: JobLogs

    async def execute(
        self,
        context: ReconcileContext,
        job: ResolvedJob,
        pods: Sequence[Pod],
        actions: Sequence[plan.Action],
    ) -> None:
        """Take the actions in order.

        A failed status write stops the rest, since they depend on it. A failed deletion or
        companion does not: the first such error is raised at the end, to have the job retried.
        """
        errors: list[Exception] = []
        more_to_create = False
        if not any(isinstance(action, plan.ReadFailureLogs) for action in actions):
            context.runtime.failure_logs.waiting_since = None
        for action in actions:
            match action:
                case plan.VerifyPodsGone(replicas):
                    if await self.children.reclaim_any(job, replicas):
                        context.run_again_in(CACHE_BEHIND_SECONDS)
                        return
                case plan.SaveStatus():
                    await self.statuses.save(context, job, action)
                case plan.WarnOnce(events):
                    context.warn_once(events)
                case plan.ReadFailureLogs(runs):
                    self.logs.read_failures(context, runs)
                case plan.CheckProgress(seconds):
                    self.logs.check_progress(context, job, pods, seconds)
                case plan.SyncCompanions(wanted):
                    errors += await self._sync_companions(job, pods, wanted=wanted)
                case plan.GiveOrders(orders):
                    errors += await self.children.give_orders(context, orders)
                case plan.StopPods(stopped):
                    errors += await self.children.stop_pods(context, stopped)
                case plan.DeletePods(deleted, force, grace_seconds):
                    grace = 0 if force else grace_seconds
                    errors += await self.children.delete_pods(context, deleted, grace)
                case plan.DeleteServices(services):
                    errors += await self.children.delete_services(context, services)
                case plan.DeleteJob():
                    errors += await self._delete_job(context, job)
                case plan.CreateReplicas():
                    more_to_create = await self._create(context, job, action)
                case plan.ForgetCreateFailure():
                    context.runtime.creates.reset()
                case _:
                    assert_never(action)
        if not (more_to_create or context.is_deferred):
            context.emit(*context.runtime.events.take_created())
        _warn_of_edited_annotations(context, job)
        if errors:
            raise errors[0]

    async def _sync_companions(
        self, job: ResolvedJob, pods: Sequence[Pod], *, wanted: bool
    ) -> list[Exception]:
        errors = []
        for companion in self.companions:
            try:
                await companion.sync(job, pods, wanted=wanted)
            except Exception as error:
                errors.append(error)
        return errors

    async def _create(
        self, context: ReconcileContext, job: ResolvedJob, batch: plan.CreateReplicas
    ) -> bool:
        """Create a batch, and back off if it fails. Tell whether the next batch follows at once."""
        result = BatchResult()
        async with reporting_silence(context, result):
            await self.children.create(job, batch, result)
        context.runtime.events.add_created(result.pods, result.services)
        creates, error = context.runtime.creates, result.error
        shown = creates.waiting
        if error:
            creates.record_failure(error.waiting, context.now(), transient=error.transient)
            creates.own_deletions = error.labels_removed
            if creates.waiting and (shown is None or shown.message != creates.waiting.message):
                context.emit(error.event)
        else:
            creates.reset()
        if result.cache_is_behind:
            context.run_again_in(CACHE_BEHIND_SECONDS)
        elif batch.has_more or error or shown:  # The last two change `status.waiting`.
            context.run_again_in(0)
        return batch.has_more and not error

    async def _delete_job(self, context: ReconcileContext, job: ResolvedJob) -> list[Exception]:
        uid = job.stored.metadata.uid
        try:
            await self.client.delete(
                job.kind.model, job.name, job.namespace, uid=uid, propagation="Background"
            )
        except (NotFound, Conflict):
            return []
        except ApiError as error:
            context.emit(Event("FailedDeleteJob", f"Error deleting: {error}", warning=True))
            return [error]
        context.emit(Event("SuccessfulDeleteJob", f"Deleted job: {job.name}"))
        return []


def _warn_of_edited_annotations(context: ReconcileContext, job: ResolvedJob) -> None:
    """Check annotations that were edited. Those that came with the spec are checked with it."""
    runtime = context.runtime
    before, runtime.checked_annotations = runtime.checked_annotations, job.annotations
    if before not in (None, job.annotations):
        context.warn_once(annotation_warnings(job))
