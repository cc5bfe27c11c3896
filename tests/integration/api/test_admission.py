"""The rules on a real API server. The CRDs get a group of their own, which no operator serves."""

import json

import pytest

from kubeloop import Invalid
from kubeloop.envtest import eventually
from tests.support.crds import nodes
from tests.support.rules import (
    FAILURE,
    INVALID,
    KINDS,
    MULTIKUEUE,
    POLICY,
    REMOVED,
    ROLES,
    VALID,
    edited,
    job,
)
from trainop.crds import definition
from trainop_api import PyTorchJob, TrainingJob, violations

GROUP = "admission.example.com"
STORED = {name: f"stored-{number}" for number, name in enumerate(INVALID)}


def regrouped(model, *, with_rules):
    crd = definition(model)
    crd["metadata"]["name"] = f"{model.resource_type.plural}.{GROUP}"
    crd["spec"]["group"] = GROUP
    del crd["spec"]["names"]["shortNames"], crd["spec"]["names"]["categories"]
    for version in () if with_rules else crd["spec"]["versions"]:
        for _, node in nodes(version["schema"]["openAPIV3Schema"]):
            for keyword in ("x-kubernetes-validations", "maxItems", "maxProperties", "maxLength"):
                node.pop(keyword, None)
    return crd


class Jobs:
    def __init__(self, client, model, namespace):
        self._client = client
        self._path = f"/apis/{GROUP}/v1/namespaces/{namespace}/{model.resource_type.plural}"

    async def create(self, document, *, dry_run=False):
        body = {**document, "apiVersion": f"{GROUP}/v1"}
        params = {"fieldValidation": "Strict", **({"dryRun": "All"} if dry_run else {})}
        return json.loads(await self._client.request("POST", self._path, params=params, body=body))

    async def refusals(self, document):
        try:
            await self.create(document, dry_run=True)
        except Invalid as error:
            return [cause for cause in error.causes if "were not checked" not in cause.message]
        return []

    async def patch(self, name, changes, subresource=""):
        reply = await self._client.request(
            "PATCH",
            f"{self._path}/{name}{subresource}",
            body=edited({}, changes),
            content_type="application/merge-patch+json",
        )
        return json.loads(reply)


@pytest.fixture(scope="module", autouse=True)
async def _violators_stored_before_the_rules(control_plane):
    client = control_plane.client
    await control_plane.install_crds(*(regrouped(model, with_rules=False) for model in KINDS))
    for name, namespace in [*STORED.items(), (None, "stored-bare")]:
        await client.request("POST", "/api/v1/namespaces", body={"metadata": {"name": namespace}})
        case = INVALID.get(name)
        bare = edited(job(PyTorchJob), {"spec": REMOVED})
        model, document = (case.model, case.document) if case else (PyTorchJob, bare)
        await Jobs(client, model, namespace).create(document)
    await control_plane.install_crds(*(regrouped(model, with_rules=True) for model in KINDS))
    for model in KINDS:
        jobs = Jobs(client, model, "default")
        await eventually(lambda jobs=jobs, model=model: jobs.refusals(job(model, name="1")))
    yield
    for model in KINDS:
        name = f"{model.resource_type.plural}.{GROUP}"
        await client.request(
            "DELETE", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"
        )


def dotted(field):
    return field.replace(".[", "[").replace("[", ".").replace("]", "")


@pytest.mark.parametrize("name", INVALID)
async def test_the_server_and_python_refuse_with_the_same_fields_and_words(client, name):
    model, document, field = INVALID[name]
    refusals = await Jobs(client, model, "default").refusals(document)
    found = violations(model.model_validate(document))

    assert dotted(field) in [dotted(each.field) for each in found]
    assert len(refusals) == len(found), refusals
    for each in found:
        assert any(
            dotted(cause.field) == dotted(each.field) and cause.message.endswith(each.message)
            for cause in refusals
        ), (each, refusals)


@pytest.mark.parametrize("name", VALID)
async def test_the_server_and_python_accept_a_job_just_inside_the_rules(client, name):
    model, document, _ = VALID[name]
    assert await Jobs(client, model, "default").refusals(document) == []
    assert violations(model.model_validate(document)) == []


@pytest.mark.parametrize("model", [PyTorchJob, TrainingJob])
async def test_a_job_without_a_spec_is_refused(client, model):
    document = edited(job(model), {"spec": REMOVED})
    refusals = await Jobs(client, model, "default").refusals(document)
    assert [cause.field for cause in refusals] == ["spec"]
    assert violations(model.model_validate(document))


async def test_a_generated_name_is_measured_with_its_suffix(client):
    def named(length):
        return {**job(PyTorchJob), "metadata": {"generateName": "j" * length}}

    jobs = Jobs(client, PyTorchJob, "default")
    assert await jobs.refusals(named(49)) == []
    assert [cause.field for cause in await jobs.refusals(named(50))] == ["metadata.name"]


@pytest.mark.parametrize("name", INVALID)
async def test_a_stored_violator_stays_readable_and_writable(client, name):
    model, document, _ = INVALID[name]
    jobs, own = Jobs(client, model, STORED[name]), document["metadata"]["name"]

    await jobs.patch(own, {"status.conditions": [{"type": "Created", "status": "True"}]}, "/status")
    await jobs.patch(own, {"metadata.finalizers": ["example.com/hold"]})
    await jobs.patch(own, {f"{POLICY}.suspend": True})
    # What Kueue does as it resumes a job.
    resume = {f"{POLICY}.suspend": False}
    for role, spec in document["spec"].get(model.replica_key(), {}).items():
        template = f"spec.{model.replica_key()}.{role}.template"
        resume[f"{template}.metadata.labels"] = {"admitted": "yes"}
        if "spec" in spec.get("template", {}):
            resume[f"{template}.spec.nodeSelector"] = {"pool": "a"}
    await jobs.patch(own, resume)
    stored = model.model_validate(await jobs.patch(own, {"metadata.finalizers": None}))

    assert (stored.status.state, stored.metadata.generation) == ("Created", 3)
    assert violations(stored) == violations(model.model_validate(document))


async def test_a_stored_job_without_a_spec_stays_writable(client):
    jobs = Jobs(client, PyTorchJob, "stored-bare")
    await jobs.patch("j", {"metadata.labels": {"a": "b"}})
    stored = PyTorchJob.model_validate(await jobs.patch("j", {"status.ready": "0/0"}, "/status"))
    assert (stored.replica_specs, stored.status.ready) == ({}, "0/0")


GANG = {f"{FAILURE}.restartScope": "Gang"}
RULES = {f"{FAILURE}.rules": [{"action": "Ignore", "onPodConditions": [{"type": "A"}]}]}
OTHER_RULES = {f"{FAILURE}.rules": [{"action": "Count", "onPodConditions": [{"type": "A"}]}]}
IN_PLACE = {f"{FAILURE}.restartStrategy": "InPlace"}
SUSPENDED = {f"{POLICY}.suspend": True}
MANAGED = {f"{POLICY}.managedBy": MULTIKUEUE}
QUEUE = f"{POLICY}.schedulingPolicy.queue"
ALWAYS = {f"{ROLES}.Worker.restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("before", "edit", "refusal"),
    [
        ({}, MANAGED, "immutable"),
        (MANAGED, {f"{POLICY}.managedBy": None}, "immutable"),
        (MANAGED, {POLICY: None}, "immutable"),
        (MANAGED, {f"{POLICY}.managedBy": "kubeflow.org/training-operator"}, "immutable"),
        (MANAGED, {FAILURE: {}}, "MultiKueue"),
        ({QUEUE: "a"}, {QUEUE: "b"}, "spec.runPolicy.schedulingPolicy.queue is immutable"),
        ({}, {QUEUE: "a"}, None),
        ({QUEUE: "a"}, {QUEUE: None}, None),
        ({}, GANG, "only while the job is suspended"),
        (GANG, {FAILURE: None}, "only while the job is suspended"),
        (GANG, {POLICY: None}, "only while the job is suspended"),
        (GANG, IN_PLACE, "restartStrategy can change only while the job is suspended"),
        (GANG | IN_PLACE, {f"{FAILURE}.restartStrategy": None}, "only while the job is suspended"),
        (SUSPENDED | GANG, IN_PLACE, None),
        (GANG | IN_PLACE, {f"{FAILURE}.stopGraceSeconds": 1}, None),
        ({}, RULES, "only while the job is suspended"),
        (RULES, OTHER_RULES, "only while the job is suspended"),
        (RULES, {f"{FAILURE}.rules": None}, "only while the job is suspended"),
        (SUSPENDED, GANG | RULES, None),
        (SUSPENDED | RULES, OTHER_RULES | {f"{POLICY}.suspend": False}, None),
        ({}, {FAILURE: {"restartScope": "Pod", "stallTimeoutSeconds": 5}}, None),
        (GANG | RULES, {f"{FAILURE}.startupTimeoutSeconds": 0}, None),
        (GANG, ALWAYS, "restartPolicy Always"),
        (SUSPENDED | ALWAYS, GANG, "restartPolicy Always"),
        ({}, {f"{POLICY}.cleanPodPolicy": "none"}, "must be None, Running or All"),
        ({}, {f"{ROLES}.Worker.replicas": 10_001}, "from 0 to 10000"),
        ({}, {f"{ROLES}.Worker.replicas": 0}, None),
    ],
)
async def test_which_edits_are_refused(client, namespace, before, edit, refusal):
    jobs = Jobs(client, PyTorchJob, namespace)
    await jobs.create(edited(job(PyTorchJob), before))
    if refusal:
        with pytest.raises(Invalid, match=refusal):
            await jobs.patch("j", edit)
    else:
        assert (await jobs.patch("j", edit))["metadata"]["generation"] == 2
