"""Status conditions in the standard shape, which `kubectl wait --for=condition=...` reads."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from kubeloop._model.markers import Keywords
from kubeloop._model.resource import Model
from kubeloop._model.scalars import Int64, Time


class Condition(Model):
    """One aspect of an object's state."""

    type: str
    """The aspect, in CamelCase."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str = ""
    """Why, in CamelCase, for programs."""
    message: str = ""
    """Why, for people."""
    observed_generation: Int64 | None = None
    """The generation of the object that this was worked out from."""
    last_transition_time: Time | None = None
    """When the status last changed."""


Conditions: TypeAlias = Annotated[
    tuple[Condition, ...],
    Keywords({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
]
"""The type of a status's `conditions`. The API server allows one of each `type`."""


def find_condition(conditions: Iterable[Condition], type: str) -> Condition | None:
    """Return the condition of a type, if there is one."""
    return next((condition for condition in conditions if condition.type == type), None)


def set_condition(
    conditions: Iterable[Condition], condition: Condition, now: datetime
) -> tuple[Condition, ...]:
    """Return the conditions with this one added, or replacing the one of the same type.

    Its transition time becomes `now` only if its status changed, so setting it again gives an
    equal result and causes no write. Keep timestamps out of the message for the same reason.
    """
    by_type = {existing.type: existing for existing in conditions}
    old = by_type.get(condition.type)
    kept = old.last_transition_time if old and old.status == condition.status else None
    since = kept or now.replace(microsecond=0)
    by_type[condition.type] = condition.model_copy(update={"last_transition_time": since})
    return tuple(by_type.values())
