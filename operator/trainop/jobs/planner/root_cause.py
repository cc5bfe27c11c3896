"""Tells the culprit, the rank that failed first, from its victims: the peers that it took down."""

from collections.abc import Sequence
from datetime import datetime

from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import KILLED, is_victim
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.clocks import on_different_nodes, surely_before
from trainop_api import Casualty, Failure

CULPRIT_WAIT_SECONDS = 60
"""How far apart a culprit and its victims may fail. Kubernetes takes 50 s to notice a dead node."""


def root_cause(builder: PlanBuilder, casualties: Sequence[Casualty]) -> Casualty:
    """Return a disruption if there is one, else the earliest exit, else the lowest rank.

    Ranks that only lost a peer come last. A killed rank goes before an ordinary exit on another
    node that only seems to be earlier, since that node's clock may be behind.
    """
    rank = {role: position for position, role in enumerate(builder.job.roles)}
    first, *later = sorted(
        casualties,
        key=lambda each: (
            not each.disrupted,
            is_victim(each.failure),
            failure_order(each.failure, builder.now),
            rank.get(each.role, 0),
            each.index,
        ),
    )
    if first.disrupted or _was_killed(first.failure):
        return first
    killed = (
        each
        for each in later
        if _was_killed(each.failure)
        and on_different_nodes(each.failure.node, first.failure.node)
        and not surely_before(first.failure.time, each.failure.time)
    )
    return next(killed, first)


def lacks_culprit(builder: PlanBuilder, failures: Sequence[Failure]) -> bool:
    """Tell whether all these ranks only lost a peer, and no failure that was handled says why."""
    return all(map(is_victim, failures)) and not any(has_culprit(builder, f) for f in failures)


def has_culprit(builder: PlanBuilder, failure: Failure) -> bool:
    """Tell whether this rank is a victim of the failure in `lastFailure`."""
    last = builder.state.last_failure
    return (
        last is not None and is_victim(failure) and not is_victim(last) and _near(builder, failure)
    )


def is_late_culprit(builder: PlanBuilder, failure: Failure) -> bool:
    """Tell whether the rank in `lastFailure` is a victim of this one."""
    last = builder.state.last_failure
    return (
        last is not None and is_victim(last) and not is_victim(failure) and _near(builder, failure)
    )


def _near(builder: PlanBuilder, failure: Failure) -> bool:
    """Tell whether the latest incident was another pod's, in this attempt and close in time."""
    if not builder.state.history:
        return False
    latest = builder.state.history[-1]
    apart = abs((failure.time or builder.now) - (latest.failed_at or builder.now))
    same_attempt = latest.attempt == builder.attempt.number
    return (
        same_attempt and latest.pod != failure.pod and apart.total_seconds() <= CULPRIT_WAIT_SECONDS
    )


def failure_order(failure: Failure, now: datetime) -> tuple[datetime, bool]:
    """Return a sort key that puts a cause before the peers that it took down.

    Kubelets report whole seconds, so ties are common. A rank that was killed or lost wins a tie.
    """
    return failure.time or now, not _was_killed(failure)


def only_waited_for_leader(
    builder: PlanBuilder, replicas: ClassifiedReplicas, failure: Failure
) -> bool:
    """Tell whether the init container that waits for the leader gave up before the leader ran."""
    leading, container = builder.job.leading_role, failure.container
    if container is None or container != builder.job.kind.waits_for_leader or leading is None:
        return False
    leader_starts = (
        (run.started_at, pod.spec.node_name)
        for replica, pod in replicas.live[:1]
        if replica.role is leading and replica.index == 0
        for each in pod.status.container_statuses
        if (run := each.state.running)
    )
    leader_ran_later = any(
        not surely_before(start, failure.time)
        if on_different_nodes(node, failure.node)
        else start and failure.time and start > failure.time
        for start, node in leader_starts
    )
    return leader_ran_later or 0 not in builder.state.replicas(leading.name).started


def _was_killed(failure: Failure) -> bool:
    """Tell whether a pod was lost or killed by a signal. Losing a peer causes neither."""
    return failure.exit_code in (None, *KILLED)
