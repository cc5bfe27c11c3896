"""Counts the restarts that the kubelet makes inside a pod, and keeps the count when it is gone."""

from datetime import timedelta

from trainop.jobs.model.objects import ContainerStatus, Pod
from trainop.jobs.model.resolve import Role
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey
from trainop.jobs.planner.exits import container_failure, earliness
from trainop.jobs.planner.failure_rules import explain
from trainop.jobs.planner.failures import only_waited
from trainop.jobs.planner.restarts import fail_for_backoff
from trainop_api import Failure
from trainop_api.job import self_restarting_containers

PEERS_FOLLOW_WITHIN = timedelta(seconds=10)


def count_container_restarts(draft: Draft, found: Survey) -> None:
    """Add new restarts to the job's counts, and fail it once they reach `backoffLimit`."""
    restarts = counted = 0
    failures = []
    for replica, pod in found.restarted:
        ledger = draft.ledgers[replica.role.name]
        count = _restart_count(pod)
        new = count - ledger.container_restarts.get(replica.index, 0)
        ledger.container_restarts[replica.index] = count
        if new <= 0:
            continue
        restarts += new
        failure = _last_crash(draft, pod)
        # In a Never pod the kubelet restarts sidecars, which is free, and containers that ask.
        spends = pod.spec.restart_policy != "Never" or _restarted_on_request(replica.role, pod)
        if spends and not (failure and only_waited(draft, found, failure)):
            counted += new
        failures += [failure] if failure else []

    total = (draft.status.counted_restarts or 0) + counted
    draft.update(restarts=(draft.status.restarts or 0) + restarts, counted_restarts=total)
    first = min(failures, key=lambda each: earliness(each, draft.now), default=None)
    if first and not _is_peer(first, draft.status.last_failure):
        draft.update(last_failure=first)
        message = f"Error pod {first.pod} container {first.container} exitCode: {first.exit_code}"
        draft.emit(first.reason, message, warning=True)

    # A restart in place is seen only after it has begun, and upstream counts the one that reaches
    # the limit as one too many. Jobs are tuned to that threshold.
    limit = draft.job.policy.backoff_limit
    reached = limit is not None and (total > limit or (counted > 0 and total == limit))
    if reached and not found.has_succeeded:
        fail_for_backoff(draft, explain(first) if first else "")


def _restart_count(pod: Pod) -> int:
    """Leave out the restarts that a kubelet reports for a pod that it has just ended."""
    lost = (each.last_state.terminated for each in pod.all_containers if each.restart_count)
    return pod.restart_count - sum(pod.finished and exit.made_up for exit in lost if exit)


def _restarted_on_request(role: Role, pod: Pod) -> bool:
    """Tell whether the latest restart in the pod was asked for by a container's own policy."""
    restarted = [each for each in pod.all_containers if each.restart_count]
    latest = max(restarted, key=_restart_order, default=None)
    return latest is not None and latest.name in self_restarting_containers(role.pod_spec)


def _restart_order(container: ContainerStatus) -> float:
    exit = container.last_state.terminated
    return exit.finished_at.timestamp() if exit and exit.finished_at else 0


def _last_crash(draft: Draft, pod: Pod) -> Failure | None:
    crashes = [
        container_failure(pod, each.name, exit, draft.stamp)
        for each in pod.all_containers
        if each.restart_count and (exit := each.last_state.terminated) and exit.exit_code
    ]
    return max(crashes, key=lambda each: each.time or draft.now, default=None)


def _is_peer(new: Failure, last: Failure | None) -> bool:
    """Tell whether `new` looks like a rank that `last` took down."""
    if last is None or last.pod == new.pod or last.time is None or new.time is None:
        return False
    follows = earliness(last, last.time) <= earliness(new, new.time)
    return follows and new.time - last.time <= PEERS_FOLLOW_WITHIN
