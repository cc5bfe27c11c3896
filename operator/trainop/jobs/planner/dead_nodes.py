"""Keeps a job from being blocked by a node that is down, or by the nodes that it avoids."""

import math
from datetime import datetime

from trainop.jobs.model.labels import AVOIDS_NODES
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import with_reason
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.exits import Outcome
from trainop.jobs.render.events import some_of
from trainop_api import Failure

NODE_NOT_READY = "NodeNotReady"
RECHECK_SECONDS = 15
STOP_AVOIDING_AFTER_SECONDS = 180


def find_lost_pods(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Treat the pods on lost nodes as failed, without waiting for their eviction.

    One that never ran is merely replaced.
    """
    if not (builder.job.node_lost_after and any_is_down(builder, replicas)):
        return
    nodes = _lost_nodes(builder, {pod.spec.node_name for _, pod in replicas.live})
    for replica, pod in [each for each in replicas.live if each[1].spec.node_name in nodes]:
        states = builder.state.replicas(replica.role.name)
        if replica.index in states.started:
            replicas.fail(replica, pod, lost(builder, pod))
        else:
            states.mark_for_replacement(replica.index)
            message = f"Replacing {replica.name}, as its node {pod.spec.node_name} is down"
            builder.emit(NODE_NOT_READY, message, warning=True)


def any_is_down(builder: PlanBuilder, replicas: ClassifiedReplicas) -> bool:
    """Tell whether the watch of nodes shows a live pod's node as down."""
    down = builder.observed.down_nodes
    return bool(down) and any(pod.spec.node_name in down for _, pod in replicas.live)


def _lost_nodes(builder: PlanBuilder, used: set[str]) -> set[str]:
    """Return the nodes that are gone, or have long been not Ready while the job is silent."""
    down = {name: node for name, node in builder.observed.down_nodes.items() if name in used}
    suspects = {name for name, node in down.items() if node.gone}
    overdue = {
        name
        for name, node in down.items()
        if not node.gone and builder.is_due(node.since, builder.job.node_lost_after)
    }
    if overdue and builder.observed.progressing is False:
        suspects |= overdue
    elif overdue:
        builder.check_progress = True
    # The watch may lag, as for a node that has only just joined, so the API server has to agree.
    return set(filter(builder.is_node_down, suspects)) if builder.knows_nodes(suspects) else set()


def lost(builder: PlanBuilder, pod: Pod) -> Outcome:
    """Return the outcome of a pod that seems to run, on a node that is down."""
    failure = Failure(pod=pod.metadata.name, node=pod.spec.node_name, time=builder.timestamp)
    return Outcome(as_lost(failure), disrupted=True)


def as_lost(failure: Failure) -> Failure:
    """Return a failure with its node as the reason."""
    message = f"The node {failure.node} is gone or not Ready"
    return with_reason(failure, NODE_NOT_READY, message, disrupted=True)


def force_delete_stuck_pods(builder: PlanBuilder) -> None:
    """Force-delete pods that have long been terminating on a node that is gone or not Ready.

    No kubelet will confirm their deletion, and their replacements need their names. With no
    `forceDeleteAfterSeconds`, only a pod that the job itself gave up for lost is forced out.
    """
    after, last = builder.job.failure_policy.force_delete_after_seconds, builder.state.last_failure
    pods = builder.observed.pods
    if after is None and builder.job.node_lost_after and builder.observed.down_nodes:
        lost_a_node = last is not None and last.reason == NODE_NOT_READY
        on_down_nodes = (pod for pod in pods if pod.spec.node_name in builder.observed.down_nodes)
        pods = [pod for pod in on_down_nodes if lost_a_node or not pod.has_run]
    elif not after:
        return
    overdue = [
        pod
        for pod in pods
        if pod.metadata.deletion_timestamp
        and pod.metadata.deletion_grace_period_seconds  # with none, only a finalizer holds it
        and builder.is_due(pod.metadata.deletion_timestamp, after or 0)
    ]
    if overdue and builder.knows_nodes(pod.spec.node_name for pod in overdue):
        down = [pod for pod in overdue if builder.is_node_down(pod.spec.node_name)]
        builder.pods_to_force_delete += down
        builder.run_again_in(RECHECK_SECONDS)  # The operator may not be allowed to watch nodes.


def relax_avoidance(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Stop avoiding nodes if that leaves pods unschedulable, and replace those pods.

    A gang scheduler calls every pod of an incomplete gang unschedulable, and a cluster autoscaler
    needs time to add a node. So the wait begins once all pods exist and the last has been tried.
    """
    stuck = [
        replica
        for replica, pod in replicas.pending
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
