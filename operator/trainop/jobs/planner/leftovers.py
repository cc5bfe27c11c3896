"""Limits the pods that still run after their job has succeeded.

They are left to finish, since a worker may still be writing its shard of a checkpoint. But one that
crash-loops or hangs would hold its GPUs for ever. The job stays Succeeded whatever they do.
"""

from collections.abc import Sequence

from kubeloop import Event
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.builder import Draft
from trainop.jobs.render.events import some_of

MAX_CRASHES = 3
WARN_AFTER_SECONDS = 600


def limit_reached(draft: Draft, live: Sequence[Pod]) -> str | None:
    """Say why the pods must stop now, if they must."""
    policy, status = draft.job.policy, draft.status
    deadline = policy.active_deadline_seconds
    if deadline is not None and status.start_time and draft.due(status.start_time, deadline):
        return "activeDeadlineSeconds has passed"
    restarts = _restarts_since_ending(draft)
    total = (status.counted_restarts or 0) + restarts
    if restarts and policy.backoff_limit is not None and total >= policy.backoff_limit:
        return "their restarts have reached backoffLimit"
    if restarts + sum(map(_awaits_restart, live)) >= MAX_CRASHES:
        return f"they have crashed {MAX_CRASHES} times since"
    return None


def warn_of_stopping(draft: Draft, live: Sequence[Pod], why: str) -> None:
    pods = some_of(sorted(pod.metadata.name for pod in live))
    message = f"Stopping {pods}: the job has succeeded, and {why}"
    draft.plan.notices.append(Event("StoppedLeftoverPods", message, warning=True))


def warn_if_lingering(draft: Draft) -> None:
    """Warn about pods that are still there long after the ending."""
    ended = draft.status.completion_time
    if ended and draft.due(ended, WARN_AFTER_SECONDS):
        message = (
            f"The job succeeded over {WARN_AFTER_SECONDS // 60} minutes ago, but pods of it still "
            "run and hold their resources. Delete them, or set runPolicy.cleanPodPolicy: Running"
        )
        draft.plan.notices.append(Event("PodsStillRunning", message, warning=True))


def _restarts_since_ending(draft: Draft) -> int:
    """Count the restarts beyond those in the status, which stops recording them at the ending."""
    job, total = draft.job, 0
    counts = {pod.metadata.name: pod.restart_count for pod in draft.seen.pods}
    for role, index, name in job.replicas():
        if counts.get(name):
            recorded = draft.ledgers[role.name].container_restarts.get(index, 0)
            total += max(counts[name] - recorded, 0)
    return total


def _awaits_restart(pod: Pod) -> bool:
    """Tell whether a container has crashed, and the kubelet has yet to count its restart."""
    waits = (each.held_up for each in pod.all_containers)
    return any(wait.reason == "CrashLoopBackOff" for wait in waits if wait)
