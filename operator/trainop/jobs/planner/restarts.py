"""Carries out a verdict: spends the restart budget, delays the replacements, or fails the job."""

from collections.abc import Sequence
from datetime import timedelta

from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey
from trainop.jobs.render.node_avoidance import blamed
from trainop_api import Casualty, Failure, RestartDelay

LONGEST_DELAY_SECONDS = 300
STEADY_SECONDS = 600
PEERS_GIVE_UP_WITHIN = timedelta(hours=1)  # PyTorch's longest default timeout is half of this


def fail_for_backoff(draft: Draft, cause: str) -> None:
    message = f"Job {draft.job.name} has failed because it has reached the specified backoff limit"
    draft.finish("Failed", message, cause)


def spend(draft: Draft, restarts: int, counted: int, cause: str) -> bool:
    """Add to the job's restarts, and tell whether its limit allows that. If not, it has failed."""
    total = (draft.status.counted_restarts or 0) + counted
    limit = draft.job.policy.backoff_limit
    if counted and limit is not None and total > limit:
        fail_for_backoff(draft, cause)
        return False
    draft.update(restarts=(draft.status.restarts or 0) + restarts, counted_restarts=total)
    return True


def blame_node(draft: Draft, cause: Failure) -> None:
    """Note the node on which a counted incident began."""
    if cause.node and draft.job.failure_policy.avoid_node_after_failures:
        draft.update(node_failures=blamed(draft.status.node_failures or (), cause.node))


def restart_all(draft: Draft) -> None:
    """Replace every pod, as a new attempt."""
    _delay(draft)
    draft.next_attempt()


def restart_for_scheduler(draft: Draft, found: Survey) -> None:
    """Replace every pod, at no cost, when a gang scheduler will not go on with those that exist."""
    why = draft.seen.gate.restart
    if why is None or draft.attempt.draining or draft.attempt.incident or not found.live:
        return
    spend(draft, 1, 0, why)
    draft.announce("Restarting", f"job {draft.job.name} is restarting because {why}.")
    restart_all(draft)
    draft.plan.reset_companions = True


def restart_some(draft: Draft, victims: Sequence[Casualty]) -> None:
    """Replace those pods alone. Peers that one failure takes down share its delay."""
    if not follows_incident(draft, victims):
        _delay(draft)
        for ledger in draft.ledgers.values():
            ledger.recovering.clear()
    for victim in victims:
        draft.ledgers[victim.role].condemn(victim.index)
        draft.ledgers[victim.role].recovering.add(victim.index)


def follows_incident(draft: Draft, victims: Sequence[Casualty]) -> bool:
    """Tell whether these failed while others, and none of themselves, were being replaced."""
    delay = draft.status.restart_delay
    if delay is None or draft.now > delay.until + PEERS_GIVE_UP_WITHIN:
        return False
    recovering = any(ledger.recovering for ledger in draft.ledgers.values())
    return recovering and not any(v.index in draft.ledgers[v.role].recovering for v in victims)


def is_delayed(draft: Draft) -> bool:
    """Tell whether replacements must still wait."""
    delay = draft.status.restart_delay
    return delay is not None and not draft.due(delay.until)


def _delay(draft: Draft) -> None:
    steady = draft.attempt.steady_since
    rested = steady is not None and (draft.now - steady).total_seconds() >= STEADY_SECONDS
    last = draft.status.restart_delay
    streak = 0 if rested or last is None else last.streak
    seconds = min(2 ** min(streak - 1, 16), LONGEST_DELAY_SECONDS) if streak > 0 else 0
    until = draft.now + timedelta(seconds=seconds)
    draft.update(restart_delay=RestartDelay(streak=streak + 1, until=until))
    draft.update_attempt(steady_since=None)
