"""Suggests what to try, for each reason why a job waits or fails."""

from trainop.jobs import ResolvedJob
from trainop_api import WaitingReason

WHILE_WAITING: dict[str, str] = {
    WaitingReason.INVALID_SPEC: "Correct the spec. `trainop render FILE` checks it offline.",
    WaitingReason.NAME_TAKEN: "Delete the object that has the name, or rename the job.",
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
    WaitingReason.OTHER: "Read the pod's own events with `kubectl describe pod`.",
}
_AFTER_FAILING = {
    "OOMKilled": "Raise the container's memory limit, or lower the batch size.",
    "StartError": "Check the container's command.",
    "Stalled": "Look for the rank whose log stops first, or raise stallTimeoutSeconds.",
    "StartupTimeout": "Find out why that pod did not start, or raise startupTimeoutSeconds.",
}


def advice(job: ResolvedJob, failed_rank: int | None) -> str | None:
    """Return the text of `describe`'s "Try" line, or None if there is nothing to suggest."""
    status = job.stored.status
    if status.waiting:
        return WHILE_WAITING.get(status.waiting.reason, WHILE_WAITING[WaitingReason.OTHER])
    if status.state == "Failed" and status.last_failure:
        if known := _AFTER_FAILING.get(status.last_failure.reason):
            return known
        if failed_rank is not None and status.last_failure.container:
            return f"trainop logs {job.name} -n {job.namespace} --rank {failed_rank}"
    if status.state == "Suspended":
        return "Set spec.runPolicy.suspend to false, or wait for the queue that holds it."
    if not status.state and job.kind.is_ours(job.stored):
        return "No operator has seen this job. Check that one runs, and serves this namespace."
    return None
