"""Takes back a pod or service that has a replica's name, but that the cache does not show as ours.

That happens when someone removes its labels, or when a deletion of the job orphaned it.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from kubeloop import ApiError, Client, Conflict, ObjectMeta, Resource
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.labels import OPERATOR_NAME


class NameTaken(ApiError):
    """Another object has the name that a replica needs."""

    code, reason = 409, "NameTaken"


class LabelsRemoved(ApiError):
    """A webhook removes what marks a pod or service as the job's, so no watch shows it."""

    code, reason = 403, "LabelsRemoved"

    @classmethod
    def from_object(cls, name: str) -> "LabelsRemoved":
        return cls(
            f"a mutating webhook or policy removes the label {OPERATOR_NAME} or the owner reference"
            f" from {name}, so the operator cannot watch it: exempt this job's pods and services"
        )


class Ownership(Enum):
    OURS = auto()
    UNLABELLED = auto()
    """The job owns it, but it has lost a label that the watch selects on."""
    ORPHANED = auto()
    """It has the job's labels and no owner."""
    FOREIGN = auto()


def ownership(existing: ObjectMeta, job_uid: str, labels: Mapping[str, str]) -> Ownership:
    """Tell whose an existing object is, given the labels that the job's own would have."""
    owner, labelled = existing.controller, labels.items() <= existing.labels.items()
    if owner is None:
        adoptable = labelled and not existing.deletion_timestamp
        return Ownership.ORPHANED if adoptable else Ownership.FOREIGN
    if owner.uid != job_uid:
        return Ownership.FOREIGN
    return Ownership.OURS if labelled else Ownership.UNLABELLED


def is_watched(job: ResolvedJob, child: Resource) -> bool:
    """Tell whether the cache will show this object as a child of the job."""
    return OPERATOR_NAME in child.metadata.labels and job.stored.controls(child)


async def reclaim(
    client: Client, job: ResolvedJob, model: type[Resource], name: str, labels: Mapping[str, str]
) -> None:
    """Relabel or adopt the object of that name. Raise `NameTaken` if it is someone else's."""
    meta = (await client.get(model, name, job.namespace)).metadata
    patch: dict[str, Any] = {"resourceVersion": meta.resource_version}
    match ownership(meta, job.stored.metadata.uid, labels):
        case Ownership.OURS:
            return
        case Ownership.UNLABELLED:
            patch["labels"] = labels
        case Ownership.ORPHANED:
            await _require_not_deleted(client, job)
            patch["ownerReferences"] = [job.stored.owner_reference()]
        case Ownership.FOREIGN:
            owner, noun = meta.controller, model.resource_type.kind.lower()
            whose = f"the {owner.kind} {owner.name} ({owner.uid})" if owner else "no job"
            raise NameTaken(f"a {noun} of that name exists, and belongs to {whose}")
    patched = await client.patch(model, name, {"metadata": patch}, job.namespace, type="strategic")
    if not is_watched(job, patched):
        raise LabelsRemoved.from_object(name)


async def _require_not_deleted(client: Client, job: ResolvedJob) -> None:
    """Ask the API server, since a job deleted with `--cascade=orphan` must not adopt its pods."""
    meta = (await client.get(job.kind.model, job.name, job.namespace)).metadata
    if meta.uid != job.stored.metadata.uid or meta.deletion_timestamp:
        raise Conflict(f"{job.stored.key} is being deleted")
