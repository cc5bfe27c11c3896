"""The order in which the policies have their say."""

from datetime import datetime
from typing import Any

from trainop.jobs.model.resolve import ResolvedJob
from trainop.jobs.planner import cleanup, conditions, dead_nodes, scaling, suspension, timeouts
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey, survey
from trainop.jobs.planner.container_restarts import count_container_restarts
from trainop.jobs.planner.counts import count_replicas
from trainop.jobs.planner.failures import judge_failures
from trainop.jobs.planner.inputs import Observed
from trainop.jobs.planner.plan import Plan
from trainop.jobs.planner.restarts import restart_for_scheduler
from trainop.jobs.planner.templates import replace_outdated
from trainop.jobs.planner.waiting import explain_wait
from trainop.jobs.render.events import exit_events
from trainop_api import Attempt, JobStatus

# In order of precedence: each runs only if none before it has ended the job.
_POLICIES = (
    timeouts.check_deadline,
    judge_failures,
    restart_for_scheduler,
    timeouts.check_stall,
    timeouts.check_startup,
    dead_nodes.relax_avoidance,
    replace_outdated,
)


def plan_job(job: ResolvedJob, seen: Observed, now: datetime) -> Plan:
    """Return what to save and do next."""
    draft = Draft(job, seen, now)
    before = draft.status
    if before.ending and before.observed_generation is None:
        cleanup.clean_up(draft, before.ending)  # it finished under another operator
        return draft.plan

    if not before.ending:
        _open(draft)
        if job.policy.suspend or seen.was_suspended:
            suspension.suspend(draft)
        else:
            _run(draft)
    if ending := draft.status.ending:
        draft.update(waiting=None)
        cleanup.wind_down(draft, ending)
        cleanup.clean_up(draft, ending)
        scaling.finish_scale_down(draft)
    dead_nodes.free_stuck_names(draft)
    return _seal(draft, before)


def _open(draft: Draft) -> None:
    job, status = draft.job, draft.status
    draft.update(
        conditions=conditions.created_first(
            status.conditions, job.kind.name, job.name, draft.stamp
        ),
        restarts=status.restarts or 0,
        counted_restarts=status.counted_restarts or 0,
    )


def _run(draft: Draft) -> None:
    job = draft.job
    if draft.status.holds("Suspended"):
        suspension.resume(draft)
    if draft.status.attempt is None and not _begin(draft):
        return
    if draft.latest_attempt != draft.attempt.number:
        draft.update_attempt(number=draft.latest_attempt)
    if draft.status.start_time is None and (draft.seen.pods or not draft.seen.gate.hold):
        draft.update(start_time=draft.stamp)

    if draft.attempt.draining and not draft.seen.pods:
        draft.update_attempt(draining=None)
    scaling.note_resize(draft)
    found = survey(draft)
    count_container_restarts(draft, found)
    draft.plan.events += exit_events(job, [(each.name, 0) for each in found.just_succeeded])
    if found.has_succeeded:
        draft.finish("Succeeded", job.kind.message(job, "Succeeded"))
    for policy in _POLICIES:
        if not draft.status.ending:
            policy(draft, found)
    if not draft.status.ending:
        _note_running(draft, found)
        scaling.remove_unwanted(draft)
        scaling.create_missing(draft, found)
        explain_wait(draft, found)
    count_replicas(draft, found)


def _begin(draft: Draft) -> bool:
    """Open the first attempt, or fail a job that has no pods and can get none."""
    job = draft.job
    draft.update(attempt=Attempt(number=0), defaults=job.defaults)
    if job.stored.status.holds("Suspended") and any(pod.terminating for pod in draft.seen.pods):
        draft.update_attempt(draining=True)  # another operator's suspension deleted them
    if job.obstacles and not draft.seen.pods and not any(job.replicas()):
        draft.finish("Failed", f"Job {job.name} has failed because {job.obstacles[0]}")
    return not draft.status.ending


def _note_running(draft: Draft, found: Survey) -> None:
    """Return to Running once the pods that were replaced all run again."""
    if draft.attempt.draining or found.failed:
        return
    ledgers = draft.ledgers.values()
    if any(each.recovering - each.started - each.succeeded - each.abandoned for each in ledgers):
        return
    for ledger in ledgers:
        ledger.recovering.clear()
    if found.is_running:
        draft.enter("Running", draft.job.kind.message(draft.job, "Running"))
        if draft.attempt.came_up and draft.attempt.steady_since is None:
            draft.update_attempt(steady_since=draft.stamp)


def _seal(draft: Draft, before: JobStatus) -> Plan:
    job, plan = draft.job, draft.plan
    draft.update(observed_generation=job.stored.metadata.generation)
    if draft.status.attempt and not before.ending and not draft.attempt.draining:
        draft.update_attempt(roles={name: draft.ledgers[name].record() for name in job.roles})
    plan.status = job.kind.present(job, draft.status)
    plan.progress_only = not plan.events and _settled(plan.status) == _settled(before)
    # Nothing rests on a job's first status, so its first pods need not wait for that write.
    first = before.attempt is None and not draft.seen.pods and plan.status.defaults is None
    plan.save_first = not plan.progress_only and not (first and plan.create_pods)
    return plan


def _settled(status: JobStatus) -> dict[str, Any]:
    """Return the status without what merely tracks pods on their way up or down."""
    progress: dict[str, Any] = {
        "replica_statuses": True,
        "ready": True,
        "ready_replicas": True,
        "waiting": {"message"},
        "attempt": {"roles": {"__all__": {"started"}}},
    }
    return status.model_dump(exclude=progress)
