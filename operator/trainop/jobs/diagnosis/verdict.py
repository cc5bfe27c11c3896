"""Gives a failure its category, from what Kubernetes reports and what the log shows."""

from trainop.jobs.diagnosis.launchers import KILLS, MAX_SIGNAL
from trainop.jobs.diagnosis.summary import EXPLAINS_KILL, LogSummary
from trainop_api import FailureCategory

# These say it all, whether or not the failure counts as a disruption.
_DECISIVE = {
    "NodeNotReady": FailureCategory.LOST_NODE,
    "NodeLost": FailureCategory.LOST_NODE,
    "DeletionByTaintManager": FailureCategory.LOST_NODE,
    "DeletionByPodGC": FailureCategory.LOST_NODE,
    "Stalled": FailureCategory.HANG,
    "NoProgress": FailureCategory.HANG,
    "StartupTimeout": FailureCategory.START_FAILURE,
    "LeaderNotRunning": FailureCategory.START_FAILURE,
}
_UNLESS_DISRUPTED = {
    "OOMKilled": FailureCategory.HOST_OUT_OF_MEMORY,
    "Evicted": FailureCategory.DISK_FULL,  # For the pod's own storage limit.
    "StartError": FailureCategory.START_FAILURE,
    "ContainerCannotRun": FailureCategory.START_FAILURE,
    "CreateContainerError": FailureCategory.START_FAILURE,
    "CreateContainerConfigError": FailureCategory.START_FAILURE,
    "RunContainerError": FailureCategory.START_FAILURE,
    "UnexpectedAdmissionError": FailureCategory.START_FAILURE,
    # The kubelet stopped the pod at its own deadline, so the log and the signal say nothing.
    "DeadlineExceeded": FailureCategory.UNKNOWN,
}


def categorise(
    reason: str, exit_code: int | None, log: LogSummary, *, disrupted: bool
) -> FailureCategory:
    """Return the category of a failure with this reason, exit code and log.

    What ended the container from outside goes before its log, which then shows only the effects.
    """
    if reason in _DECISIVE:
        return _DECISIVE[reason]
    if disrupted:
        return FailureCategory.PREEMPTED
    if reason in _UNLESS_DISRUPTED:
        return _UNLESS_DISRUPTED[reason]
    if reason.startswith("OutOf"):  # The kubelet had no room for the pod, as in `OutOfcpu`.
        return FailureCategory.START_FAILURE
    signal = (exit_code or 0) - 128
    if log.category and (signal not in KILLS or log.category is EXPLAINS_KILL.get(signal)):
        return log.category
    if log.signal or 0 < signal <= MAX_SIGNAL:
        return FailureCategory.SIGNAL
    return FailureCategory.UNKNOWN
