"""Decides what failed pods mean for the job: a restart, its failure, or nothing.

With a gang scope or rules, the failures within a short window are one incident, and only its root
cause decides. Without, each failure decides as it is seen, unless it is only a victim's.
"""

from collections.abc import Sequence

from trainop.jobs.model.roles import Replica
from trainop.jobs.model.state import JobPhase
from trainop.jobs.planner import incidents, restarts
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.dependencies import excuse_victims, excused, failed_for_lack_of_needs
from trainop.jobs.planner.exits import Outcome
from trainop.jobs.planner.failure_rules import FailureAction, apply_rules, matching_rule
from trainop.jobs.planner.in_place.restart import restart_gang
from trainop.jobs.planner.root_cause import (
    failure_order,
    has_culprit,
    lacks_culprit,
    only_waited_for_leader,
    root_cause,
)
from trainop.jobs.render.events import describe_failure, exit_events
from trainop_api import Casualty, FailureCategory


def handle_failures(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Fail the job, restart what failed, or wait for the rest of an incident."""
    job = builder.job
    if not (replicas.failed or builder.attempt.incident):
        return
    too_early, casualties = [], []
    for replica, outcome in replicas.failed:
        casualty = apply_rules(replica, outcome, job.rules_for(replica.role))
        if only_waited_for_leader(builder, replicas, casualty.failure) and not outcome.disrupted:
            too_early.append(_leader_not_running(casualty))
        elif failed_for_lack_of_needs(builder, replicas, replica.role, casualty.failure):
            too_early.append(excused(casualty))
        elif _is_tolerated(builder, replica, outcome, casualty):
            builder.state.replicas(casualty.role).mark_abandoned(casualty.index)
            builder.state.record_failure(casualty.failure)
        else:
            casualties.append(casualty)
    if too_early:
        _restart_or_fail(builder, replicas, too_early, as_one=False)
    only_victims = casualties and lacks_culprit(builder, [each.failure for each in casualties])
    if job.judges_incidents or builder.attempt.incident or only_victims:
        casualties = incidents.collect(builder, replicas, casualties)
    if casualties := excuse_victims(builder, casualties):
        _restart_or_fail(builder, replicas, casualties, as_one=job.judges_incidents)


def _leader_not_running(casualty: Casualty) -> Casualty:
    """Return the failure of a pod that gave up waiting for the leader, which is not counted."""
    why = {"reason": "LeaderNotRunning", "category": FailureCategory.START_FAILURE.value}
    failure = casualty.failure.model_copy(update=why)
    return casualty.model_copy(update={"action": FailureAction.IGNORE.value, "failure": failure})


def _is_tolerated(
    builder: PlanBuilder, replica: Replica, outcome: Outcome, casualty: Casualty
) -> bool:
    """Tell whether the kind lets the job go on without a replica that may not be restarted."""
    job = builder.job
    if casualty.action != FailureAction.FAIL_JOB:
        return False
    if matching_rule(outcome, job.rules_for(replica.role)):  # The user asked for the failure.
        return False
    abandoned = len(builder.state.replicas(casualty.role).abandoned)
    return job.kind.tolerates(job, replica.role, abandoned + 1)


def _restart_or_fail(
    builder: PlanBuilder,
    replicas: ClassifiedReplicas,
    casualties: Sequence[Casualty],
    *,
    as_one: bool,
) -> None:
    """Take each casualty's action as one restart, or `as_one` only that of the root cause."""
    job, cause = builder.job, root_cause(builder, casualties)
    deciding = [cause] if as_one else casualties
    if not _was_taken_down(builder, cause, casualties):
        cause = incidents.say_if_no_culprit(builder, replicas, cause)
        builder.state.record_failure(cause.failure)
        if cause.action == FailureAction.COUNT:
            restarts.blame_node(builder, cause.failure)
    builder.events += exit_events(job, [(c.failure.pod, c.failure.exit_code) for c in casualties])

    if fatal := [each for each in deciding if each.action == FailureAction.FAIL_JOB]:
        cause = root_cause(builder, fatal)
        message = _message(builder, JobPhase.FAILED, cause.role, casualties)
        builder.finish(JobPhase.FAILED, message, describe_failure(cause.failure))
        return
    counted = sum(each.action == FailureAction.COUNT for each in deciding)
    why = describe_failure(cause.failure)
    if restarts.charge_backoff_limit(builder, len(deciding), counted, why):
        builder.mark_restarting(_message(builder, JobPhase.RESTARTING, cause.role, casualties), why)
        if as_one and job.restarts_as_gang:
            restart_gang(builder)
        else:
            restarts.restart_some(builder, casualties)


def _was_taken_down(builder: PlanBuilder, cause: Casualty, casualties: Sequence[Casualty]) -> bool:
    """Tell whether these are peers of `lastFailure` that failed after it, and so are no news."""
    last, now = builder.state.last_failure, builder.now
    if has_culprit(builder, cause.failure):
        return True
    if last is None or builder.job.judges_incidents:
        return False
    is_later = failure_order(last, now) <= failure_order(cause.failure, now)
    return is_later and restarts.follows_incident(builder, casualties)


def _message(
    builder: PlanBuilder, phase: JobPhase, role: str, casualties: Sequence[Casualty]
) -> str:
    """Return the condition's message, in Training Operator's words."""
    job = builder.job
    if phase is JobPhase.FAILED and job.roles[role].restart_policy == "ExitCode":
        return f'job "{job.name}" is failing because "{role}" replica(s) failed.'
    abandoned = len(builder.state.replicas(role).abandoned)
    count = abandoned + sum(each.role == role for each in casualties)
    return job.kind.message(job, phase.value, job.kind.describe_failed(phase.value, role, count))
