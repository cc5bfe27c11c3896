"""Predicates filter the changes that trigger a reconcile."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

from kubeloop._model.resource import Resource
from kubeloop._util.callbacks import call_logged, call_plain

R = TypeVar("R", bound=Resource)

Predicate: TypeAlias = Callable[[R | None, R | None], bool]
"""Decides from `(old, new)` whether a change triggers a reconcile. Either can be `None`."""


def generation_changed(old: Resource | None, new: Resource | None) -> bool:
    """A predicate that ignores changes of status, and also of labels and annotations."""
    return old is None or new is None or old.metadata.generation != new.metadata.generation


def accepts(when: Predicate[R] | None, old: R | None, new: R | None) -> bool:
    """Evaluate a predicate. If it raises, log the error and filter the change out."""
    if when is None:
        return True
    return bool(call_logged("A when= predicate", lambda: bool(call_plain(when, old, new))))
