"""Replaces the pods that cannot start, once their template has been corrected."""

from trainop.jobs.model.labels import TEMPLATE_HASH
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.resolve import Replica
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey
from trainop.jobs.render.events import some_of

CREATING_SECONDS = 120
"""A pod's status does not tell a volume that cannot be mounted from a slow start, so time does."""


def replace_outdated(draft: Draft, found: Survey) -> None:
    """Replace, at no cost, each stuck pod that never ran and was made from an older template."""
    outdated = [
        replica
        for replica, pod in found.live
        if pod.status.phase == "Pending"
        and replica.index not in draft.ledgers[replica.role.name].started
        and _is_outdated(draft, replica, pod)
        and _is_stuck(draft, pod)
    ]
    for replica in outdated:
        draft.ledgers[replica.role.name].condemn(replica.index)
    if outdated:
        pods = some_of([replica.name for replica in outdated])
        draft.emit("TemplateChanged", f"Replacing {pods}, which could not start as it was")


def _is_outdated(draft: Draft, replica: Replica, pod: Pod) -> bool:
    """Compare hashes. A pod that another operator or release made has none, so any edit counts."""
    stored = draft.job.stored
    if stored.metadata.generation == 1:
        return False
    if made_from := pod.metadata.annotations.get(TEMPLATE_HASH):
        return made_from != draft.job.template_hashes[replica.role.name]
    return stored.status.observed_generation not in (None, stored.metadata.generation)


def _is_stuck(draft: Draft, pod: Pod) -> bool:
    containers = pod.all_containers
    if pod.unschedulable or any(each.held_up for each in containers):
        return True
    if not pod.spec.node_name or any(each.state.running for each in containers):
        return False
    created = pod.metadata.creation_timestamp
    return created is not None and draft.due(created, CREATING_SECONDS)
