"""Creates jobs with what they need, and leaves none of their code behind if that fails."""

import contextlib
from collections.abc import Iterator
from typing import Any

from kubeloop import AlreadyExists, ApiError, Client, KubeError, NotFound, NotServed, Untyped
from trainop.errors import UserError
from trainop.files.manifests import Manifest, Manifests
from trainop.files.reading import printable
from trainop.jobs.model.labels import CODE_OF
from trainop_api import Job

Document = dict[str, Any]

_FIELD_MANAGER = "trainop"


class ConfigMap(Untyped, plural="configmaps"):
    """A ConfigMap with all its fields."""


async def submit(client: Client, found: Manifests, namespace: str) -> list[Job]:
    """Apply the other objects and create the jobs, in `namespace` if they name none.

    The jobs are tried first, so that one that would be refused changes nothing but namespaces.
    """
    for other in found.others:
        if other["kind"] == "Namespace":
            await _apply(client, other, "")
    for job in found.jobs:
        await _create_job(client, job, namespace, dry_run=True)
    code = {id(job): [o for o in found.others if _is_code_of(o, job)] for job in found.jobs}
    owned = {id(each) for documents in code.values() for each in documents}
    for other in found.others:
        if other["kind"] != "Namespace" and id(other) not in owned:
            await _apply(client, other, namespace)
    return [await _create_with_code(client, job, code[id(job)], namespace) for job in found.jobs]


def _is_code_of(document: Document, job: Manifest) -> bool:
    given, own = document["metadata"], job.document["metadata"]
    labels = given.get("labels")
    owner = labels.get(CODE_OF) if isinstance(labels, dict) else None
    is_beside = given.get("namespace") == own.get("namespace")
    return bool(document["kind"] == "ConfigMap" and is_beside and owner == own.get("name", ""))


async def _create_with_code(
    client: Client, manifest: Manifest, code: list[Document], namespace: str
) -> Job:
    """Create the code, then the job, and then hand the code to the job.

    In the other order the pods could start before their volume exists.
    """
    namespace = manifest.job.metadata.namespace or namespace
    created: list[ConfigMap] = []
    try:
        for document in code:
            # One that exists has the same content, and is left from a deleted job of this name.
            with _naming(document), contextlib.suppress(AlreadyExists):
                created.append(await client.create(ConfigMap, document, namespace))
        job = await _create_job(client, manifest, namespace)
    except BaseException:
        for each in created:
            with contextlib.suppress(KubeError):
                await client.delete(ConfigMap, each.key.name, namespace, uid=each.metadata.uid)
        raise
    for document in code:
        await _hand_over(client, document, job)
    return job


async def _hand_over(client: Client, document: Document, job: Job) -> None:
    # Blocking the owner's deletion would need a permission that most users lack.
    reference = job.owner_reference() | {"blockOwnerDeletion": False, "controller": False}
    owned = {"ownerReferences": [reference]}
    name, namespace = document["metadata"]["name"], job.metadata.namespace
    try:
        try:
            await client.patch(ConfigMap, name, {"metadata": owned}, namespace)
        except NotFound:
            body = document | {"metadata": document["metadata"] | owned}
            await client.create(ConfigMap, body, namespace)
    except ApiError as error:
        problem = f"the job {job.metadata.name} was created, but does not own the ConfigMap {name}"
        raise UserError(f"{problem}: {error}") from error


async def _create_job(
    client: Client, manifest: Manifest, namespace: str, *, dry_run: bool = False
) -> Job:
    kind, version, meta = manifest.kind, type(manifest.job), manifest.job.metadata
    with _naming(manifest.document):
        try:
            job: Job = await client.create(
                version, manifest.document, meta.namespace or namespace, dry_run=dry_run
            )
        except AlreadyExists:
            remedy = "delete it, choose another name, or `rerun` it"
            raise UserError(f"a {kind.name} named {meta.name} exists: {remedy}") from None
        except NotFound:
            if await client.serves(version):
                raise
            raise UserError(f"{client.server} has no CRD for {kind.name}") from None
    return job


async def _apply(client: Client, document: Document, namespace: str) -> None:
    with _naming(document):
        model = await client.discover(document["apiVersion"], document["kind"])
        where = {"namespace": namespace} if model.resource_type.namespaced else {}
        body = document | {"metadata": where | document["metadata"]}
        if document["metadata"].get("name"):
            await client.apply(model, body, field_manager=_FIELD_MANAGER)
        else:
            await client.create(model, body)


@contextlib.contextmanager
def _naming(document: Document) -> Iterator[None]:
    """Say which object an error is about."""
    try:
        yield
    except (ApiError, NotServed, ValueError) as error:
        name = document["metadata"].get("name", "")
        raise UserError(printable(f"{document['kind']} {name}: {error}")) from error
