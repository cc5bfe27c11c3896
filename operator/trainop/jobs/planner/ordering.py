"""Puts a plan's actions in the order that makes it safe to kill the operator between any two."""

from collections.abc import Iterator
from dataclasses import replace

from trainop.jobs.model.state import JobPhase, JobState
from trainop.jobs.model.status import differs, differs_only_in_progress, to_status
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.plan import (
    Action,
    CheckProgress,
    DeleteJob,
    DeletePods,
    DeleteServices,
    ForgetCreateFailure,
    GiveOrders,
    ReadFailureLogs,
    SaveStatus,
    StopPods,
    SyncCompanions,
    VerifyPodsGone,
    WarnOnce,
)


def order_actions(builder: PlanBuilder, before: JobState) -> Iterator[Action]:
    """Yield the actions. A status that records a decision is saved before anything acts on it.

    Two kinds of status record no decision, and are saved last so that pods need not wait for the
    write: one in which only counts have changed, and a new job's first.
    """
    if builder.logs_to_read and not builder.state.finished:
        yield ReadFailureLogs(builder.logs_to_read)
    if builder.check_progress:
        yield CheckProgress(builder.job.node_lost_after)
    if builder.presumed_gone:
        yield VerifyPodsGone(builder.presumed_gone)
    status = to_status(builder.job, builder.state)
    if not (builder.events or differs(builder.job, status)):
        yield from changes(builder)
        return
    progress_only = not builder.events and differs_only_in_progress(builder.job, status)
    creates_pods = bool(builder.batch and builder.batch.pods)
    is_new = not (before.has_attempt or builder.observed.pods or builder.state.defaults)
    save = SaveStatus(status, builder.events, needs_replan=not _only_starts_up(builder))
    if progress_only or (is_new and creates_pods):
        yield from changes(builder)
        if not builder.delete_job:
            yield replace(save, progress_only=progress_only, deferrable=creates_pods)
    else:
        yield save
        yield from changes(builder)


def _only_starts_up(builder: PlanBuilder) -> bool:
    """Tell whether nothing has happened to the job yet, other than that its pods start and run."""
    state, attempt = builder.state, builder.attempt
    if state.phase not in (JobPhase.CREATED, JobPhase.RUNNING) or builder.job.generation > 1:
        return False
    ended = any(role.replacing or role.succeeded for role in attempt.roles.values())
    return not (ended or attempt.draining or attempt.incident or state.last_failure)


def changes(builder: PlanBuilder) -> Iterator[Action]:
    """Yield every action but those on the status. Deletions go first, since they free quota."""
    if builder.warnings:
        yield WarnOnce(builder.warnings)
    idle = builder.state.finished or builder.state.phase is JobPhase.SUSPENDED
    yield SyncCompanions(wanted=not (idle or builder.recreate_companions))
    if builder.orders:
        yield GiveOrders(builder.orders)
    if builder.pods_to_stop:
        yield StopPods(builder.pods_to_stop)
    if builder.pods_to_delete:
        yield from _deletions(builder)
    if builder.services_to_delete:
        yield DeleteServices(builder.services_to_delete)
    if builder.pods_to_force_delete:
        yield DeletePods(builder.pods_to_force_delete, force=True)
    if builder.delete_job:
        yield DeleteJob()
    if builder.batch:
        yield builder.batch
    elif builder.observed.create_failure and not builder.needs_creates:
        yield ForgetCreateFailure()


def _deletions(builder: PlanBuilder) -> Iterator[DeletePods]:
    """Delete pods, those that a gang restart ends with `stopGraceSeconds` if that is shorter."""
    attempt, grace = builder.attempt, builder.job.failure_policy.stop_grace_seconds
    ends_attempt = attempt.draining or attempt.barrier_since
    if grace is None or not ends_attempt or builder.state.phase is not JobPhase.RESTARTING:
        yield DeletePods(builder.pods_to_delete)
        return
    grace = max(grace, 1)  # With 0, the API server would not wait for the processes to end.
    slow = [p for p in builder.pods_to_delete if p.spec.termination_grace_period_seconds > grace]
    quick = [p for p in builder.pods_to_delete if p.spec.termination_grace_period_seconds <= grace]
    if slow:
        yield DeletePods(slow, grace_seconds=grace)
    if quick:
        yield DeletePods(quick)
