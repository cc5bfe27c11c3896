"""Judges failed pods: one by one, or as one incident under a gang scope or rules."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from trainop.jobs.model.resolve import Replica
from trainop.jobs.planner import restarts
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey
from trainop.jobs.planner.clocks import on_different_nodes, surely_before
from trainop.jobs.planner.exits import Outcome, earliness, is_sudden
from trainop.jobs.planner.failure_rules import COUNT, FAIL, IGNORE, casualty, explain, matching_rule
from trainop.jobs.render.events import exit_events
from trainop_api import Casualty, Failure, Incident

INCIDENT_SECONDS = 2


def judge_failures(draft: Draft, found: Survey) -> None:
    """Fail the job, restart what failed, or wait for the rest of an incident."""
    rules = draft.job.failure_policy.rules or ()
    impatient, casualties = [], []
    for replica, end in found.failed:
        each = casualty(replica, end, rules)
        if only_waited(draft, found, each.failure) and not end.disrupted:
            failure = each.failure.model_copy(update={"reason": "LeaderNotRunning"})
            impatient.append(each.model_copy(update={"action": IGNORE, "failure": failure}))
        elif not _abandon(draft, replica, end, each):
            casualties.append(each)
    if impatient:
        _pass_verdict(draft, impatient, impatient, gang=False)
    if draft.job.judges_incidents:
        _judge_incident(draft, found, casualties)
    elif casualties:
        _pass_verdict(draft, casualties, casualties, gang=False)


def only_waited(draft: Draft, found: Survey, failure: Failure) -> bool:
    """Tell whether a container did nothing but wait for a leader that had yet to run."""
    leading, container = draft.job.leading_role, failure.container
    if container is None or container != draft.job.kind.waits_for_leader or leading is None:
        return False
    starts = (
        (run.started_at, pod.spec.node_name)
        for replica, pod in found.live[:1]
        if replica.role is leading and replica.index == 0
        for each in pod.status.container_statuses
        if (run := each.state.running)
    )
    ran_later = any(
        not surely_before(start, failure.time)
        if on_different_nodes(node, failure.node)
        else start and failure.time and start > failure.time
        for start, node in starts
    )
    return ran_later or 0 not in draft.ledgers[leading.name].started


def _abandon(draft: Draft, replica: Replica, end: Outcome, each: Casualty) -> bool:
    """Write the replica off, if its kind lets the job go on without it."""
    role, ledger = replica.role, draft.ledgers[replica.role.name]
    if each.action != FAIL or matching_rule(end, draft.job.failure_policy.rules or ()):
        return False
    if not draft.job.kind.tolerates(draft.job, role, len(ledger.abandoned) + 1):
        return False
    ledger.started.discard(replica.index)
    ledger.abandoned.add(replica.index)
    draft.update(last_failure=each.failure)
    return True


def _judge_incident(draft: Draft, found: Survey, casualties: list[Casualty]) -> None:
    incident = draft.attempt.incident
    if incident and incident.cause.index in draft.ledgers[incident.cause.role].started:
        casualties = _with_saved(casualties, incident.cause)
    if not casualties:
        draft.update_attempt(incident=None)  # its pods were scaled away
        return
    judge_at = incident.judge_at if incident else draft.now + timedelta(seconds=INCIDENT_SECONDS)
    draft.update_attempt(incident=Incident(judge_at=judge_at, cause=_cause(draft, casualties)))
    if found.live and not draft.due(judge_at):
        return
    nodes = [pod.spec.node_name for _, pod in found.live]
    if not draft.knows_nodes([*nodes, *(each.failure.node or "" for each in casualties)]):
        return
    victims = {
        (each.role, each.index): each for each in (*casualties, *_on_dead_nodes(draft, found))
    }
    draft.update_attempt(incident=None)
    cause = _cause(draft, list(victims.values()))
    _pass_verdict(draft, [cause], list(victims.values()), gang=draft.job.restarts_as_gang)


def _with_saved(casualties: list[Casualty], saved: Casualty) -> list[Casualty]:
    """Keep what was saved about the cause, unless its pod has since shown a disruption."""
    others = [each for each in casualties if (each.role, each.index) != (saved.role, saved.index)]
    fresh = next((each for each in casualties if each.failure.pod == saved.failure.pod), saved)
    news = fresh.disrupted and not saved.disrupted and fresh.failure.reason != "Deleted"
    return [*others, fresh if news else saved]


def _on_dead_nodes(draft: Draft, found: Survey) -> list[Casualty]:
    """Return as disruptions the pods whose node is gone or not Ready, whatever their status."""
    ends = [(replica, end) for replica, end in found.failed if not end.disrupted]
    ends += [
        (replica, Outcome(Failure(pod=replica.name, node=pod.spec.node_name, time=draft.stamp)))
        for replica, pod in found.live
        if not draft.seen.nodes.get(pod.spec.node_name, True)
    ]
    lost = []
    for replica, end in ends:
        if end.failure and not draft.seen.nodes.get(end.failure.node or "", True):
            failure = end.failure.model_copy(update={"reason": "NodeNotReady"})
            disruption = replace(end, failure=failure, disrupted=True)
            lost.append(casualty(replica, disruption, draft.job.failure_policy.rules or ()))
    return lost


def _cause(draft: Draft, casualties: Sequence[Casualty]) -> Casualty:
    """Return a disruption if there is one, else the earliest exit, else the lowest rank.

    A killed rank goes before an ordinary exit on another node that only seems to be earlier,
    since that node's clock may be behind.
    """
    rank = {role: position for position, role in enumerate(draft.job.roles)}
    first, *later = sorted(
        casualties,
        key=lambda each: (
            not each.disrupted,
            earliness(each.failure, draft.now),
            rank.get(each.role, 0),
            each.index,
        ),
    )
    if first.disrupted or is_sudden(first.failure):
        return first
    killed = (
        each
        for each in later
        if is_sudden(each.failure)
        and on_different_nodes(each.failure.node, first.failure.node)
        and not surely_before(first.failure.time, each.failure.time)
    )
    return next(killed, first)


def _pass_verdict(
    draft: Draft, deciding: Sequence[Casualty], victims: Sequence[Casualty], *, gang: bool
) -> None:
    """Act on the failures in `deciding`, each of which is one restart, and replace `victims`."""
    job = draft.job
    cause = _cause(draft, deciding)
    last = draft.status.last_failure
    is_peer = not job.judges_incidents and restarts.follows_incident(draft, victims)
    if not (is_peer and last and earliness(last, draft.now) <= earliness(cause.failure, draft.now)):
        draft.update(last_failure=cause.failure)
        if cause.action == COUNT:
            restarts.blame_node(draft, cause.failure)
    draft.plan.events += exit_events(job, [(v.failure.pod, v.failure.exit_code) for v in victims])

    if fatal := [each for each in deciding if each.action == FAIL]:
        cause = _cause(draft, fatal)
        message = job.kind.message(job, "Failed", _failed_in_role(draft, cause.role, victims))
        if job.roles[cause.role].restart_policy == "ExitCode":
            message = f'job "{job.name}" is failing because "{cause.role}" replica(s) failed.'
        draft.finish("Failed", message, explain(cause.failure))
        return
    counted = sum(each.action == COUNT for each in deciding)
    if not restarts.spend(draft, len(deciding), counted, explain(cause.failure)):
        return
    message = job.kind.message(job, "Restarting", _failed_in_role(draft, cause.role, victims))
    draft.announce("Restarting", message, explain(cause.failure))
    if gang:
        restarts.restart_all(draft)
    else:
        restarts.restart_some(draft, victims)


def _failed_in_role(draft: Draft, role: str, victims: Sequence[Casualty]) -> str:
    count = sum(each.role == role for each in victims) + len(draft.ledgers[role].abandoned)
    return f"{count} {role}"
