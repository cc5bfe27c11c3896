import copy
import functools
import hashlib
import json
import subprocess
import sys

import pytest
import yaml
from kubernetes_asyncio.client import V1PodSpec

import kubeloop
from kubeloop._model.markers import markers_of
from tests.support.crds import MPI_CRDS, UPSTREAM, needs_upstream, nodes, root_schema
from tests.support.rules import INVALID, KINDS
from trainop.cli import main
from trainop.crds import REVISION, definition, models_of
from trainop.kinds import all_kinds
from trainop_api import (
    JAXJob,
    JobStatus,
    MPIJob,
    MPIJobV1,
    PaddleJob,
    PyTorchJob,
    RunPolicyDefaults,
    TFJob,
    XGBoostJob,
    run_policy_violations,
    violations,
)
from trainop_api.edl import TrainingJobStatus

FINGERPRINTS = {
    1: "72b50786f5d52599",
    2: "bce29b77ddda8ec9",
    3: "87942181b086dfc1",
    4: "91a3d89046786c8c",
    5: "f1e6a47ea69c4f7b",
}
"""One for each revision. Add a line, and never change that of a released revision."""

INHERITED = [PyTorchJob, TFJob, PaddleJob, XGBoostJob, JAXJob]


@functools.cache
def upstream_crd(model):
    path = UPSTREAM / "crds" / f"kubeflow.org_{model.resource_type.plural}.yaml"
    if issubclass(model, MPIJob):
        path = MPI_CRDS[model.resource_type.version]
    return yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def shape(node):
    keywords = ("type", "format", "pattern", "anyOf", "x-kubernetes-int-or-string")
    return {keyword: node.get(keyword) for keyword in keywords}


def semantics(node):
    return {
        "default": node.get("default"),
        "required": sorted(node.get("required", ())),
        "list": node.get("x-kubernetes-list-type", "atomic"),
        "keys": node.get("x-kubernetes-list-map-keys"),
        "map": node.get("x-kubernetes-map-type", "granular"),
    }


@needs_upstream
@pytest.mark.parametrize("model", [*INHERITED, MPIJob, MPIJobV1])
def test_every_upstream_field_is_kept_as_it_was(model):
    ours = dict(nodes(root_schema(definition(model), model.resource_type.version)))
    theirs = dict(nodes(root_schema(upstream_crd(model))))
    assert len(theirs) > 1000
    assert theirs.keys() - ours.keys() == set()
    for path, node in theirs.items():
        assert shape(ours[path]) == shape(node), path
        if ".template." in path:
            assert ours[path].get("default") == node.get("default"), path
            assert set(ours[path].get("required", ())) <= set(node.get("required", ())), path
        else:
            added = {"default": {}} if path == ".spec.runPolicy" else {}
            assert semantics(ours[path]) == semantics(node) | added, path


@needs_upstream
@pytest.mark.parametrize("model", INHERITED)
def test_names_subresources_and_first_columns_are_upstreams(model):
    def outline(crd):
        (version,) = crd["spec"]["versions"]
        columns = version["additionalPrinterColumns"][:2]
        version = {**version, "schema": None, "additionalPrinterColumns": columns}
        return crd["metadata"]["name"], {**crd["spec"], "versions": version}

    ours = copy.deepcopy(definition(model))
    names = ours["spec"]["names"]
    assert (names.pop("categories"), len(names.pop("shortNames"))) == (["training"], 1)
    assert outline(ours) == outline(upstream_crd(model))


def test_both_versions_of_mpi_job_have_the_same_fields_and_differ_in_their_transport():
    v1, v2 = (dict(nodes(root_schema(definition(MPIJob), each))) for each in ("v1", "v2beta1"))

    assert {path: shape(node) for path, node in v1.items()} == {p: shape(n) for p, n in v2.items()}
    assert [each[".spec.transport"]["default"] for each in (v1, v2)] == ["Exec", "SSH"]


@pytest.mark.parametrize("model", [model for model in KINDS if model is not MPIJob])
def test_outside_pod_specs_only_the_run_policy_and_suspend_have_stored_defaults(model):
    defaults = {
        path: node["default"]
        for path, node in nodes(root_schema(definition(model)))
        if "default" in node and ".template.spec." not in path
        if not path.startswith(".spec.volumes[]")  # TrainingJob has no template
    }
    assert defaults == {".spec.runPolicy": {}, ".spec.runPolicy.suspend": False}


@pytest.mark.parametrize("model", KINDS)
def test_a_status_write_meets_no_rule_of_its_own(model):
    status = root_schema(definition(model))["properties"]["status"]
    assert [path for path, node in nodes(status) if "x-kubernetes-validations" in node] == []


def test_a_changed_schema_has_a_new_revision():
    specs = [definition(model)["spec"] for kind in all_kinds() for model in models_of(kind)]
    for spec in specs:
        for _, node in nodes(root_schema({"spec": spec})):
            node.pop("description", None)
    fingerprint = hashlib.sha256(json.dumps(specs, sort_keys=True).encode()).hexdigest()[:16]
    assert max(FINGERPRINTS) == REVISION
    assert FINGERPRINTS[REVISION] == fingerprint, (
        f"a schema changed: raise REVISION in trainop.crds and add {fingerprint!r} here"
    )


def test_only_outside_kinds_follow_the_installed_pod_schema(monkeypatch):
    class OutsideJob(PyTorchJob, group="example.com", plural="outsidejobs"):
        pass

    def has_pod_field(model, name):
        return any(
            path.endswith(f".spec.{name}") for path, _ in nodes(root_schema(definition(model)))
        )

    monkeypatch.setitem(V1PodSpec.attribute_map, "hostname", "fieldOfALaterRelease")
    assert has_pod_field(OutsideJob, "fieldOfALaterRelease")
    assert has_pod_field(PyTorchJob, "hostname")
    assert not has_pod_field(PyTorchJob, "fieldOfALaterRelease")


def test_every_rule_has_a_job_that_breaks_it():
    def placeless(model, steps):
        return tuple(step for step in steps if step not in (model.replica_key(), "*"))[-1:]

    declared, broken = set(), set()
    for model in KINDS:
        for path, rule in markers_of(model):
            if isinstance(rule, kubeloop.Rule) and rule.check:
                declared.add((() if rule.field else placeless(model, path), rule.message))
    for model, document, _ in INVALID.values():
        for field, message in violations(model.model_validate(document)):
            steps = [step.partition("[")[0] for step in field.split(".")]
            broken |= {((), message), (placeless(model, steps), message)}
    assert len(declared) > 50
    assert declared - broken == set()


def test_defaults_are_held_to_the_rules_of_a_run_policy():
    defaults = RunPolicyDefaults.model_validate({"failurePolicy": {"restartScope": "All"}})
    assert list(map(str, run_policy_violations(defaults))) == [
        "failurePolicy.restartScope: must be Pod or Gang"
    ]


def printed_kinds(capsys, *flags):
    assert main(["crd", *flags]) == 0
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [crd["spec"]["names"]["kind"] for crd in yaml.load_all(capsys.readouterr().out, loader)]


def test_the_crds_of_training_job_and_mpi_job_are_printed_only_when_named(capsys):
    assert printed_kinds(capsys) == [*(model.__name__ for model in INHERITED), "GenericJob"]
    assert printed_kinds(capsys, "--enable-scheme=trainingjob") == ["TrainingJob"]
    with_mpi = printed_kinds(capsys, "--enable-scheme=default", "--enable-scheme=mpijob")
    assert with_mpi == [*printed_kinds(capsys), "MPIJob"]


def test_an_unknown_kind_is_rejected_with_the_choices(capsys):
    assert main(["crd", "--enable-scheme", "MXJob"]) == 1
    assert "no kind 'MXJob' here: choose among PyTorchJob, TFJob" in capsys.readouterr().err


def test_the_models_and_their_rules_load_no_network_library():
    script = (
        "import sys, kubeloop, trainop_api as api; kubeloop.crd; api.violations(api.PyTorchJob())\n"
        "print(sorted({'aiohttp', 'kubernetes_asyncio', 'urllib3'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_no_field_of_the_common_status_takes_a_name_that_a_kind_has_for_its_own():
    assert {
        "phase",
        "reason",
    } <= TrainingJobStatus.model_fields.keys() - JobStatus.model_fields.keys()
