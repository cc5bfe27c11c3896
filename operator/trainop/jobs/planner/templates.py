"""Replaces the pods that cannot start, once their template has been corrected."""

from trainop.jobs.model.labels import TEMPLATE_HASH
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.roles import Replica
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.render.events import some_of

CREATING_SECONDS = 120
"""A pod in ContainerCreating for this long is stuck. Its status cannot tell a slow start from a
volume that fails to mount."""


def replace_outdated(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Replace the stuck pods of an older template. They never ran, so no restart is counted."""
    if builder.job.generation == 1:  # never edited
        return
    outdated = [
        replica
        for replica, pod in replicas.pending
        if replica.index not in builder.state.replicas(replica.role.name).started
        and _is_outdated(builder, replica, pod)
        and _is_stuck(builder, pod)
    ]
    for replica in outdated:
        builder.state.replicas(replica.role.name).mark_for_replacement(replica.index)
    if outdated:
        pods = some_of([replica.name for replica in outdated])
        builder.emit("TemplateChanged", f"Replacing {pods}, which could not start as it was")


def _is_outdated(builder: PlanBuilder, replica: Replica, pod: Pod) -> bool:
    """Tell whether the role's template has changed since the pod was created.

    A pod from another operator or an older release has no hash, so any edit of the job counts.
    """
    if made_from := pod.metadata.annotations.get(TEMPLATE_HASH):
        return made_from != builder.job.template_hashes[replica.role.name]
    return builder.state.observed_generation not in (None, builder.job.generation)


def _is_stuck(builder: PlanBuilder, pod: Pod) -> bool:
    containers = pod.all_containers
    if pod.unschedulable or any(each.start_problem for each in containers):
        return True
    if not pod.spec.node_name or any(each.state.running for each in containers):
        return False
    created = pod.metadata.creation_timestamp
    return created is not None and builder.is_due(created, CREATING_SECONDS)
