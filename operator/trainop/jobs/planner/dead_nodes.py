"""Frees a job from nodes that are down, or that it keeps off at too high a price."""

import math
from datetime import datetime

from trainop.jobs.model.labels import AVOIDS_NODES
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey
from trainop.jobs.render.events import some_of

RECHECK_SECONDS = 15
FORGIVE_AFTER_SECONDS = 180


def free_stuck_names(draft: Draft) -> None:
    """Force out pods that have long been terminating on a node that is gone or not Ready."""
    after = draft.job.failure_policy.force_delete_after_seconds
    if not after:
        return
    overdue = [
        pod
        for pod in draft.seen.pods
        if pod.metadata.deletion_timestamp
        and pod.metadata.deletion_grace_period_seconds  # with none, only a finalizer holds it
        and draft.due(pod.metadata.deletion_timestamp, after)
    ]
    if overdue and draft.knows_nodes(pod.spec.node_name for pod in overdue):
        down = [pod for pod in overdue if not draft.seen.nodes.get(pod.spec.node_name, True)]
        draft.plan.force_delete_pods += down
        draft.due(draft.now, RECHECK_SECONDS)  # nodes are not watched


def relax_avoidance(draft: Draft, found: Survey) -> None:
    """Replace the pods that cannot be placed while they keep off nodes, and forgive those nodes.

    A gang scheduler calls every pod of an incomplete gang unschedulable, and a cluster autoscaler
    needs time to add a node. So the wait begins once all pods exist and the last has been tried.
    """
    stuck = [
        replica
        for replica, pod in found.live
        if AVOIDS_NODES in pod.metadata.annotations and not pod.spec.node_name and pod.unschedulable
    ]
    if not stuck or found.missing or found.leaving or found.failed:
        return
    since = max(_waits_since(draft, pod) for _, pod in found.live if not pod.spec.node_name)
    timeout = draft.job.failure_policy.startup_timeout_seconds
    if not draft.due(since, min(FORGIVE_AFTER_SECONDS, (timeout or math.inf) / 2)):
        return
    for replica in stuck:
        draft.ledgers[replica.role.name].condemn(replica.index)
    draft.update(node_failures=None)
    pods = some_of([replica.name for replica in stuck])
    message = f"{pods} cannot be scheduled, so the job no longer keeps off the nodes it failed on"
    draft.emit("NodeAvoidanceDropped", message, warning=True)


def _waits_since(draft: Draft, pod: Pod) -> datetime:
    tried = pod.condition("PodScheduled", "False")
    return (tried and tried.last_transition_time) or pod.metadata.creation_timestamp or draft.now
