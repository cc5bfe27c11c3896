"""The Kubernetes events that a controller emits."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Event:
    """A Kubernetes event, as `kubectl describe` shows. It can be lost, so keep no state in it."""

    reason: str
    message: str
    warning: bool = False
