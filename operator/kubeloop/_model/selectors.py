"""Label and field selectors, validated and escaped so that a value cannot inject syntax."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

from kubeloop._model.labels import LabelSelector, Term, parse_terms, terms_of

Selector: TypeAlias = str | LabelSelector | Mapping[str, str | Collection[str] | None]
"""Selects by labels: text as for kubectl's `-l`, a `LabelSelector`, or a mapping.

In a mapping, a string means equal, a collection one of, and `None` present. Never build the text
from a user's input, which could add terms: the other two forms keep a value a value.
"""

Fields: TypeAlias = Mapping[str, str]
"""Fields that must all match: `{"spec.nodeName": "a"}`, or `{"status.phase!": "Failed"}` for !=."""

_FIELD_PATH = re.compile(r"[A-Za-z0-9_]+(?:\.[A-Za-z0-9_]+)*!?")
_FIELD_SPECIALS = re.compile(r"[\\,=]")


@dataclass(frozen=True, slots=True)
class Selection:
    """Validated selectors in a canonical order, so that equal ones can share a watch."""

    labels: tuple[Term, ...] = ()
    fields: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, labels: Selector | None = None, fields: Fields | None = None) -> Self:
        """Validate the selectors, and raise `ValueError` naming the first invalid part."""
        return cls(
            tuple(sorted(set(_terms(labels or {})))),
            tuple(_field(path, value) for path, value in sorted((fields or {}).items())),
        )

    def named(self, name: str) -> Self:
        """Narrow the selection to one name."""
        return replace(self, fields=(*self.fields, ("metadata.name", name)))

    def params(self) -> dict[str, str]:
        """Return the query parameters of a list or watch."""
        labels = ",".join(map(str, self.labels))
        fields = ",".join(f"{path}={_escape(value)}" for path, value in self.fields)
        both = {"labelSelector": labels, "fieldSelector": fields}
        return {name: text for name, text in both.items() if text}

    def matches_labels(self, labels: Mapping[str, str]) -> bool:
        """Tell whether the server would select an object with these labels."""
        return all(term.matches(labels) for term in self.labels)

    def matches_fields(self, obj: Mapping[str, Any]) -> bool:
        """Tell whether the server would select this JSON, taking each field as a path into it."""
        return all(
            (_read(obj, path.rstrip("!")) == value) != path.endswith("!")
            for path, value in self.fields
        )


def _terms(selector: Selector) -> Iterable[Term]:
    if isinstance(selector, str):
        return parse_terms(selector)
    if isinstance(selector, LabelSelector):
        return terms_of(selector)
    return (
        Term.of(key, [wanted] if isinstance(wanted, str) else wanted)
        for key, wanted in selector.items()
    )


def _field(path: str, value: str) -> tuple[str, str]:
    if not _FIELD_PATH.fullmatch(path):
        raise ValueError(f"{path!r} is not a valid field path")
    return path, value


def _escape(value: str) -> str:
    return _FIELD_SPECIALS.sub(r"\\\g<0>", value)


def _read(value: Any, path: str) -> str:
    for step in path.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
