"""Collects the failures that come close together, and waits for their cause to be among them."""

from dataclasses import replace
from datetime import datetime, timedelta

from trainop.jobs.planner import dead_nodes
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import is_victim, without_culprit
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.failure_rules import apply_rules
from trainop.jobs.planner.reports import has_taken_stop_order, is_held, is_in_place
from trainop.jobs.planner.root_cause import CULPRIT_WAIT_SECONDS, lacks_culprit, root_cause
from trainop.jobs.render.events import NAMED_PODS, some_of
from trainop_api import Casualty, Incident

INCIDENT_SECONDS = 2


def collect(
    builder: PlanBuilder, replicas: ClassifiedReplicas, casualties: list[Casualty]
) -> list[Casualty]:
    """Return all casualties of the incident once it is time to act on them, and none until then."""
    attempt, incident = builder.attempt, builder.attempt.incident
    if incident and incident.cause.index in builder.state.replicas(incident.cause.role).started:
        casualties = _with_saved_cause(casualties, incident.cause)
    if not casualties:
        attempt.close_incident()  # If there was one, its pods have been scaled away.
        return []
    judge_at = incident.judge_at if incident else builder.now + timedelta(seconds=INCIDENT_SECONDS)
    attempt.open_incident(Incident(judge_at=judge_at, cause=root_cause(builder, casualties)))
    only_victims = lacks_culprit(builder, [each.failure for each in casualties])
    if replicas.live and not _is_over(builder, replicas, judge_at, only_victims=only_victims):
        return []
    nodes = [pod.spec.node_name for _, pod in replicas.live]
    if not builder.knows_nodes([*nodes, *(each.failure.node or "" for each in casualties)]):
        return []
    attempt.close_incident()
    by_replica = {
        (each.role, each.index): each for each in (*casualties, *_on_dead_nodes(builder, replicas))
    }
    return list(by_replica.values())


def _is_over(
    builder: PlanBuilder, replicas: ClassifiedReplicas, judge_at: datetime, *, only_victims: bool
) -> bool:
    """Tell whether an incident's window has ended, although some pods still run.

    While only victims have exited, the window is longer: the culprit may be slow to exit, or its
    node may not be marked as down yet. The same goes while a supervisor has not answered the order
    to stop. Once all have answered, there is nothing to wait for.
    """
    may_hide_cause = only_victims
    if is_in_place(builder) and not only_victims and builder.attempt.barrier_since is None:
        held = [pod for _, pod in replicas.live if is_held(pod)]
        may_hide_cause = not all(has_taken_stop_order(builder, pod) for pod in held)
        if len(held) == len(replicas.live) and not may_hide_cause:
            return True
    waits = may_hide_cause and not dead_nodes.any_is_down(builder, replicas)
    return builder.is_due(judge_at, CULPRIT_WAIT_SECONDS - INCIDENT_SECONDS if waits else 0)


def say_if_no_culprit(
    builder: PlanBuilder, replicas: ClassifiedReplicas, cause: Casualty
) -> Casualty:
    """Return the root cause, with a message that says so if it is only a victim."""
    if not is_victim(cause.failure):
        return cause
    running = some_of([replica.name for replica, _ in replicas.live], shown=NAMED_PODS)
    return cause.model_copy(update={"failure": without_culprit(cause.failure, running)})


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
    outcomes = [
        (replica, replace(outcome, failure=dead_nodes.as_lost(failure), disrupted=True))
        for replica, outcome in replicas.failed
        if not outcome.disrupted
        and (failure := outcome.failure)
        and builder.is_node_down(failure.node)
    ]
    outcomes += [
        (replica, dead_nodes.lost(builder, pod))
        for replica, pod in replicas.live
        if builder.is_node_down(pod.spec.node_name)
    ]
    return [
        apply_rules(each, outcome, builder.job.rules_for(each.role)) for each, outcome in outcomes
    ]
