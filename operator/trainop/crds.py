"""The CRDs as they are shipped, and which of two is the newer."""

from collections.abc import Mapping
from typing import Any

import kubeloop
from trainop_api import Job

REVISION = 2
"""Rises with every change to a schema, so that an older operator never undoes a newer one's CRD."""

REVISION_ANNOTATION = "trainop/crd-revision"

# Deleting a CRD deletes its jobs, so no deployment tool may do it on its own.
_NEVER_DELETE = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


def definition(model: type[Job]) -> dict[str, Any]:
    """Return the CRD of one kind of job."""
    crd = kubeloop.crd(model)
    crd["metadata"]["annotations"] = {**_NEVER_DELETE, REVISION_ANNOTATION: str(REVISION)}
    return crd


def is_older(stored: Mapping[str, Any], ours: Mapping[str, Any]) -> bool:
    """Tell whether `stored` has an earlier revision, or none, and no version that ours lacks."""
    return _revision(stored) < _revision(ours) and _versions(stored) <= _versions(ours)


def _revision(crd: Mapping[str, Any]) -> float:
    """A revision that cannot be read was written by a later release, for all we know."""
    revision = crd["metadata"].get("annotations", {}).get(REVISION_ANNOTATION, "0")
    return int(revision) if revision.isdecimal() else float("inf")


def _versions(crd: Mapping[str, Any]) -> set[str]:
    return {version["name"] for version in crd["spec"]["versions"]}
