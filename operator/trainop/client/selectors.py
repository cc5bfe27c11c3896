"""Reads a label selector as kubectl's `-l` takes it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from kubeloop import Selector
from trainop.errors import UserError

_WORD = r"[\w./-]"
_REQUIREMENT = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD}+)|(?P<key>{_WORD}+)(?:"
    rf"\s*(?P<sign>!=|==?)\s*(?P<value>{_WORD}*)"
    rf"|\s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)\s*(?:,(?!\s*$)|$)",
    re.ASCII,
)


class _Requirement(NamedTuple):
    key: str
    values: frozenset[str] | None
    """`None` for any value."""
    is_wanted: bool


@dataclass(frozen=True)
class LabelSelector:
    requirements: tuple[_Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        requirements, rest = [], text.strip()
        while rest:
            if (found := _REQUIREMENT.match(rest)) is None:
                like = "team=vision,tier!=test or 'run in (a,b)'"
                raise UserError(f"{text!r} is not a label selector such as {like}")
            listed = found["value"] if found["sign"] else found["values"]
            values = None if listed is None else frozenset(map(str.strip, listed.split(",")))
            is_wanted = not (found["absent"] or found["sign"] == "!=" or found["set"] == "notin")
            requirements.append(_Requirement(found["absent"] or found["key"], values, is_wanted))
            rest = rest[found.end() :]
        return cls(tuple(requirements))

    @property
    def for_the_server(self) -> Selector:
        """The part that kubeloop can send. `matches` must be applied to what comes back."""
        return {each.key: each.values for each in self.requirements if each.is_wanted}

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(
            (key in labels and (values is None or labels[key] in values)) == is_wanted
            for key, values, is_wanted in self.requirements
        )
