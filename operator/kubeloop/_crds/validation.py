"""Checks a model's validation rules in Python, without a cluster."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from kubeloop._model.markers import EACH, Path, Rule, markers_of
from kubeloop._model.resource import Model


class Violation(NamedTuple):
    """A rule that one field breaks. The field's path is written as the API server writes it."""

    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


def violations(obj: Model) -> list[Violation]:
    """Return the rules that `obj` would break if it were created now.

    A `Rule` without a `check` is skipped. For a field that is not set, the check sees the model's
    default, whereas CEL would see no field.
    """
    document = obj.to_wire()
    return [
        Violation((field + rule.field.replace("'", "")).lstrip("."), rule.message)
        for path, rules in _rules_by_path(type(obj)).items()
        for field, value in _values(document, path, "")
        for rule in rules
        if rule.check and not rule.check(value)
    ]


@functools.cache
def _rules_by_path(model: type[Model]) -> dict[Path, list[Rule]]:
    rules: dict[Path, list[Rule]] = {}
    for path, marker in markers_of(model):
        if isinstance(marker, Rule):
            rules.setdefault(path, []).append(marker)
    return rules


def _values(value: Any, path: Path, field: str) -> Iterator[tuple[str, Any]]:
    if value is None:  # the API server drops a null
        return
    if not path:
        yield field, value
    elif path[0] == EACH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(item, path[1:], f"{field}[{key}]")
    elif path[0] in value:
        yield from _values(value[path[0]], path[1:], f"{field}.{path[0]}")
