"""Gives the jobs of a file the objects that they name, as the operator would from a cluster."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from trainop.files.manifests import Manifest, Manifests


def with_references(found: Manifests, *, shipped: bool) -> Manifests:
    """Look for each job's reference among the other documents, and if `shipped`, among ours."""
    jobs = [
        _with_reference(
            each, [*found.others[::-1], *(each.kind.shipped_objects() if shipped else ())]
        )
        for each in found.jobs
    ]
    return dataclasses.replace(found, jobs=jobs)


def _with_reference(manifest: Manifest, documents: Iterable[Mapping[str, Any]]) -> Manifest:
    kind, job = manifest.kind, manifest.job
    if (reference := kind.reference(job)) is None:
        return manifest
    resource, (namespace, name) = reference.model.resource_type, reference.key
    for document in documents:
        metadata = document["metadata"]
        theirs = metadata.get("namespace") or namespace
        is_beside = theirs == namespace or not (resource.namespaced and namespace)
        if (document["kind"], metadata.get("name")) == (resource.kind, name) and is_beside:
            status = kind.with_reference(job, reference.model.model_validate(document))
            return dataclasses.replace(manifest, job=job.model_copy(update={"status": status}))
    return manifest
