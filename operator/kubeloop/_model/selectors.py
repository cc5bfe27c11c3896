"""Label and field selectors, validated and escaped so that a value cannot inject syntax."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

Selector: TypeAlias = Mapping[str, str | Collection[str] | None]
"""Labels that must all match: a string means equal, a collection one of, and `None` present."""

Fields: TypeAlias = Mapping[str, str]
"""Fields that must all match: `{"spec.nodeName": "a"}`, or `{"status.phase!": "Failed"}` for !=."""

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
_LABEL_VALUE = re.compile(rf"(?:{_NAME})?")
_FIELD_PATH = re.compile(r"[A-Za-z0-9_]+(?:\.[A-Za-z0-9_]+)*!?")
_FIELD_SPECIALS = re.compile(r"[\\,=]")


@dataclass(frozen=True, slots=True)
class Selection:
    """Validated selectors in a canonical order, so that equal ones can share a watch."""

    labels: tuple[tuple[str, tuple[str, ...] | None], ...] = ()
    fields: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, labels: Selector | None = None, fields: Fields | None = None) -> Self:
        """Validate the selectors, and raise `ValueError` naming the first invalid part."""
        return cls(
            tuple(_label(key, wanted) for key, wanted in sorted((labels or {}).items())),
            tuple(_field(path, value) for path, value in sorted((fields or {}).items())),
        )

    def named(self, name: str) -> Self:
        """Narrow the selection to one name."""
        return replace(self, fields=(*self.fields, ("metadata.name", name)))

    def params(self) -> dict[str, str]:
        """Return the query parameters of a list or watch."""
        labels = ",".join(_requirement(key, values) for key, values in self.labels)
        fields = ",".join(f"{path}={_escape(value)}" for path, value in self.fields)
        both = {"labelSelector": labels, "fieldSelector": fields}
        return {name: text for name, text in both.items() if text}

    def matches_labels(self, labels: Mapping[str, str]) -> bool:
        """Tell whether the server would select an object with these labels."""
        return all(
            key in labels and (values is None or labels[key] in values)
            for key, values in self.labels
        )

    def matches_fields(self, obj: Mapping[str, Any]) -> bool:
        """Tell whether the server would select this JSON, taking each field as a path into it."""
        return all(
            (_read(obj, path.rstrip("!")) == value) != path.endswith("!")
            for path, value in self.fields
        )


def _label(key: str, wanted: str | Collection[str] | None) -> tuple[str, tuple[str, ...] | None]:
    if not _LABEL_KEY.fullmatch(key):
        raise ValueError(f"{key!r} is not a valid label key")
    if wanted is None:
        return key, None
    values = (wanted,) if isinstance(wanted, str) else tuple(sorted(set(wanted)))
    if not values:
        raise ValueError(f"the selector lists no values for the label {key!r}")
    for value in values:
        if not _LABEL_VALUE.fullmatch(value):
            raise ValueError(f"{value!r} is not a valid value for the label {key!r}")
    return key, values


def _field(path: str, value: str) -> tuple[str, str]:
    if not _FIELD_PATH.fullmatch(path):
        raise ValueError(f"{path!r} is not a valid field path")
    return path, value


def _requirement(key: str, values: tuple[str, ...] | None) -> str:
    if values is None:
        return key
    return f"{key}={values[0]}" if len(values) == 1 else f"{key} in ({','.join(values)})"


def _escape(value: str) -> str:
    return _FIELD_SPECIALS.sub(r"\\\g<0>", value)


def _read(value: Any, path: str) -> str:
    for step in path.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
