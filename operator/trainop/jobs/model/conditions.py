"""Edits a job's list of conditions. Clients take the last one for its phase, so order matters."""

from datetime import datetime

from trainop_api import JobCondition

Conditions = tuple[JobCondition, ...]


def created_first(conditions: Conditions, kind: str, name: str, now: datetime) -> Conditions:
    """Return the list with `Created` at its head."""
    others = tuple(each for each in conditions if each.type != "Created")
    found = next((each for each in conditions if each.type == "Created"), None)
    message = f"{kind} {name} is created."
    return (found or _condition("Created", "True", f"{kind}Created", message, now), *others)


def entered(
    conditions: Conditions, kind: str, phase: str, message: str, now: datetime
) -> Conditions:
    """Return the list with `phase` True and last.

    As under Training Operator, `Restarting` and `Running` replace each other. Any other phase
    removes `Restarting`, and turns `Running` False.
    """
    if any((each.type, each.status) == (phase, "True") for each in conditions):
        return conditions
    reason = f"{kind}{phase}"
    removed = (phase, "Running" if phase == "Restarting" else "Restarting")
    kept = [
        _condition("Running", "False", reason, message, now)
        if (each.type, each.status) == ("Running", "True")
        else each
        for each in conditions
        if each.type not in removed
    ]
    return (*kept, _condition(phase, "True", reason, message, now))


def resumed(conditions: Conditions, kind: str, message: str, now: datetime) -> Conditions:
    """Return the list with `Suspended` False and last."""
    kept = [each for each in conditions if each.type != "Suspended"]
    return (*kept, _condition("Suspended", "False", f"{kind}Resumed", message, now))


def _condition(type: str, status: str, reason: str, message: str, now: datetime) -> JobCondition:
    return JobCondition(
        type=type,
        status=status,
        reason=reason,
        message=message,
        last_update_time=now,
        last_transition_time=now,
    )
