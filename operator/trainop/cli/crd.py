"""`crd`: print the CustomResourceDefinitions."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

import kubeloop
from trainop.cli import CommandError, yaml_text
from trainop.kinds import KindError, select_kinds
from trainop_api import Job

REVISION = 1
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


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="trainop crd",
        description="Print the CustomResourceDefinitions, ready for `kubectl apply -f -`.",
    )
    parser.add_argument(
        "--enable-scheme",
        action="append",
        default=[],
        metavar="KIND",
        help="print only this kind; may be repeated (default: all but TrainingJob)",
    )
    options = parser.parse_args(arguments)
    try:
        definitions = [definition(kind.model) for kind in select_kinds(options.enable_scheme)]
    except (KindError, kubeloop.SchemaError) as error:
        raise CommandError(str(error)) from None
    yaml_text.write(definitions, sys.stdout, compact=True)
    return 0
