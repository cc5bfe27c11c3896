"""Tells a failure that still holds a job back from one that is over."""

from trainop_api import JobStatus, WaitingReason

_STILL_FAILING = (WaitingReason.CRASH_LOOP_BACK_OFF, WaitingReason.BACK_OFF)


def has_recovered(status: JobStatus) -> bool:
    """Tell whether the job has run again, or has succeeded, since `status.lastFailure`."""
    if status.state == "Succeeded":
        return True
    if status.waiting and status.waiting.reason in _STILL_FAILING:
        return False
    if status.history:
        return status.history[-1].recovered_at is not None
    # A status that an earlier release stored has no history.
    return status.state == "Running" and (status.ready_replicas or 0) == status.wanted_replicas
