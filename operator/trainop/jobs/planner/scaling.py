"""Brings the job's pods and services to the size that it asks for."""

from collections.abc import Mapping

from trainop.jobs.model.labels import REPLICA_INDEX, REPLICA_TYPE
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.resolve import Replica
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey
from trainop.jobs.planner.restarts import is_delayed

FIRST_BATCH = 8
LARGEST_BATCH = 512


def note_resize(draft: Draft) -> None:
    """Restart a gang whose size has changed, or warn that its old pods do not know of it."""
    job = draft.job
    if draft.attempt.draining or job.obstacles:
        return
    before = {role: each.replicas for role, each in draft.ledgers.items() if each.replicas}
    after = {name: role.replicas for name, role in job.roles.items() if role.replicas}
    if before and before != after and draft.seen.pods:
        if job.restarts_as_gang and not job.elasticity:
            draft.next_attempt()
            draft.emit("Resized", f"Restarting all pods, as the job now has {job.size}")
        elif not job.elasticity or job.elasticity.least == job.elasticity.most:
            message = (
                "The job was resized, but its running pods keep the size that they started with. "
                "Suspend and resume it, or give it elastic bounds or restartScope: Gang"
            )
            draft.emit("ResizedWhileRunning", message, warning=True)
    for role in draft.ledgers.keys() - job.roles.keys():
        del draft.ledgers[role]
    for name, each in job.roles.items():
        draft.ledgers[name].replicas = each.replicas


def remove_unwanted(draft: Draft) -> None:
    """Delete the pods that the status now condemns, and the services of replicas scaled away."""
    job = draft.job
    condemned = {
        job.pod_name(name, index) for name in job.roles for index in draft.ledgers[name].replacing
    }
    draft.delete(
        p for p in draft.seen.pods if draft.attempt.draining or p.metadata.name in condemned
    )
    sizes = {role.label: role.replicas for role in job.roles.values()}
    draft.delete_services(each for each in draft.seen.services if _is_beyond(sizes, each))


def finish_scale_down(draft: Draft) -> None:
    """Delete what was scaled away before the job ended. A scale-down after that removes nothing."""
    plan, seen = draft.plan, draft.seen
    sizes = {
        role.label: max(role.replicas, recorded)
        for name, role in draft.job.roles.items()
        if (recorded := draft.ledgers[name].replicas) is not None
    }
    doomed = {each.metadata.uid for each in (*plan.delete_pods, *plan.delete_services)}
    draft.delete(p for p in seen.pods if _is_beyond(sizes, p) and p.metadata.uid not in doomed)
    draft.delete_services(
        s for s in seen.services if _is_beyond(sizes, s) and s.metadata.uid not in doomed
    )


def _is_beyond(sizes: Mapping[str, int], child: Pod | Service) -> bool:
    labels = child.metadata.labels
    size, index = sizes.get(labels.get(REPLICA_TYPE, "")), labels.get(REPLICA_INDEX, "")
    return size is not None and index.isdecimal() and int(index) >= size


def create_missing(draft: Draft, found: Survey) -> None:
    """Create the next batch, leader first.

    Batches grow with the number of pods that exist, so a job whose pods are all refused costs a
    few requests, and a suspension need not wait for the last of thousands.
    """
    job, seen = draft.job, draft.seen
    if seen.gate.hold or job.obstacle:
        return
    pods = {replica.name for replica in found.missing if _may_create(draft, replica)}
    has_service = {service.metadata.name for service in seen.services}
    needy = [
        replica
        for replica in job.replicas()
        if replica.name in pods
        or (job.kind.has_services and job.service_name(replica) not in has_service)
    ]
    draft.plan.incomplete = bool(needy)
    if not needy or (seen.refusal and not draft.due(seen.refusal.retry_at)):
        return
    size = FIRST_BATCH if seen.refusal else min(max(3 * len(seen.pods), FIRST_BATCH), LARGEST_BATCH)
    batch = needy[:size]
    draft.plan.create_pods = [replica for replica in batch if replica.name in pods]
    if job.kind.has_services:
        draft.plan.create_services = [
            each for each in job.services_of(batch) if each.name not in has_service
        ]
    draft.plan.more_to_create = len(needy) > size


def _may_create(draft: Draft, replica: Replica) -> bool:
    attempt = draft.attempt
    if attempt.draining or attempt.incident:
        return False
    is_replacement = attempt.starting_since is None and not attempt.came_up
    is_replacement |= replica.index in draft.ledgers[replica.role.name].recovering
    return not (is_replacement and is_delayed(draft))
