"""Suggests what to try, for each reason why a job waits or fails."""

from trainop.jobs import ResolvedJob
from trainop.views.recovery import has_recovered
from trainop_api import Failure, FailureCategory, WaitingReason

WHILE_WAITING: dict[str, str] = {
    WaitingReason.INVALID_SPEC: "Correct the spec. `trainop render FILE` checks it offline.",
    WaitingReason.MISSING_REFERENCE: "Create what is missing. The job then starts by itself.",
    WaitingReason.NAME_TAKEN: "Delete the object that has the name, or rename the job.",
    WaitingReason.MISSING_PERMISSION: "Show this message to whoever runs the operator.",
    WaitingReason.POD_REFUSED: (
        "Compare the pod template with the namespace's quotas, limits and admission policies."
    ),
    WaitingReason.RECONCILE_FAILING: "Show this message to whoever runs the operator.",
    WaitingReason.IMAGE_PULL_BACK_OFF: "Check the image's name and tag, and imagePullSecrets.",
    WaitingReason.CONTAINER_CONFIG_ERROR: (
        "Create the ConfigMap or Secret that is missing, or correct the container."
    ),
    WaitingReason.CRASH_LOOP_BACK_OFF: (
        "Fix the failure. Without runPolicy.backoffLimit, the container is restarted for ever."
    ),
    WaitingReason.POD_TERMINATING: (
        "Wait out the grace period. If it is over, check the pod's node and finalizers."
    ),
    WaitingReason.BACK_OFF: "Fix the failure. Each restart in a row waits twice as long.",
    WaitingReason.QUEUED: "Check the PodGroup and its queue: the whole gang must fit at once.",
    WaitingReason.UNSCHEDULABLE: (
        "Lower the requests, loosen the node selector, tolerate the taints or add nodes."
    ),
    WaitingReason.SCHEDULING_GATED: "Check the controller that set the gates, such as Kueue.",
    WaitingReason.ROLE_NOT_READY: "If it lasts, check those pods' logs, events and probes.",
    WaitingReason.OTHER: "Read the pod's own events with `kubectl describe pod`.",
}
AFTER_FAILING: dict[str, str] = {
    FailureCategory.HOST_OUT_OF_MEMORY: (
        "Raise the container's memory limit, or lower the batch size or the number of data "
        "loader workers."
    ),
    FailureCategory.GPU_OUT_OF_MEMORY: (
        "Lower the batch size and accumulate gradients, or use mixed precision, activation "
        "checkpointing or a sharded model."
    ),
    FailureCategory.GPU_FAULT: (
        "Have the node's GPUs checked. A failure rule with onCategories: [GPUFault] and action: "
        "Ignore restarts for free."
    ),
    FailureCategory.MISSING_MODULE: (
        "Install the module in the image, or correct PYTHONPATH or workingDir. A restart will "
        "not help."
    ),
    FailureCategory.DISK_FULL: (
        "Keep fewer checkpoints, or use a larger volume. If it is /dev/shm, mount an emptyDir "
        "with medium: Memory there."
    ),
    FailureCategory.LOST_PEER: (
        "This rank only lost a peer, and no culprit was found. Look for a rank that hung or left "
        "early, then at the network (NCCL_DEBUG=INFO)."
    ),
    FailureCategory.LOST_NODE: (
        "Your code is not at fault: have the node checked. Save checkpoints, so that a restart "
        "on other nodes loses little."
    ),
    FailureCategory.PREEMPTED: (
        "The pod was preempted, evicted or deleted. Save a checkpoint on SIGTERM, and if it "
        "happens often, ask for a higher priority."
    ),
    FailureCategory.HANG: (
        "Look for the rank whose log stops first. If the job was only slow, as in an evaluation, "
        "raise stallTimeoutSeconds."
    ),
    FailureCategory.START_FAILURE: "Check the container's image, command and volumes.",
    FailureCategory.SIGNAL: (
        "For a crash in native code, set PYTHONFAULTHANDLER=1 to see where. Check that compiled "
        "packages match the framework's version."
    ),
    FailureCategory.EXCEPTION: "Fix the exception. If only one rank raised it, check its data.",
    FailureCategory.UNKNOWN: "No known cause was found. Read the end of the rank's output.",
}
_FOR_REASON = {
    "StartError": "Check the container's command.",
    "StartupTimeout": "Find out why that pod did not start, or raise startupTimeoutSeconds.",
    "LeaderNotRunning": "This pod gave up waiting for rank 0. Find out why that did not start.",
    "NoProgress": (
        "Check that every rank joins the rendezvous: nprocPerNode needs torchrun. If the start "
        "is only slow, raise firstProgressTimeoutSeconds."
    ),
}
_AFTER_SIGKILL = (
    "A SIGKILL is often the node's OOM killer. Request more memory, or lower the batch size or "
    "the number of data loader workers."
)
# A status that an earlier release stored has no category.
_CATEGORY_OF_REASON = {
    "OOMKilled": FailureCategory.HOST_OUT_OF_MEMORY,
    "Stalled": FailureCategory.HANG,
}
_EXPLAINED_BY_LOG = (FailureCategory.EXCEPTION, FailureCategory.UNKNOWN)
# These waits are part of a restart, so the advice is about its cause, followed by this.
_WHILE_RESTARTING: dict[str, str] = {
    WaitingReason.BACK_OFF: "",
    WaitingReason.CRASH_LOOP_BACK_OFF: "Without runPolicy.backoffLimit, it restarts for ever.",
    WaitingReason.POD_TERMINATING: "If an old pod stays, check its node and finalizers.",
}


def advice(job: ResolvedJob, failed_rank: int | None) -> str | None:
    """Return the text of `describe`'s "Try" line, or None if there is nothing to suggest.

    A command to read the log of `failed_rank` gets a line of its own, so that it can be copied.
    With no `failed_rank`, there is none.
    """
    status = job.stored.status
    if job.is_cancelled:
        return None
    failure = None if has_recovered(status) else status.last_failure
    if waiting := status.waiting:
        if failure and waiting.reason in _WHILE_RESTARTING and (cure := _for_failure(failure)):
            is_limited = job.policy.backoff_limit is not None
            if waiting.reason == WaitingReason.CRASH_LOOP_BACK_OFF and is_limited:
                return cure
            return f"{cure} {_WHILE_RESTARTING[waiting.reason]}".rstrip()
        return WHILE_WAITING.get(waiting.reason, WHILE_WAITING[WaitingReason.OTHER])
    if failure and status.state in ("Failed", "Restarting"):
        cure = _for_failure(failure)
        has_log = status.state == "Failed" and failed_rank is not None and failure.container
        if has_log and (cure is None or failure.category in _EXPLAINED_BY_LOG):
            command = f"trainop logs {job.name} -n {job.namespace} --rank {failed_rank}"
            return f"{cure}\n{command}" if cure else command
        return cure
    if status.state == "Running" and _may_hang_unnoticed(job):
        return (
            "No progress has been logged yet, so stallTimeoutSeconds has not started. To end a "
            "hang at the start, set firstProgressTimeoutSeconds."
        )
    if status.state == "Suspended":
        return "Set spec.runPolicy.suspend to false, or wait for the queue that holds it."
    if not status.state and job.kind.is_ours(job.stored):
        return "No operator has seen this job. Check that one runs, and serves this namespace."
    return None


def _may_hang_unnoticed(job: ResolvedJob) -> bool:
    policy, attempt = job.failure_policy, job.stored.status.attempt
    has_logged = attempt is None or attempt.first_logged_by is not None
    only_stall = policy.stall_timeout_seconds and not policy.first_progress_timeout_seconds
    return bool(only_stall) and not has_logged


def _for_failure(failure: Failure) -> str | None:
    if failure.reason in _FOR_REASON:
        return _FOR_REASON[failure.reason]
    # Under a launcher such as torchrun, the exit code is the launcher's and not the signal's.
    was_killed = failure.exit_code == 137 or "SIGKILL" in (failure.summary or "")
    if failure.category == FailureCategory.SIGNAL and was_killed:
        return _AFTER_SIGKILL
    return AFTER_FAILING.get(failure.category or _CATEGORY_OF_REASON.get(failure.reason, ""))
