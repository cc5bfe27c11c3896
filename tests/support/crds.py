"""Upstream's CRDs and examples, which are read in place, and ways to take a schema apart."""

from pathlib import Path

import pytest
import yaml

UPSTREAM = Path(__file__).parents[3] / "shared" / "upstream"

needs_upstream = pytest.mark.skipif(
    not UPSTREAM.is_dir(), reason="Kubeflow's CRDs and examples are not in ../shared/upstream"
)

EXAMPLES = sorted([*UPSTREAM.glob("examples/*.yaml"), *UPSTREAM.glob("mpi-operator/examples/*")])
MPI_CRDS = {
    "v1": UPSTREAM / "crds/kubeflow.org_mpijobs.yaml",
    "v2beta1": UPSTREAM / "mpi-operator/crds/kubeflow.org_mpijobs.yaml",
}
REFUSED_UPSTREAM = "xgboost-smoke-dist-xgboostjob_v1alpha1_rabit_test.yaml"
"""Its templates have an apiVersion and a kind, which upstream's own CRD does not know either."""


def training_operators_crd():
    """Return Training Operator's CRD for PyTorchJob."""
    text = (UPSTREAM / "crds/kubeflow.org_pytorchjobs.yaml").read_text()
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def nodes(schema, path=""):
    """Yield each schema in and below this one, with its path."""
    yield path, schema
    for name, member in schema.get("properties", {}).items():
        yield from nodes(member, f"{path}.{name}")
    if element := schema.get("items") or schema.get("additionalProperties"):
        yield from nodes(element, f"{path}[]")


def root_schema(crd, version=None):
    """Return the schema of that version, or of the first."""
    found = next(each for each in crd["spec"]["versions"] if version in (None, each["name"]))
    return found["schema"]["openAPIV3Schema"]
