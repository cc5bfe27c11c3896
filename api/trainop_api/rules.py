"""The limits of a job, and the rules that several fields or kinds have in common.

Each rule is a CEL expression for the API server, with the same check in Python. Rules that read a
whole role or more apply at creation only. Otherwise a stored job that breaks one would have every
later edit of a template, and every scale, rejected.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from kubeloop import Rule

MAX_REPLICAS = 10_000
MAX_ROLES = 16
MAX_CONTAINERS = 32
MAX_FAILURE_RULES = 20
MAX_NAME_LENGTH = 63

NOT_NEGATIVE = Rule("self >= 0", "must be 0 or more", lambda number: number >= 0)


def in_words(choices: Sequence[str]) -> str:
    """Return `A, B or C`."""
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))


def one_of(*choices: str) -> Rule:
    """Allow only these strings. The empty string, if among them, is left out of the message."""
    message = f"must be {in_words([choice for choice in choices if choice])}"
    return Rule(f"self in {list(choices)}", message, lambda value: value in choices)


def between(low: int, high: int) -> Rule:
    """Allow only the numbers from `low` to `high`."""
    return Rule(
        f"self >= {low} && self <= {high}",
        f"must be from {low} to {high}",
        lambda number: low <= number <= high,
    )


def unless_stored(
    cel: Callable[[str], str], message: str, check: Callable[[Any], object], field: str
) -> list[Rule]:
    """Return rules that check an object on create and update, unless it was already invalid.

    `cel` returns the expression, given the name of the object: `self` or `oldSelf`.
    """
    return [
        Rule(cel("self"), message, check, on="create", field=field),
        Rule(f"({cel('self')}) || !({cel('oldSelf')})", message, on="update", field=field),
    ]


def roles(*names: str) -> Rule:
    """On a replica map: allow only these roles."""
    return Rule(
        f"self.all(role, role in {list(names)})",
        f"each role must be {in_words(names)}, in that letter case",
        lambda specs: all(role in names for role in specs),
        on="create",
    )


def required_role(role: str) -> Rule:
    """On a replica map: the job must have this role."""
    return Rule(
        f"'{role}' in self", f"must have a {role} role", lambda specs: role in specs, on="create"
    )


def single_replica(role: str) -> Rule:
    """On a replica map: this role, if the job has it, has one replica."""
    return Rule(
        f"self[?'{role}'].?replicas.orValue(1) == 1",
        "must be 1, or left out",
        lambda specs: specs.get(role, {}).get("replicas", 1) == 1,
        on="create",
        field=f"['{role}'].replicas",
    )


def main_container(name: str) -> Rule:
    """On a replica map: every role has a container of this name."""
    return Rule(
        f"self.exists(c, c.name == '{name}')",
        f"must have a container named {name}: rename the one that trains",
        lambda containers: any(container.get("name") == name for container in containers),
        at="*.template.spec.containers",
    )


_ROLE_NAME = "^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$"

ANY_ROLES = (
    Rule(
        f"self.all(role, role.matches('{_ROLE_NAME}'))",
        "a role becomes part of pod names: use only letters, digits and inner hyphens",
        lambda specs: all(re.fullmatch(_ROLE_NAME, role) for role in specs),
        on="create",
    ),
    Rule(
        "self.all(a, self.exists_one(b, a.lowerAscii() == b.lowerAscii()))",
        "two roles differ only in letter case: merge them or rename one",
        lambda specs: len({role.lower() for role in specs}) == len(specs),
        on="create",
    ),
)
"""On a replica map whose roles the user names: each must give valid, distinct pod names."""
