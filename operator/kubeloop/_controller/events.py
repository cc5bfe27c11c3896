"""What a controller tells people about an object."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Event:
    """One line under `kubectl describe`. Delivery is best effort, so keep no state in it."""

    reason: str
    message: str
    warning: bool = False
