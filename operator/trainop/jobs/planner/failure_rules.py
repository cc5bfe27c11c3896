"""Chooses the action for one failure: by the first rule that matches, or by the restart policy."""

from collections.abc import Sequence
from enum import StrEnum

from trainop.jobs.model.roles import Replica, Role
from trainop.jobs.planner.exits import Outcome
from trainop_api import Casualty, Failure, FailureRule

FIRST_RETRYABLE_CODE = 128


class FailureAction(StrEnum):
    """The values of a failure rule's `action`."""

    FAIL_JOB = "FailJob"
    COUNT = "Count"
    """Restart, and count that towards `backoffLimit`."""
    IGNORE = "Ignore"
    """Restart without counting."""


def apply_rules(replica: Replica, outcome: Outcome, rules: Sequence[FailureRule]) -> Casualty:
    """Return a failed replica together with the action for its failure."""
    failure = outcome.failure or Failure()
    rule = matching_rule(outcome, rules)
    return Casualty(
        role=replica.role.name,
        index=replica.index,
        failure=failure,
        disrupted=outcome.disrupted,
        action=rule.action if rule else _by_restart_policy(replica.role, outcome, failure).value,
    )


def matching_rule(outcome: Outcome, rules: Sequence[FailureRule]) -> FailureRule | None:
    """Return the first rule that matches."""
    conditions = outcome.conditions
    if outcome.disrupted:  # An evicted pod may be gone before its condition was seen.
        conditions |= {("DisruptionTarget", "True")}
    for rule in rules:
        if outcome.failure and outcome.failure.category in (rule.on_categories or ()):
            return rule
        if any((c.type, c.status or "True") in conditions for c in rule.on_pod_conditions or ()):
            return rule
        if (codes := rule.on_exit_codes) and any(
            (code in codes.values) == (codes.operator == "In")
            for container, code in outcome.exit_codes.items()
            if codes.container_name in (None, container)
        ):
            return rule
    return None


def _by_restart_policy(role: Role, outcome: Outcome, failure: Failure) -> FailureAction:
    if not role.is_retried:
        return FailureAction.FAIL_JOB
    if outcome.disrupted:
        return FailureAction.IGNORE
    permanent = not outcome.over_limit and (failure.exit_code or 0) < FIRST_RETRYABLE_CODE
    if role.restart_policy == "ExitCode" and permanent:
        return FailureAction.FAIL_JOB
    return FailureAction.COUNT
