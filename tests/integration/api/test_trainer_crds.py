"""The CRDs of TrainJob and its runtimes: beside Trainer's, and in what they refuse."""

import json

import pytest
import yaml

import kubeloop
from kubeloop import Invalid, violations
from kubeloop._model.markers import markers_of
from tests.support.crds import UPSTREAM, needs_upstream, nodes, root_schema
from tests.support.rules import edited
from tests.support.trainjob import runtime, step, train_job
from trainop.crds import definition
from trainop.kinds.trainjob import runtimes
from trainop_api import ClusterTrainingRuntime, TrainingRuntime, TrainJob

MODELS = {model.__name__: model for model in (TrainJob, TrainingRuntime, ClusterTrainingRuntime)}
JOBSET = "spec.template.spec"
STEP = f"{JOBSET}.replicatedJobs.0"
BATCH = f"{STEP}.template.spec"
A_RULE = {"name": "a", "action": "FailJobSet"}


def rules(**fields):
    return {"rules": [A_RULE | fields]}


REFUSED_IN_A_JOB = {
    "spec.runtimeRef.kind": "Other",
    "spec.runtimeRef.apiGroup": "example.com",
    "spec.managedBy": "example.com/other",
    "spec.activeDeadlineSeconds": 0,
    "spec.trainer.numNodes": 0,
    "spec.trainer.numProcPerNode": 0,
    "spec.initializer.model.storageUri": "bucket/model",
    "spec.labels": {"a": "b"},
    "spec.annotations": {"a": "b"},
    "spec.podTemplateOverrides": [{"targetJobs": [{"name": "node"}]}],
    "spec.podSpecOverrides": [{}],
    "metadata.name": "a.b",
}
REFUSED_IN_A_RUNTIME = [
    ("spec.mlPolicy", {"flux": {}}, "flux"),
    ("spec.mlPolicy.jax", {}, "mlPolicy"),
    ("spec.mlPolicy.torch.elasticPolicy", {"maxNodes": 2}, "elasticPolicy"),
    ("spec.mlPolicy", {"mpi": {"mpiImplementation": "Intel"}}, "mpiImplementation"),
    (f"{JOBSET}.replicatedJobs", [step(f"s{i}") for i in range(17)], "replicatedJobs"),
    (f"{JOBSET}.managedBy", "example.com/other", "managedBy"),
    (f"{JOBSET}.network.subdomain", "other", "subdomain"),
    (f"{JOBSET}.network.enableDNSHostnames", False, "enableDNSHostnames"),
    (f"{JOBSET}.failurePolicy.restartStrategy", "InPlaceRestart", "restartStrategy"),
    (f"{JOBSET}.failurePolicy", rules(action="RestartJob"), "action"),
    (f"{JOBSET}.failurePolicy", rules(action="RestartJobAndIgnoreMaxRestarts"), "action"),
    (f"{JOBSET}.failurePolicy", rules(onJobFailureMessagePatterns=["a"]), "MessagePatterns"),
    (f"{JOBSET}.failurePolicy", rules(onJobFailureReasons=["DeadlineExceeded"]), "Reasons[0]"),
    (f"{STEP}.replicas", 2, "replicas"),
    (f"{BATCH}.backoffLimitPerIndex", 1, "backoffLimitPerIndex"),
    (f"{BATCH}.maxFailedIndexes", 1, "maxFailedIndexes"),
    (f"{BATCH}.podFailurePolicy", {"rules": [{"action": "FailIndex"}]}, "action"),
    (f"{BATCH}.successPolicy", {"rules": [{"succeededCount": 1}]}, "successPolicy"),
    (f"{BATCH}.selector", {"matchLabels": {"a": "b"}}, "selector"),
    (f"{BATCH}.manualSelector", True, "manualSelector"),
    (f"{BATCH}.managedBy", "example.com/other", "managedBy"),
    ("spec.runPolicy.failurePolicy.restartScope", "All", "restartScope"),
]
CASES = {
    **{
        f"job {path}": (edited(train_job(), {path: value}), path)
        for path, value in REFUSED_IN_A_JOB.items()
    },
    **{
        f"runtime {number} {named}": (edited(runtime(), {path: value}), named)
        for number, (path, value, named) in enumerate(REFUSED_IN_A_RUNTIME)
    },
}


@needs_upstream
@pytest.mark.parametrize("model", MODELS.values())
def test_every_field_of_trainers_crd_is_kept_with_its_type_default_and_keys(model):
    path = UPSTREAM / f"trainer/crds/trainer.kubeflow.org_{model.resource_type.plural}.yaml"
    upstream = yaml.load(path.read_text(), yaml.CSafeLoader)
    ours, theirs = (dict(nodes(root_schema(crd))) for crd in (definition(model), upstream))

    assert len(theirs) > 500
    assert theirs.keys() - ours.keys() == set()
    for field, node in theirs.items():
        kept = ours[field]
        for keyword in ("type", "format", "default", "x-kubernetes-int-or-string"):
            assert kept.get(keyword) == node.get(keyword), (field, keyword)
        assert {*kept.get("required", ())} <= {*node.get("required", ())}, field
        if field.count("[]") == 0 and "resourcesPerNode" not in field:
            keys = "x-kubernetes-list-map-keys"
            assert kept.get(keys) == node.get(keys), field
    spec = definition(model)["spec"]
    assert upstream["spec"]["names"].items() <= spec["names"].items()
    assert (spec["scope"], spec["versions"][0].get("subresources")) == (
        upstream["spec"]["scope"],
        upstream["spec"]["versions"][0].get("subresources"),
    )


@pytest.mark.parametrize("model", MODELS.values())
def test_a_crd_fits_into_the_annotation_of_a_client_side_apply(model):
    assert len(json.dumps(definition(model), separators=(",", ":"))) < 200_000


@pytest.mark.parametrize("name", CASES)
async def test_the_server_and_python_refuse_by_name_and_in_the_same_words(client, crds, name):
    document, named = CASES[name]
    model = MODELS[document["kind"]]

    (found,) = violations(model.model_validate(document))
    with pytest.raises(Invalid) as refusal:
        await client.create(model, document, "default", dry_run=True)

    assert found.field.endswith(named)
    assert [(c.field, c.message.endswith(found.message)) for c in refusal.value.causes] == [
        (found.field, True)
    ]


def test_every_field_that_is_not_supported_has_a_case():
    declared = {
        rule.message
        for model in MODELS.values()
        for _, rule in markers_of(model)
        if isinstance(rule, kubeloop.Rule) and "not supported" in rule.message
    }
    documents = (document for document, _ in CASES.values())
    met = {
        v.message
        for each in documents
        for v in violations(MODELS[each["kind"]].model_validate(each))
    }

    assert len(declared) > 8 and declared <= met


@pytest.mark.parametrize("document", runtimes.shipped(), ids=lambda each: each["metadata"]["name"])
async def test_a_shipped_runtime_is_accepted_whole(client, crds, document):
    path = "/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes"
    params = {"dryRun": "All", "fieldValidation": "Strict"}
    stored = json.loads(await client.request("POST", path, params=params, body=document))

    assert stored["spec"]["mlPolicy"]["numNodes"] == 1


async def test_a_quantity_may_be_rewritten_but_not_the_runtime(client, crds, namespace):
    resources = {"trainer": {"resourcesPerNode": {"limits": {"cpu": 2}}}}
    await client.create(TrainJob, train_job(**resources), namespace)

    as_text = edited({"spec": resources}, {"spec.trainer.resourcesPerNode.limits.cpu": "2"})
    await client.patch(TrainJob, "j", as_text, namespace)
    with pytest.raises(Invalid, match=r"spec\.runtimeRef.*is immutable"):
        await client.patch(TrainJob, "j", {"spec": {"runtimeRef": {"name": "other"}}}, namespace)
    await client.delete(TrainJob, "j", namespace)
