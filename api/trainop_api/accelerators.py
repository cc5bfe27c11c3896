"""The accelerators that a job holds, and what it has held them for."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Self

from kubeloop import Int64, Model, Time

_LARGEST_INT64 = 2**63 - 1


class AcceleratorUse(StrEnum):
    """What accelerators are held for: one of goodput's activities, or nothing."""

    STARTING = "Starting"
    TRAINING = "Training"
    RECOVERING = "Recovering"
    STALLED = "Stalled"
    LEFTOVER = "Leftover"

    @property
    def field(self) -> str:
        """The attribute of `AcceleratorTime` that adds this use up."""
        return f"{self.lower()}_seconds"


class AcceleratorTime(Model):
    """One resource. A time is in accelerator-seconds: 8 GPUs held for a minute are 480."""

    held: Int64 = 0
    """The amount in the pods that are on a node and have not finished."""
    starting_seconds: Int64 = 0
    """Before training began, as while a part of the gang had no node."""
    training_seconds: Int64 = 0
    """While the job trained."""
    recovering_seconds: Int64 = 0
    """From a failure until training began again."""
    stalled_seconds: Int64 = 0
    """From the last progress until a timeout found the hang."""
    leftover_seconds: Int64 = 0
    """By pods that remained after the job had finished or was suspended."""


class Accelerators(Model):
    """Accelerator time up to `since`. Since then, each `held` has been spent on `activity`."""

    resources: Mapping[str, AcceleratorTime] | None = None
    """By the name of an extended resource, such as nvidia.com/gpu."""
    activity: str | None = None
    """Starting, Training, Recovering or Leftover. Absent while nothing is held."""
    since: Time | None = None
    """When that activity began, or what is held last changed."""
    holding: str | None = None
    """What is held, like `16 nvidia.com/gpu`, for display."""

    @property
    def held(self) -> dict[str, int]:
        """The amount of each resource that is held now."""
        return {name: each.held for name, each in (self.resources or {}).items() if each.held}

    def seconds(self, now: datetime) -> dict[str, dict[AcceleratorUse, int]]:
        """Return each resource's time by use, with the present one counted up to `now`."""
        elapsed = max(int((now - self.since).total_seconds()), 0) if self.since else 0
        return {
            name: {
                use: getattr(each, use.field) + each.held * elapsed * (use == self.activity)
                for use in AcceleratorUse
            }
            for name, each in (self.resources or {}).items()
        }

    def switched(self, use: AcceleratorUse, held: Mapping[str, int], at: datetime) -> Self:
        """Return the record with `held` spent on `use` from `at`, or from `since` if later."""
        at = max(at, self.since or at).replace(microsecond=0)
        seconds = self.seconds(at)
        resources = {
            name: AcceleratorTime(
                held=held.get(name, 0),
                **{u.field: min(n, _LARGEST_INT64) for u, n in seconds.get(name, {}).items()},
            )
            for name in sorted({*seconds, *held})
        }
        if not held:
            return type(self)(resources=resources)
        holding = ", ".join(f"{held[name]} {name}" for name in sorted(held))
        return type(self)(resources=resources, activity=use.value, since=at, holding=holding)
