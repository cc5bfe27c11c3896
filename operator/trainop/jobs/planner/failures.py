"""Decides what failed pods mean for the job: a restart, its failure, or nothing.

Without a gang scope or rules, each failure is handled as it is seen. With either, the failures
within a short window are one incident, and only its root cause decides.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from trainop.jobs.model.roles import Replica
from trainop.jobs.model.state import JobPhase
from trainop.jobs.planner import restarts
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.exits import Outcome
from trainop.jobs.planner.failure_rules import FailureAction, apply_rules, matching_rule
from trainop.jobs.planner.root_cause import failure_order, only_waited_for_leader, root_cause
from trainop.jobs.render.events import describe_failure, exit_events
from trainop_api import Casualty, Failure, Incident

INCIDENT_SECONDS = 2


def handle_failures(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Fail the job, restart what failed, or wait for the rest of an incident."""
    rules = builder.job.failure_policy.rules or ()
    gave_up_waiting, casualties = [], []
    for replica, outcome in replicas.failed:
        casualty = apply_rules(replica, outcome, rules)
        if only_waited_for_leader(builder, replicas, casualty.failure) and not outcome.disrupted:
            gave_up_waiting.append(_not_counted(casualty, "LeaderNotRunning"))
        elif _is_tolerated(builder, replica, outcome, casualty):
            builder.state.replicas(casualty.role).mark_abandoned(casualty.index)
            builder.state.record_failure(casualty.failure)
        else:
            casualties.append(casualty)
    if gave_up_waiting:
        _restart_or_fail(builder, gave_up_waiting, gave_up_waiting, gang=False)
    if builder.job.judges_incidents:
        _handle_incident(builder, replicas, casualties)
    elif casualties:
        _restart_or_fail(builder, casualties, casualties, gang=False)


def _not_counted(casualty: Casualty, reason: str) -> Casualty:
    failure = casualty.failure.model_copy(update={"reason": reason})
    return casualty.model_copy(update={"action": FailureAction.IGNORE.value, "failure": failure})


def _is_tolerated(
    builder: PlanBuilder, replica: Replica, outcome: Outcome, casualty: Casualty
) -> bool:
    """Tell whether the kind lets the job go on without a replica that may not be restarted."""
    job = builder.job
    if casualty.action != FailureAction.FAIL_JOB:
        return False
    if matching_rule(outcome, job.failure_policy.rules or ()):  # The user asked for the failure.
        return False
    abandoned = len(builder.state.replicas(casualty.role).abandoned)
    return job.kind.tolerates(job, replica.role, abandoned + 1)


def _handle_incident(
    builder: PlanBuilder, replicas: ClassifiedReplicas, casualties: list[Casualty]
) -> None:
    """Collect failures until the window ends or no pod is left, then act on their root cause."""
    attempt, incident = builder.attempt, builder.attempt.incident
    if incident and incident.cause.index in builder.state.replicas(incident.cause.role).started:
        casualties = _with_saved_cause(casualties, incident.cause)
    if not casualties:
        attempt.close_incident()  # If there was one, its pods have been scaled away.
        return
    judge_at = incident.judge_at if incident else builder.now + timedelta(seconds=INCIDENT_SECONDS)
    attempt.open_incident(Incident(judge_at=judge_at, cause=root_cause(builder, casualties)))
    if replicas.live and not builder.is_due(judge_at):
        return
    nodes = [pod.spec.node_name for _, pod in replicas.live]
    if not builder.knows_nodes([*nodes, *(each.failure.node or "" for each in casualties)]):
        return
    by_replica = {
        (each.role, each.index): each for each in (*casualties, *_on_dead_nodes(builder, replicas))
    }
    victims = list(by_replica.values())
    attempt.close_incident()
    cause = root_cause(builder, victims)
    _restart_or_fail(builder, [cause], victims, gang=builder.job.restarts_as_gang)


def _with_saved_cause(casualties: list[Casualty], saved: Casualty) -> list[Casualty]:
    """Keep what the status says about the cause, unless its pod has since shown a disruption.

    The saved record is usually the better one, since the pod may have been deleted meanwhile.
    """
    others = [each for each in casualties if (each.role, each.index) != (saved.role, saved.index)]
    fresh = next((each for each in casualties if each.failure.pod == saved.failure.pod), saved)
    newly_disrupted = fresh.disrupted and not saved.disrupted and fresh.failure.reason != "Deleted"
    return [*others, fresh if newly_disrupted else saved]


def _on_dead_nodes(builder: PlanBuilder, replicas: ClassifiedReplicas) -> list[Casualty]:
    """Return as disruptions the pods whose node is gone or not Ready, whatever their status."""
    outcomes = [(replica, outcome) for replica, outcome in replicas.failed if not outcome.disrupted]
    for replica, pod in replicas.live:
        if builder.is_node_down(pod.spec.node_name):
            lost = Failure(pod=replica.name, node=pod.spec.node_name, time=builder.timestamp)
            outcomes.append((replica, Outcome(lost)))
    rules, casualties = builder.job.failure_policy.rules or (), []
    for replica, outcome in outcomes:
        if outcome.failure and builder.is_node_down(outcome.failure.node):
            failure = outcome.failure.model_copy(update={"reason": "NodeNotReady"})
            disruption = replace(outcome, failure=failure, disrupted=True)
            casualties.append(apply_rules(replica, disruption, rules))
    return casualties


def _restart_or_fail(
    builder: PlanBuilder, deciding: Sequence[Casualty], victims: Sequence[Casualty], *, gang: bool
) -> None:
    """Take the actions of `deciding`, each of which is one restart, and replace all `victims`."""
    job, cause = builder.job, root_cause(builder, deciding)
    if not _was_taken_down(builder, cause, victims):
        builder.state.record_failure(cause.failure)
        if cause.action == FailureAction.COUNT:
            restarts.blame_node(builder, cause.failure)
    builder.events += exit_events(job, [(v.failure.pod, v.failure.exit_code) for v in victims])

    if fatal := [each for each in deciding if each.action == FailureAction.FAIL_JOB]:
        cause = root_cause(builder, fatal)
        message = _message(builder, JobPhase.FAILED, cause.role, victims)
        builder.finish(JobPhase.FAILED, message, describe_failure(cause.failure))
        return
    counted = sum(each.action == FailureAction.COUNT for each in deciding)
    why = describe_failure(cause.failure)
    if restarts.charge_backoff_limit(builder, len(deciding), counted, why):
        builder.mark_restarting(_message(builder, JobPhase.RESTARTING, cause.role, victims), why)
        if gang:
            restarts.restart_all(builder)
        else:
            restarts.restart_some(builder, victims)


def _was_taken_down(builder: PlanBuilder, cause: Casualty, victims: Sequence[Casualty]) -> bool:
    """Tell whether these are peers of `lastFailure` that failed after it, and so are no news."""
    last, now = builder.state.last_failure, builder.now
    if last is None or builder.job.judges_incidents:
        return False
    is_later = failure_order(last, now) <= failure_order(cause.failure, now)
    return is_later and restarts.follows_incident(builder, victims)


def _message(builder: PlanBuilder, phase: JobPhase, role: str, victims: Sequence[Casualty]) -> str:
    """Return the condition's message, in Training Operator's words."""
    job = builder.job
    if phase is JobPhase.FAILED and job.roles[role].restart_policy == "ExitCode":
        return f'job "{job.name}" is failing because "{role}" replica(s) failed.'
    count = sum(each.role == role for each in victims) + len(builder.state.replicas(role).abandoned)
    return job.kind.message(job, phase.value, job.kind.describe_failed(phase.value, role, count))
