"""Keeps `status.goodput`. It changes only when the job does, so a steady job costs no write."""

from datetime import datetime

from trainop.jobs.model.state import JobPhase, JobState
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.reports import is_in_place
from trainop_api import Activity, Failure, Goodput

Switch = tuple[Activity | None, datetime]
"""An activity, and when it began."""


def account(builder: PlanBuilder, before: JobState) -> list[Switch]:
    """Close the span of the job's last activity, and return those that began since `before`."""
    state, now = builder.state, builder.timestamp
    if before.finished or (state.goodput is None and state.start_time is None):
        return []
    record, switches = state.goodput or _first_record(before), list[Switch]()
    if record.activity and (failure := _new_failure(state, before)):
        if record.activity == Activity.TRAINING and builder.stalled_since:
            switches.append((Activity.STALLED, builder.stalled_since))
        if record.activity != Activity.RECOVERING:
            switches.append((Activity.RECOVERING, min(failure.time or now, now)))
    for switch in switches:
        record = record.switched(*switch)
    activity, since = _activity(builder, record)
    if activity != record.activity:
        switches.append((activity, since))
        record = record.switched(activity, since)
    state.report_goodput(record)
    return switches


def _first_record(before: JobState) -> Goodput:
    """Begin a record. A job that ran without one is taken to have trained since it last came up."""
    if before.phase is not JobPhase.RUNNING:
        return Goodput()
    running = next(each for each in before.conditions if each.type == JobPhase.RUNNING)
    since = before.attempt.steady_since or running.last_transition_time
    return Goodput().switched(Activity.TRAINING, since) if since else Goodput()


def _new_failure(state: JobState, before: JobState) -> Failure | None:
    if state.attempt.incident:
        return state.attempt.incident.cause.failure
    count, earlier = (each.history[-1].number if each.history else 0 for each in (state, before))
    return state.last_failure if count > earlier else None


def _activity(builder: PlanBuilder, record: Goodput) -> tuple[Activity | None, datetime]:
    """Return what the job is doing, and when it began that if it was doing something else."""
    state, attempt, gang, now = builder.state, builder.attempt, builder.observed.gang, builder.now
    is_queued = not attempt.came_up and (gang.hold_pods or gang.queued or attempt.paused_since)
    if state.finished or state.phase is JobPhase.SUSPENDED or is_queued:
        return None, now
    is_restarting = state.phase is JobPhase.RESTARTING
    has_failed = attempt.incident or (state.history and not state.history[-1].recovered_at)
    if attempt.came_up and not (is_restarting or has_failed):
        if record.activity == Activity.TRAINING:
            return Activity.TRAINING, now
        if began := _training_began(builder):
            return Activity.TRAINING, began
    recovers = is_restarting or record.activity == Activity.RECOVERING
    return Activity.RECOVERING if recovers else Activity.STARTING, now


def _training_began(builder: PlanBuilder) -> datetime | None:
    """Return the time of the first progress if supervisors look for it, and else the present."""
    if not (is_in_place(builder) and builder.job.failure_policy.stall_log_text):
        return builder.now
    reports = (contact.report for contact in builder.observed.supervisors.values())
    ours = (each for each in reports if each and each.attempt == builder.attempt.number)
    return min(filter(None, (each.first_progress_at for each in ours)), default=None)
