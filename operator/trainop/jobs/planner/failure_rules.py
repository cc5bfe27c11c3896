"""What one failure calls for: the first rule that matches it, or else its role's restart policy."""

from collections.abc import Sequence

from trainop.jobs.model.resolve import Replica, Role
from trainop.jobs.planner.exits import Outcome
from trainop_api import Casualty, Failure, FailureRule

FAIL, COUNT, IGNORE = "FailJob", "Count", "Ignore"
FIRST_RETRYABLE_CODE = 128


def casualty(replica: Replica, end: Outcome, rules: Sequence[FailureRule]) -> Casualty:
    """Decide what a failed replica calls for."""
    failure = end.failure or Failure()
    rule = matching_rule(end, rules)
    return Casualty(
        role=replica.role.name,
        index=replica.index,
        failure=failure,
        disrupted=end.disrupted,
        action=rule.action if rule else _by_restart_policy(replica.role, end, failure),
    )


def matching_rule(end: Outcome, rules: Sequence[FailureRule]) -> FailureRule | None:
    """Return the first rule that matches."""
    # An evicted pod may be gone before anyone has seen its condition, so all disruptions have it.
    conditions = end.conditions | ({("DisruptionTarget", "True")} if end.disrupted else set())
    for rule in rules:
        if any((c.type, c.status or "True") in conditions for c in rule.on_pod_conditions or ()):
            return rule
        if (codes := rule.on_exit_codes) and any(
            (code in codes.values) == (codes.operator == "In")
            for container, code in end.exit_codes.items()
            if codes.container_name in (None, container)
        ):
            return rule
    return None


def explain(failure: Failure) -> str:
    """Put a failure in a sentence, without the container's message, which may be log text."""
    where = f" on node {failure.node}" if failure.node else ""
    if failure.exit_code is None:
        return f"Pod {failure.pod}{where} was lost ({failure.reason})."
    return (
        f"Container {failure.container} of pod {failure.pod}{where} exited with code "
        f"{failure.exit_code} ({failure.reason})."
    )


def _by_restart_policy(role: Role, end: Outcome, failure: Failure) -> str:
    if role.restart_policy not in ("Always", "OnFailure", "ExitCode"):
        return FAIL
    if end.disrupted:
        return IGNORE
    permanent = not end.over_limit and (failure.exit_code or 0) < FIRST_RETRYABLE_CODE
    return FAIL if role.restart_policy == "ExitCode" and permanent else COUNT
