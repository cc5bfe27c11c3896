"""Merges the operator's environment variables with those that a container declares."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

Variable = Mapping[str, Any]

CONVENIENCES = frozenset({"PYTHONUNBUFFERED"})
"""Variables that peers do not depend on, so that a container's own value wins."""

_REFERENCE = re.compile(r"\$\(([^()]+)\)")


def env_entries(variables: Mapping[str, str | Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return variables as a container lists them. A mapping is a `valueFrom`."""
    return [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in variables.items()
    ]


def merge_env(
    own: Sequence[Variable], ours: Sequence[Variable], *, override: bool
) -> list[Variable]:
    """Return a container's `env`. With `override`, our values win, except for `CONVENIENCES`.

    The kubelet takes the last entry of a name, and expands `$(NAME)` only from earlier entries. So
    our variables come last, where they can refer to the container's. If the container refers to one
    of ours, that one is moved in front of the reference.
    """
    if not own:
        return list(ours)
    declared = {each.get("name") for each in own}
    kept = declared & CONVENIENCES if override else declared
    pending = {each["name"]: each for each in ours if each["name"] not in kept}
    moved: set[str] = set()
    result: list[Variable] = []

    def move_references(variable: Variable) -> None:
        for name in _REFERENCE.findall(variable.get("value") or ""):
            if referred := pending.pop(name, None):
                moved.add(name)
                move_references(referred)
                result.append(referred)

    for variable in own:
        move_references(variable)
        if variable.get("name") not in moved:
            result.append(variable)
    return [*result, *pending.values()]
