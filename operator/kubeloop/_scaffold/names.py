"""Derives and checks the names of a new project."""

import keyword
import re
import sys
from dataclasses import dataclass
from typing import Self

_LONGEST = 30
_NAME = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_KIND = re.compile(r"[A-Z][A-Za-z0-9]*")
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_GROUP = re.compile(rf"(?=.{{,63}}$){_DNS_LABEL}(\.{_DNS_LABEL})+")
_RESERVED_GROUP = re.compile(r"(.*\.)?(k8s|kubernetes)\.io")

# What the project imports or defines beside its own names.
_TAKEN_PACKAGES = {"aiohttp", "kubeloop", "mypy", "pydantic", "pytest", "ruff", "tests", "yaml"}
_TAKEN_CLASSES = {
    "Annotated",
    "Column",
    "Conditions",
    "Marker",
    "Model",
    "Resource",
    "Rule",
    "Spec",
    "Status",
}


@dataclass(frozen=True)
class Names:
    """What the templates are filled with. Each is safe in Python, YAML, TOML and a shell."""

    name: str
    kind: str
    group: str

    @classmethod
    def of(cls, name: str, kind: str | None, group: str) -> Self:
        """Return the names, or raise `ValueError` for one that the project could not have."""
        if not _NAME.fullmatch(name) or len(name) > _LONGEST:
            raise ValueError(
                f"{name!r} cannot name a project: use at most {_LONGEST} lower-case letters, "
                "digits and dashes, as in guest-book"
            )
        stem = re.sub("-(operator|controller)$", "", name)
        names = cls(name, kind or stem.title().replace("-", ""), group)
        taken = {*sys.stdlib_module_names, *_TAKEN_PACKAGES, "trainop", "trainop_api"}
        if names.package in taken or keyword.iskeyword(names.package):
            raise ValueError(f"Python has a use for the name {name} already: try {name}-operator")
        if not _KIND.fullmatch(names.kind) or len(names.kind) > _LONGEST:
            raise ValueError(
                f"{kind!r} cannot name a kind: use at most {_LONGEST} letters, as in GuestBook"
            )
        if names.kind in _TAKEN_CLASSES or keyword.iskeyword(names.kind):
            raise ValueError(f"the project needs the name {names.kind} itself: pass another --kind")
        if not _GROUP.fullmatch(group) or _RESERVED_GROUP.fullmatch(group):
            raise ValueError(
                f"{group!r} cannot name an API group: use a domain of yours, as in example.com"
            )
        return names

    @property
    def package(self) -> str:
        return self.name.replace("-", "_")

    @property
    def singular(self) -> str:
        return self.kind.lower()

    @property
    def plural(self) -> str:
        """The plural by the regular rules of English."""
        if re.search("[^aeiou]y$", self.singular):
            return f"{self.singular[:-1]}ies"
        return self.singular + (
            "es" if self.singular.endswith(("s", "x", "z", "ch", "sh")) else "s"
        )
