"""Keeps a job from being blocked by a node that is down, or by the nodes that it avoids."""

import math
from datetime import datetime

from trainop.jobs.model.labels import AVOIDS_NODES
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.render.events import some_of

RECHECK_SECONDS = 15
STOP_AVOIDING_AFTER_SECONDS = 180


def force_delete_stuck_pods(builder: PlanBuilder) -> None:
    """Force-delete pods that have long been terminating on a node that is gone or not Ready.

    No kubelet will confirm their deletion, and their replacements need their names.
    """
    after = builder.job.failure_policy.force_delete_after_seconds
    if not after:
        return
    overdue = [
        pod
        for pod in builder.observed.pods
        if pod.metadata.deletion_timestamp
        and pod.metadata.deletion_grace_period_seconds  # with none, only a finalizer holds it
        and builder.is_due(pod.metadata.deletion_timestamp, after)
    ]
    if overdue and builder.knows_nodes(pod.spec.node_name for pod in overdue):
        down = [pod for pod in overdue if builder.is_node_down(pod.spec.node_name)]
        builder.pods_to_force_delete += down
        builder.run_again_in(RECHECK_SECONDS)  # nodes are not watched


def relax_avoidance(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Stop avoiding nodes if that leaves pods unschedulable, and replace those pods.

    A gang scheduler calls every pod of an incomplete gang unschedulable, and a cluster autoscaler
    needs time to add a node. So the wait begins once all pods exist and the last has been tried.
    """
    stuck = [
        replica
        for replica, pod in replicas.live
        if AVOIDS_NODES in pod.metadata.annotations and not pod.spec.node_name and pod.unschedulable
    ]
    if not stuck or replicas.missing or replicas.leaving or replicas.failed:
        return
    since = max(
        _unscheduled_since(builder, pod) for _, pod in replicas.live if not pod.spec.node_name
    )
    timeout = builder.job.failure_policy.startup_timeout_seconds
    if not builder.is_due(since, min(STOP_AVOIDING_AFTER_SECONDS, (timeout or math.inf) / 2)):
        return
    for replica in stuck:
        builder.state.replicas(replica.role.name).mark_for_replacement(replica.index)
    builder.state.forget_node_failures()
    pods = some_of([replica.name for replica in stuck])
    message = f"{pods} cannot be scheduled, so the job no longer avoids the nodes it failed on"
    builder.emit("NodeAvoidanceDropped", message, warning=True)


def _unscheduled_since(builder: PlanBuilder, pod: Pod) -> datetime:
    tried = pod.condition("PodScheduled", "False")
    return (tried and tried.last_transition_time) or pod.metadata.creation_timestamp or builder.now
