"""Counts the restarts that the kubelet makes inside a pod, so that the count outlives the pod."""

from datetime import timedelta

from trainop.jobs.model.objects import ContainerStatus, Pod
from trainop.jobs.model.roles import Role
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.exits import container_failure
from trainop.jobs.planner.restarts import fail_for_backoff_limit
from trainop.jobs.planner.root_cause import failure_order, only_waited_for_leader
from trainop.jobs.render.events import describe_failure
from trainop_api import Failure
from trainop_api.job import self_restarting_containers

PEERS_FOLLOW_WITHIN = timedelta(seconds=10)


def count_container_restarts(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Add new restarts to the job's counts, and fail it once they reach `backoffLimit`."""
    state, counted, failures = builder.state, 0, []
    for replica, pod in replicas.restarted:
        states = state.replicas(replica.role.name)
        new = states.record_container_restarts(replica.index, _restart_count(pod))
        if new <= 0:
            continue
        failure = _last_crash(builder, pod)
        only_waited = failure and only_waited_for_leader(builder, replicas, failure)
        charged = new if _is_counted(replica.role, pod) and not only_waited else 0
        state.count_restarts(new, counted=charged)
        counted += charged
        failures += [failure] if failure else []

    first = min(failures, key=lambda each: failure_order(each, builder.now), default=None)
    if first and not _was_taken_down(first, by=state.last_failure):
        state.record_failure(first)
        message = f"Error pod {first.pod} container {first.container} exitCode: {first.exit_code}"
        builder.emit(first.reason, message, warning=True)

    # Training Operator fails a job when its container restarts reach the limit, not when they
    # exceed it. Users have tuned `backoffLimit` to that, so we do the same.
    limit, total = builder.job.policy.backoff_limit, state.counted_restarts
    reached = limit is not None and (total > limit or (counted > 0 and total == limit))
    if reached and not replicas.job_has_succeeded:
        fail_for_backoff_limit(builder, describe_failure(first) if first else "")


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
        container_failure(pod, each.name, exit, builder.timestamp)
        for each in pod.all_containers
        if each.restart_count and (exit := each.last_state.terminated) and exit.exit_code
    ]
    return max(crashes, key=lambda each: each.time or builder.now, default=None)


def _was_taken_down(failure: Failure, *, by: Failure | None) -> bool:
    """Tell whether `failure` came so soon after another pod's that it was probably caused by it."""
    if by is None or by.pod == failure.pod or by.time is None or failure.time is None:
        return False
    follows = failure_order(by, by.time) <= failure_order(failure, failure.time)
    return follows and failure.time - by.time <= PEERS_FOLLOW_WITHIN
