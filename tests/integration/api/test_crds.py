"""Generated CRDs, as kubectl and a real API server take them."""

import enum
import json
import subprocess
import sys
from typing import Annotated, Any, Literal

import pytest
import yaml
from pydantic import Field

import kubeloop
from kubeloop import Column, Invalid, Keywords, Model, Resource, Rule, Scale, ShortName
from kubeloop.envtest import ControlPlane, eventually
from tests.support.crds import EXAMPLES, REFUSED_UPSTREAM, needs_upstream
from tests.support.rules import ROLES, edited, job
from tools.generate import ROOT
from trainop.files import yaml_text
from trainop_api import PyTorchJob


def by_name(text):
    documents = yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {each["metadata"]["name"]: each for each in documents}


async def test_plain_kubectl_apply_installs_them_on_a_fresh_cluster_with_no_warning():
    printed = subprocess.check_output([sys.executable, "-m", "operator", "crd"], text=True)
    async with ControlPlane() as fresh:
        first = await fresh.kubectl("apply", "-f", "-", input=printed)
        assert (first.stdout.count(" created\n"), first.stderr) == (6, "")
        built = await fresh.kubectl("kustomize", ROOT / "config/crd")
        assert by_name(built.stdout) == by_name(printed)
        edl = await fresh.kubectl(
            "apply", "-f", ROOT / "config/crd/paddlepaddle.org_trainingjobs.yaml"
        )
        assert (edl.stdout.count(" created\n"), edl.stderr) == (1, "")


async def test_kubectl_explain_shows_the_descriptions(control_plane, crds):
    async def explains():
        field = "pytorchjob.spec.runPolicy.backoffLimit"
        explained = await control_plane.kubectl("explain", field, check=False)
        assert "How many restarts are allowed" in explained.stdout, explained.stderr
        return True

    await eventually(explains, 60)


async def test_kubectl_get_shows_the_state_and_the_reason(control_plane, crds, client, namespace):
    await client.create(PyTorchJob, job(PyTorchJob), namespace)

    async def row_after(**status):
        patch = {"status": status}
        await client.patch(PyTorchJob, "j", patch, namespace, subresource="status")
        listed = await control_plane.kubectl("get", "pytorchjobs.kubeflow.org", "-n", namespace)
        header, row = (line.split() for line in listed.stdout.splitlines())
        assert header == ["NAME", "STATE", "AGE", "READY", "RESTARTS", "REASON", "ACCELERATORS"]
        return [row[1], *row[3:]]

    conditions = [{"type": name, "status": "True"} for name in ("Created", "Running")]
    failed = {"ready": "2/3", "restarts": 1, "lastFailure": {"reason": "OOMKilled"}}
    assert await row_after(conditions=conditions, **failed) == ["Running", "2/3", "1"]
    assert await row_after(currentReason="OOMKilled") == ["Running", "2/3", "1", "OOMKilled"]
    assert (await row_after(accelerators={"holding": "8 amd.com/gpu"}))[-2:] == ["8", "amd.com/gpu"]


async def test_a_typo_in_a_template_is_refused_by_kubectl(control_plane, crds, namespace):
    typo = edited(job(PyTorchJob), {f"{ROLES}.Worker.template.spec.nodeSelectr": {"a": "b"}})
    applied = await control_plane.kubectl(
        "apply", "-n", namespace, "-f", "-", input=json.dumps(typo), check=False
    )
    assert applied.returncode and "nodeSelectr" in applied.stderr


def container_ports(value):
    if isinstance(value, dict) and "containerPort" in value:
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from container_ports(member)


@needs_upstream
async def test_upstream_examples_are_stored_whole(control_plane, crds, client, namespace):
    examples = {path.name: yaml.safe_load(path.read_text()) for path in EXAMPLES}
    assert len(examples) > 20
    for name, example in examples.items():
        example["metadata"]["namespace"] = namespace
        plural = f"{example['kind'].lower()}s"
        create = client.request(
            "POST",
            f"/apis/{example['apiVersion']}/namespaces/{namespace}/{plural}",
            params={"dryRun": "All", "fieldValidation": "Strict"},
            body=example,
        )
        if name == REFUSED_UPSTREAM:
            with pytest.raises(kubeloop.ApiError, match=r"unknown field .*template\.apiVersion"):
                await create
            continue
        stored = json.loads(await create)["spec"]
        for port in container_ports(example):
            port.setdefault("protocol", "TCP")
        policy = {"suspend": False, **example["spec"].get("runPolicy", {})}
        if example["kind"] == "MPIJob":  # It has more defaults, and some have `command:` as null.
            stored = {field: stored[field] for field in [*example["spec"], "runPolicy"]}
            (example,) = yaml_text.parse(json.dumps(example).encode())
        assert stored == {**example["spec"], "runPolicy": policy}, name


class Colour(enum.StrEnum):
    RED = "red"


class Part(Model):
    name: str
    weight: Annotated[int, Rule("self >= oldSelf", "may only grow", on="update")] = 0


class GadgetSpec(Model):
    title: Literal["only"] | None = None
    colour: Colour | None = None
    size: Annotated[kubeloop.Int32, Field(gt=0), Keywords(default=1)] = 1
    port: str | int | None = None
    memory: kubeloop.Quantity | None = None
    since: kubeloop.Time | None = None
    anything: Any = None
    free: dict[str, Any] | None = None
    tags: frozenset[str] | None = None
    limits: dict[Literal["low", "high"], float] | None = None
    parts: Annotated[
        tuple[Part, ...] | None,
        Keywords({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}),
    ] = None
    probe: Annotated[dict[str, Any] | None, kubeloop.SchemaOf("V1Probe")] = None


class GadgetStatus(Model):
    size: int = 0


class Gadget(Resource, group="schema.example.com", plural="gadgets", namespaced=False):
    spec: GadgetSpec
    status: GadgetStatus = GadgetStatus()

    @classmethod
    def crd_markers(cls):
        return [
            Column("Size", ".spec.size", "integer"),
            Column("Colour", ".spec.colour", wide=True),
            Scale(".spec.size", ".status.size"),
            ShortName("gdg"),
        ]


class OldGadgetSpec(Model):
    size: int = 1


class OldGadget(
    Resource,
    group="schema.example.com",
    version="v1alpha1",
    kind="Gadget",
    plural="gadgets",
    namespaced=False,
):
    spec: OldGadgetSpec


@pytest.fixture(scope="module")
async def gadgets(control_plane):
    crd = kubeloop.crd(Gadget, OldGadget)
    applied = await control_plane.kubectl("apply", "-f", "-", input=json.dumps(crd))
    assert applied.stderr == ""
    await control_plane.install_crds(crd)


def gadget(name, **spec):
    return {"metadata": {"name": name}, "spec": spec}


async def test_every_shape_comes_back_as_it_was_sent(client, gadgets):
    spec = {
        "title": "only",
        "colour": "red",
        "port": "http",
        "memory": "1Gi",
        "since": "2026-01-01T00:00:00Z",
        "anything": [1, {"a": "b"}],
        "free": {"deep": {"er": [1]}},
        "tags": ["a"],
        "limits": {"low": 0.5},
        "parts": [{"name": "a", "weight": 1}],
        "probe": {"httpGet": {"port": 80}},
    }
    stored = await client.create(Gadget, gadget("whole", **spec))
    assert stored.spec.to_wire() == {**spec, "size": 1}


@pytest.mark.parametrize(
    "spec",
    [
        {"title": "other"},
        {"colour": "blue"},
        {"size": 0},
        {"size": 2**31},
        {"port": True},
        {"memory": "1GB"},
        {"since": "yesterday"},
        {"tags": ["a", "a"]},
        {"limits": {"middle": 1}},
        {"parts": [{"weight": 1}]},
        {"probe": {"httpGet": {}}},
    ],
    ids=str,
)
async def test_the_server_refuses_what_the_types_rule_out(client, gadgets, spec):
    with pytest.raises(Invalid, match=rf"spec\.{next(iter(spec))}"):
        await client.create(Gadget, gadget("bad", **spec), dry_run=True)


async def test_an_item_of_a_keyed_list_is_compared_with_its_past(client, gadgets):
    await client.create(Gadget, gadget("grows", parts=[{"name": "a", "weight": 2}]))
    with pytest.raises(Invalid, match="may only grow"):
        await client.patch(Gadget, "grows", {"spec": {"parts": [{"name": "a", "weight": 1}]}})


async def test_versions_scale_columns_and_short_name(control_plane, client, gadgets):
    await client.create(OldGadget, gadget("old", size=2))
    await control_plane.kubectl("scale", "gdg/old", "--replicas=3")
    assert (await client.get(OldGadget, "old")).spec.size == 3
    assert (await control_plane.kubectl("get", "gdg/old")).stdout.split() == [
        *("NAME", "SIZE"),
        *("old", "3"),
    ]


async def test_yaml_means_here_what_it_means_to_kubectl(control_plane, gadgets):
    scalars = (
        "1:30, 2026-01-01, 1e3, n, Off, 0o17, 010, 08, 0x1F, 1_000, =, 1.50, .5, 1.0, '1', 1.2.3"
    )
    text = f"""
        apiVersion: schema.example.com/v1
        kind: Gadget
        metadata: {{name: scalars}}
        spec: {{anything: [{scalars}, &a {{2: x, on: x}}, {{<<: *a, b: c}}]}}
    """
    read = await control_plane.kubectl("create", "--dry-run=server", "-ojson", "-f-", input=text)
    (ours,) = yaml_text.parse(text.encode())
    assert json.dumps(ours["spec"]["anything"], sort_keys=True) == json.dumps(
        json.loads(read.stdout)["spec"]["anything"], sort_keys=True
    )
