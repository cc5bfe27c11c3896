"""The job's conditions. Clients read the last one as its state, so order matters."""

from datetime import datetime

from trainop_api import JobCondition

Conditions = tuple[JobCondition, ...]

# Entering a state drops these from the list altogether.
_DROPS = {
    "Running": "Restarting",
    "Restarting": "Running",
    "Suspended": "Restarting",
    "Succeeded": "Restarting",
    "Failed": "Restarting",
}


def created_first(conditions: Conditions, kind: str, name: str, now: datetime) -> Conditions:
    """Return the list with `Created` at its head."""
    others = tuple(each for each in conditions if each.type != "Created")
    found = next((each for each in conditions if each.type == "Created"), None)
    message = f"{kind} {name} is created."
    return (found or _stamped("Created", "True", f"{kind}Created", message, now), *others)


def entered(
    conditions: Conditions, kind: str, state: str, message: str, now: datetime
) -> Conditions:
    """Return the list with `state` True and last. A job that leaves Running keeps it as False."""
    reason = f"{kind}{state}"
    if any((each.type, each.status) == (state, "True") for each in conditions):
        return conditions
    kept = [
        _stamped("Running", "False", reason, message, now)
        if (each.type, each.status) == ("Running", "True")
        else each
        for each in conditions
        if each.type not in (state, _DROPS[state])
    ]
    return (*kept, _stamped(state, "True", reason, message, now))


def resumed(conditions: Conditions, kind: str, message: str, now: datetime) -> Conditions:
    """Return the list with `Suspended` False and last."""
    kept = [each for each in conditions if each.type != "Suspended"]
    return (*kept, _stamped("Suspended", "False", f"{kind}Resumed", message, now))


def _stamped(type: str, status: str, reason: str, message: str, now: datetime) -> JobCondition:
    return JobCondition(
        type=type,
        status=status,
        reason=reason,
        message=message,
        last_update_time=now,
        last_transition_time=now,
    )
