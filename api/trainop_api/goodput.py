"""How a job has spent its time: training, or getting to it."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from kubeloop import Int64, Model, Time


class Activity(StrEnum):
    """What a job's time is spent on. Time in a queue or under suspension is none of these."""

    STARTING = "Starting"
    TRAINING = "Training"
    RECOVERING = "Recovering"
    STALLED = "Stalled"

    @property
    def field(self) -> str:
        """The attribute of `Goodput` that adds this activity up."""
        return f"{self.lower()}_seconds"


class Goodput(Model):
    """Seconds by activity, up to `since`. The time after that belongs to `activity` so far."""

    starting_seconds: Int64 = 0
    """From the request for pods until training began, at the first start and after a resume."""
    training_seconds: Int64 = 0
    """An upper bound, since steps that are redone after a checkpoint cannot be seen."""
    recovering_seconds: Int64 = 0
    """From a failure until training began again."""
    stalled_seconds: Int64 = 0
    """From the last progress until a timeout found the hang."""
    activity: str | None = None
    """Starting, Training or Recovering. Absent while the job is queued, suspended or finished."""
    since: Time | None = None
    """When that activity began."""

    def seconds(self, now: datetime) -> dict[Activity, int]:
        """Return the seconds of each activity, with the present one counted up to `now`."""
        seconds: dict[Activity, int] = {each: getattr(self, each.field) for each in Activity}
        if self.since and self.activity in seconds:
            seconds[Activity(self.activity)] += max(int((now - self.since).total_seconds()), 0)
        return seconds

    def switched(self, activity: Activity | None, at: datetime) -> Self:
        """Return the record with `activity` begun at `at`, or when the last began if later."""
        at = max(at, self.since or at).replace(microsecond=0)
        totals = {each.field: seconds for each, seconds in self.seconds(at).items()}
        begun = {"activity": activity and activity.value, "since": at if activity else None}
        return self.model_copy(update=totals | begun)
