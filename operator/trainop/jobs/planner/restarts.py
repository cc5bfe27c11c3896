"""Restarts pods: counts the restart against `backoffLimit`, and delays the replacements."""

from collections.abc import Sequence
from datetime import timedelta

from kubeloop import backoff
from trainop.jobs.model.state import JobPhase
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import is_victim
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop_api import Casualty, Failure, RestartDelay

LONGEST_DELAY_SECONDS = 300
STEADY_SECONDS = 600
PEERS_GIVE_UP_WITHIN = timedelta(hours=1)  # PyTorch's longest default timeout is half of this


def charge_backoff_limit(builder: PlanBuilder, restarts: int, counted: int, cause: str) -> bool:
    """Count restarts if `backoffLimit` allows them. If not, fail the job and return false."""
    limit = builder.job.policy.backoff_limit
    if counted and limit is not None and builder.state.counted_restarts + counted > limit:
        fail_for_backoff_limit(builder, cause)
        return False
    builder.state.count_restarts(restarts, counted=counted)
    return True


def fail_for_backoff_limit(builder: PlanBuilder, cause: str) -> None:
    why = "it has reached the specified backoff limit"
    builder.finish(JobPhase.FAILED, f"Job {builder.job.name} has failed because {why}", cause)


def blame_node(builder: PlanBuilder, cause: Failure) -> None:
    """Record the node on which a counted failure began, for `avoidNodeAfterFailures`.

    A victim's node is not to blame.
    """
    if cause.node and not is_victim(cause) and builder.job.failure_policy.avoid_node_after_failures:
        builder.state.record_node_failure(cause.node)


def restart_all(builder: PlanBuilder) -> None:
    """Replace every pod, as a new attempt."""
    delay(builder)
    builder.begin_next_attempt()


def restart_some(builder: PlanBuilder, victims: Sequence[Casualty]) -> None:
    """Replace only these pods. Peers that one failure takes down share its delay."""
    if not follows_incident(builder, victims):
        delay(builder)
        builder.attempt.end_recovery()
    for victim in victims:
        builder.state.replicas(victim.role).mark_for_replacement(victim.index, failed=True)


def restart_for_scheduler(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Replace every pod, uncounted, when a gang scheduler will not go on with those that exist."""
    why = builder.observed.gang.restart
    if why is None or builder.attempt.draining or builder.attempt.incident or not replicas.live:
        return
    builder.state.count_restarts(1, counted=0)
    builder.mark_restarting(f"job {builder.job.name} is restarting because {why}.")
    restart_all(builder)
    builder.recreate_companions = True


def follows_incident(builder: PlanBuilder, victims: Sequence[Casualty]) -> bool:
    """Tell whether these replicas failed while the job was still recovering from others' failure.

    They are then taken for peers of that failure. A replica that fails twice begins a new one.
    """
    state, last = builder.state, builder.state.restart_delay
    if last is None or builder.now > last.until + PEERS_GIVE_UP_WITHIN:
        return False
    recovering = any(role.recovering for role in state.attempt.roles.values())
    return recovering and not any(v.index in state.replicas(v.role).recovering for v in victims)


def is_delayed(builder: PlanBuilder) -> bool:
    """Tell whether replacement pods must still wait."""
    last = builder.state.restart_delay
    return last is not None and not builder.is_due(last.until)


def was_steady(builder: PlanBuilder) -> bool:
    """Tell whether the job has run for so long that earlier restarts are no longer "in a row"."""
    steady = builder.attempt.steady_since
    return steady is not None and (builder.now - steady).total_seconds() >= STEADY_SECONDS


def delay(builder: PlanBuilder) -> None:
    """Delay the replacements: not at all the first time, then by 1 s, doubled for each restart."""
    last = builder.state.restart_delay
    streak = 0 if was_steady(builder) or last is None else last.streak
    seconds = backoff(streak - 1, first=1, longest=LONGEST_DELAY_SECONDS) if streak > 0 else 0
    until = builder.now + timedelta(seconds=seconds)
    builder.state.delay_restart(RestartDelay(streak=streak + 1, until=until))
