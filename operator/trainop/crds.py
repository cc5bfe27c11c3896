"""The CRD of each kind of job, and the revision that tells which of two CRDs is newer."""

from collections.abc import Mapping
from importlib import resources
from typing import Any

import yaml

import kubeloop
from kubeloop import Resource
from trainop.jobs import Kind
from trainop_api import Job

REVISION = 5
"""Raise this with every schema change. It keeps an older operator from downgrading a CRD."""

REVISION_ANNOTATION = "trainop/crd-revision"

# These replace the CRDs of operators that may still run, so no default install includes them.
_FOLDERS = {"mpijobs": "mpi/"} | dict.fromkeys(
    ("trainjobs", "trainingruntimes", "clustertrainingruntimes"), "trainer/"
)

# Deleting a CRD deletes its jobs, so no deployment tool may do it on its own.
_NEVER_DELETE = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


_JOBSET_PLACEHOLDER = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "jobsets.jobset.x-k8s.io", "labels": {"trainop/placeholder": "true"}},
    "spec": {
        "group": "jobset.x-k8s.io",
        "names": {"kind": "JobSet", "plural": "jobsets"},
        "scope": "Namespaced",
        "versions": [
            {
                "name": "v1alpha2",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "description": "Nothing runs these. Kueue needs the kind beside TrainJob.",
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


def models_of(kind: Kind) -> tuple[type[Resource], ...]:
    """Return the kind's references and then its own model, each of which has a CRD."""
    return (*kind.references, kind.model)


def placeholders(kind: Kind) -> list[dict[str, Any]]:
    """Return other projects' CRDs that must exist before the kind's. Never replace one with these.

    Kueue exits if it finds the CRD of TrainJob without that of JobSet, which stops every queue.
    """
    return [_JOBSET_PLACEHOLDER] if kind.name == "TrainJob" else []


def definition(model: type[Resource]) -> dict[str, Any]:
    """Return the CRD to install for one kind of job.

    A generated CRD takes its pod schema from the installed kubernetes-asyncio, and so changes with
    that library. The built-in kinds therefore use the files of `config/crd`, which ship in this
    package, so that one revision always means one schema. Other kinds are generated.
    """
    if model.__module__.partition(".")[0] != "trainop_api":
        return generate(model)
    manifest = resources.files("trainop") / "crd_manifests" / file_name(model)
    crd: dict[str, Any] = yaml.load(manifest.read_bytes(), yaml.CSafeLoader)
    return crd


def file_name(model: type[Resource]) -> str:
    """Return the path of a built-in kind's file under `config/crd`."""
    resource = model.resource_type
    return f"{_FOLDERS.get(resource.plural, '')}{resource.group}_{resource.plural}.yaml"


def generate(model: type[Resource]) -> dict[str, Any]:
    """Build a kind's CRD from its model."""
    crd = kubeloop.crd(*model.versions() if issubclass(model, Job) else [model])
    crd["metadata"]["annotations"] = {**_NEVER_DELETE, REVISION_ANNOTATION: str(REVISION)}
    return crd


def is_older(stored: Mapping[str, Any], ours: Mapping[str, Any]) -> bool:
    """Tell whether `stored` has an earlier revision, or none, and no version that ours lacks."""
    return _revision(stored) < _revision(ours) and _versions(stored) <= _versions(ours)


def _revision(crd: Mapping[str, Any]) -> float:
    """Return a CRD's revision. One that is not a number may be a later release's, and so wins."""
    revision = crd["metadata"].get("annotations", {}).get(REVISION_ANNOTATION, "0")
    return int(revision) if revision.isdecimal() else float("inf")


def _versions(crd: Mapping[str, Any]) -> set[str]:
    return {version["name"] for version in crd["spec"]["versions"]}
