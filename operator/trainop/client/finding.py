"""Finds the job that a user names, among all kinds."""

import asyncio
from collections.abc import Sequence

from kubeloop import Client, Forbidden, NotFound, ShortName
from trainop.errors import UserError
from trainop.jobs import Kind, ResolvedJob, resolve_job
from trainop_api import Job

JobReference = str | Job
"""`NAME`, `KIND/NAME`, or a job that the client has returned."""


class JobNotFound(UserError, LookupError):
    """There is no such job, or it was deleted while it was waited for."""


async def find(
    client: Client, kinds: Sequence[Kind], reference: JobReference, namespace: str
) -> ResolvedJob:
    """Read a job afresh. A model stands for that very job, and not for another of its name."""
    if isinstance(reference, str):
        return await _by_name(client, kinds, reference, namespace)
    meta = reference.metadata
    job = await _by_name(client, kinds, title(reference), meta.namespace or namespace)
    if meta.uid not in ("", job.stored.metadata.uid):
        raise JobNotFound(f"{title(reference)} was deleted, and another job has its name")
    return job


def title(job: Job) -> str:
    """Return a job's name as kubectl writes it, like `pytorchjob/mnist`."""
    return f"{job.resource_type.kind.lower()}/{job.metadata.name}"


async def _by_name(
    client: Client, known: Sequence[Kind], reference: str, namespace: str
) -> ResolvedJob:
    prefix, _, name = reference.rpartition("/")
    kinds = [kind for kind in known if not prefix or prefix.lower() in _names_of(kind)]
    if not kinds:
        choices = ", ".join(kind.name for kind in known)
        raise UserError(f"{prefix} is not a kind of job: choose among {choices}")
    reads = (client.get(kind.model, name, namespace) for kind in kinds)
    found, forbidden = [], {}
    for kind, read in zip(kinds, await asyncio.gather(*reads, return_exceptions=True), strict=True):
        if isinstance(read, Forbidden):
            forbidden[kind.model.resource_type.plural] = read
        elif isinstance(read, ValueError):
            raise UserError(str(read))
        elif not isinstance(read, BaseException):
            found.append(resolve_job(kind, read))
        elif not isinstance(read, NotFound):
            raise read
    if len(found) > 1:
        choices = " or ".join(title(job.stored) for job in found)
        raise UserError(f"several jobs are named {name}: write {choices}")
    if not found and len(forbidden) == len(kinds):
        raise next(iter(forbidden.values()))
    if not found:
        unless = f", unless among the {', '.join(forbidden)}, which you have no permission to get"
        where = f"in the namespace {namespace}{unless if forbidden else ''}"
        raise JobNotFound(f"there is no job {reference} {where}")
    return found[0]


def _names_of(kind: Kind) -> set[str]:
    resource = kind.model.resource_type
    short = (each.name for each in kind.model.crd_markers() if isinstance(each, ShortName))
    names = (kind.name.lower(), resource.plural, *short)
    return {*names, *(f"{name}.{resource.group}" for name in names)}
