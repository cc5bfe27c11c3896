"""Holds an attempt that keeps its pods until the last one has left no process in any of them.

Pods that cannot go on are replaced meanwhile. That is free, as their attempt was already counted.
"""

from trainop.jobs.model.objects import Pod
from trainop.jobs.model.orders import stop_grace_seconds
from trainop.jobs.model.roles import Replica
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.in_place.orders import STACKS_SECONDS
from trainop.jobs.planner.in_place.restart import can_be_kept, find_edit
from trainop.jobs.planner.reports import is_in_place, is_kept, is_ready_to_run
from trainop.jobs.planner.restarts import is_delayed
from trainop.jobs.render.events import some_of

KILL_SECONDS = 30
"""How long a process may outlive SIGKILL, as one can inside a GPU driver, before its pod goes."""


def advance(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Replace the pods that are unfit, and lift the barrier once every pod waits at it."""
    if builder.attempt.barrier_since is None or builder.attempt.incident or replicas.failed:
        return
    if not is_in_place(builder) or find_edit(builder):
        builder.begin_next_attempt()
        return
    unfit, stuck = [], []
    for replica, pod in (each for each in replicas.live if is_kept(builder, each[1])):
        if not can_be_kept(builder, replica, pod):
            unfit.append(replica)
        elif _is_overdue(builder, replica, pod):
            stuck.append(replica)
    for replica in (*unfit, *stuck):
        builder.state.replicas(replica.role.name).mark_for_replacement(replica.index)
    if stuck:
        pods = some_of([replica.name for replica in stuck])
        builder.emit("DidNotStop", f"Replacing {pods}, whose processes did not stop", warning=True)
    all_wait = len(replicas.live) == sum(role.replicas for role in builder.stage) and all(
        is_ready_to_run(builder, pod) and not _is_replacing(builder, replica)
        for replica, pod in replicas.live
    )
    if all_wait and not is_delayed(builder):
        builder.state.lift_barrier(role.name for role in builder.stage)


def _is_replacing(builder: PlanBuilder, replica: Replica) -> bool:
    return replica.index in builder.state.replicas(replica.role.name).replacing


def _is_overdue(builder: PlanBuilder, replica: Replica, pod: Pod) -> bool:
    """Tell whether a pod has had all its time to stop, while this operator was there to see it."""
    if is_ready_to_run(builder, pod) or not (since := builder.attempt.barrier_since):
        return False
    if contact := builder.observed.supervisors.get(pod.metadata.uid):
        since = max(since, contact.since)
    grace = stop_grace_seconds(builder.job, replica.role)
    return builder.is_due(since, STACKS_SECONDS + grace + KILL_SECONDS)
