"""Counts the restarts that the kubelet makes inside a pod, so that the count outlives the pod."""

from collections.abc import Sequence
from datetime import timedelta

from trainop.jobs.model.objects import ContainerStatus, Pod
from trainop.jobs.model.roles import Role
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import container_failure, is_victim
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.dependencies import failed_for_lack_of_needs
from trainop.jobs.planner.restarts import fail_for_backoff_limit
from trainop.jobs.planner.root_cause import (
    CULPRIT_WAIT_SECONDS,
    failure_order,
    has_culprit,
    is_late_culprit,
    lacks_culprit,
    only_waited_for_leader,
)
from trainop.jobs.render.events import describe_failure
from trainop_api import Failure
from trainop_api.job import self_restarting_containers

PEERS_FOLLOW_WITHIN = timedelta(seconds=10)


def count_container_restarts(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Add new restarts to the job's counts, and fail it once they reach `backoffLimit`."""
    state, counted = builder.state, 0
    crashes = {
        replica.name: _last_crash(builder, pod)
        for replica, pod in replicas.restarted
        if _restart_count(pod)
        > state.replicas(replica.role.name).container_restarts.get(replica.index, 0)
    }
    failures = [failure for failure in crashes.values() if failure]
    must_wait = builder.logs_to_read or _awaits_culprit(builder, replicas, failures)
    if must_wait and not replicas.job_has_succeeded:
        return
    for replica, pod in replicas.restarted:
        states = state.replicas(replica.role.name)
        new = states.record_container_restarts(replica.index, _restart_count(pod))
        if new <= 0:
            continue
        failure = crashes[replica.name]
        too_early = failure and (
            only_waited_for_leader(builder, replicas, failure)
            or failed_for_lack_of_needs(builder, replicas, replica.role, failure)
        )
        charged = new if _is_counted(replica.role, pod) and not too_early else 0
        state.count_restarts(new, counted=charged)
        counted += charged

    first = min(failures, key=lambda f: (is_victim(f), failure_order(f, builder.now)), default=None)
    if first:
        _record(builder, first)

    # Training Operator fails a job when its container restarts reach the limit, not when they
    # exceed it. Users have tuned `backoffLimit` to that, so we do the same.
    limit, total = builder.job.policy.backoff_limit, state.counted_restarts
    reached = limit is not None and (total > limit or (counted > 0 and total == limit))
    if reached and not replicas.job_has_succeeded:
        fail_for_backoff_limit(builder, describe_failure(first) if first else "")


def _awaits_culprit(
    builder: PlanBuilder, replicas: ClassifiedReplicas, failures: Sequence[Failure]
) -> bool:
    """Tell whether victims' restarts might fail the job, and stop the culprit before it exits."""
    limit = builder.job.policy.backoff_limit
    if limit is None or not 0 < len(failures) < len(replicas.live):
        return False
    if builder.state.counted_restarts + len(failures) < limit:
        return False
    since = min(each.time or builder.now for each in failures)
    return lacks_culprit(builder, failures) and not builder.is_due(since, CULPRIT_WAIT_SECONDS)


def _record(builder: PlanBuilder, failure: Failure) -> None:
    """Make a crash the job's `lastFailure`, unless it follows from the one that is there."""
    last = builder.state.last_failure
    if last and (last.pod, last.time) == (failure.pod, failure.time):
        return  # A crash shows during the back-off, and again once the container has restarted.
    if is_late_culprit(builder, failure):
        builder.state.correct_failure(failure)
    elif has_culprit(builder, failure) or _was_taken_down(failure, by=last):
        return
    else:
        builder.state.record_failure(failure)
    message = f"Error pod {failure.pod} container {failure.container} exitCode: {failure.exit_code}"
    builder.emit(failure.reason, message, warning=True)


def _restart_count(pod: Pod) -> int:
    """Return the pod's restarts, less those that the kubelet invents when it ends a pod."""
    lost = (each.last_state.terminated for each in pod.all_containers if each.restart_count)
    return pod.restart_count - sum(pod.finished and exit.made_up for exit in lost if exit)


def _is_counted(role: Role, pod: Pod) -> bool:
    """Tell whether the pod's latest restart counts towards `backoffLimit`.

    In a `Never` pod the kubelet restarts two sorts of container. Sidecars do not count, and
    containers with a restart policy of their own do.
    """
    if pod.spec.restart_policy != "Never":
        return True
    restarted = [each for each in pod.all_containers if each.restart_count]
    latest = max(restarted, key=_last_exit_time, default=None)
    return latest is not None and latest.name in self_restarting_containers(role.pod_spec)


def _last_exit_time(container: ContainerStatus) -> float:
    exit = container.last_state.terminated
    return exit.finished_at.timestamp() if exit and exit.finished_at else 0


def _last_crash(builder: PlanBuilder, pod: Pod) -> Failure | None:
    crashes = [
        (each.name, exit)
        for each in pod.all_containers
        if each.restart_count and (exit := each.last_state.terminated) and exit.exit_code
    ]
    last = max(crashes, key=lambda crash: crash[1].finished_at or builder.now, default=None)
    return container_failure(builder, pod, *last, previous=True) if last else None


def _was_taken_down(failure: Failure, *, by: Failure | None) -> bool:
    """Tell whether `failure` came so soon after another pod's that it was probably caused by it."""
    if by is None or by.pod == failure.pod or by.time is None or failure.time is None:
        return False
    follows = failure_order(by, by.time) <= failure_order(failure, failure.time)
    return follows and failure.time - by.time <= PEERS_FOLLOW_WITHIN
