"""Suspend and resume, on which Kueue's admission and preemption rest."""

from trainop.jobs.model.objects import Pod
from trainop.jobs.planner import conditions, waiting
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.counts import count_active, count_ready

STUCK_SECONDS = 300


def suspend(draft: Draft) -> None:
    """Remove all pods and services. The job counts as active until its nodes are free."""
    job, pods = draft.job, draft.seen.pods
    if not draft.status.holds("Suspended"):
        draft.announce("Suspended", f"{job.kind.name} {job.name} is suspended.")
    if (draft.status.attempt or pods) and not draft.attempt.draining:
        draft.next_attempt()
    draft.update(restart_delay=None)
    draft.delete(pods)
    draft.delete_services(draft.seen.services)
    count_active(draft, [pod for pod in pods if _holds_a_node(draft, pod)])
    count_ready(draft, 0)
    waiting.show(draft, [*waiting.reconcile_error(draft), *waiting.terminating(draft, pods)])


def resume(draft: Draft) -> None:
    """Record that a suspended job may run again, which starts its deadline afresh."""
    kind = draft.job.kind.name
    message = f"{kind} {draft.job.name} is resumed."
    resumed = conditions.resumed(draft.status.conditions, kind, message, draft.stamp)
    draft.update(conditions=resumed, start_time=None)
    draft.emit(f"{kind}Resumed", message)


def _holds_a_node(draft: Draft, pod: Pod) -> bool:
    if pod.finished or not (pod.spec.node_name or pod.status.phase == "Running"):
        return False
    grace_ends = pod.metadata.deletion_timestamp
    return grace_ends is None or not draft.due(grace_ends, STUCK_SECONDS)
