"""One line of a job's timeline, whether from an event, a condition or the history."""

from datetime import datetime

from kubeloop import Model


class TimelineEntry(Model):
    """One line of the timeline."""

    time: datetime
    reason: str
    message: str
    warning: bool = False
    count: int = 1
    """How often it happened since it was last listed."""
    incident: int | None = None
    """Its number in `status.history`, if it is an incident. `reason` is then the category."""
