"""Limits the pods that still run after their job has succeeded.

They are left to finish, since a worker may still be writing its shard of a checkpoint. But one that
crash-loops or hangs would hold its GPUs for ever. The job stays Succeeded whatever they do.
"""

from collections.abc import Sequence

from kubeloop import Event
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.render.events import some_of

MAX_CRASHES = 3
WARN_AFTER_SECONDS = 600


def limit_reached(builder: PlanBuilder, live: Sequence[Pod]) -> str | None:
    """Return why the pods must be stopped now, or `None` if they may go on."""
    policy, state = builder.job.policy, builder.state
    deadline = policy.active_deadline_seconds
    if deadline is not None and state.start_time and builder.is_due(state.start_time, deadline):
        return "activeDeadlineSeconds has passed"
    restarts = _restarts_since_ending(builder)
    total = state.counted_restarts + restarts
    if restarts and policy.backoff_limit is not None and total >= policy.backoff_limit:
        return "their restarts have reached backoffLimit"
    if restarts + sum(map(_awaits_restart, live)) >= MAX_CRASHES:
        return f"they have crashed {MAX_CRASHES} times since"
    return None


def warn_of_stopping(builder: PlanBuilder, live: Sequence[Pod], why: str) -> None:
    pods = some_of(sorted(pod.metadata.name for pod in live))
    message = f"Stopping {pods}: the job has succeeded, and {why}"
    builder.warnings.append(Event("StoppedLeftoverPods", message, warning=True))


def warn_if_still_running(builder: PlanBuilder) -> None:
    """Warn about pods that still run long after the job succeeded."""
    ended = builder.state.completion_time
    if ended and builder.is_due(ended, WARN_AFTER_SECONDS):
        message = (
            f"The job succeeded over {WARN_AFTER_SECONDS // 60} minutes ago, but pods of it still "
            "run and hold their resources. Delete them, or set runPolicy.cleanPodPolicy: Running"
        )
        builder.warnings.append(Event("PodsStillRunning", message, warning=True))


def _restarts_since_ending(builder: PlanBuilder) -> int:
    """Count the container restarts since the job finished, when the status stopped counting."""
    total = 0
    for pod in builder.observed.pods:
        replica = builder.job.replica_named(pod.metadata.name) if pod.restart_count else None
        if replica and replica.index < replica.role.buildable:
            recorded = builder.state.replicas(replica.role.name).container_restarts
            total += max(pod.restart_count - recorded.get(replica.index, 0), 0)
    return total


def _awaits_restart(pod: Pod) -> bool:
    """Tell whether a container has crashed, and the kubelet has yet to count its restart."""
    waits = (each.start_problem for each in pod.all_containers)
    return any(wait.reason == "CrashLoopBackOff" for wait in waits if wait)
