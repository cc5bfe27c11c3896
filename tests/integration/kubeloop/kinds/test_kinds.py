"""The generated kinds, against the API server whose schema they come from."""

import inspect
import json

import pytest

from kubeloop import Invalid, Model, ObjectMeta, Resource, kinds
from kubeloop.envtest import eventually
from tools import generate_kinds

CLASSES = [getattr(kinds, name) for name in kinds.__all__]
KINDS = [cls for cls in CLASSES if inspect.isclass(cls) and issubclass(cls, Resource)]
LABELS = {"app": "web"}
TEMPLATE = kinds.PodTemplateSpec(
    metadata=ObjectMeta(labels=LABELS),
    spec=kinds.PodSpec(
        containers=[
            kinds.Container(
                name="main",
                image="nginx",
                ports=[kinds.ContainerPort(container_port=80, host_ip="10.0.0.1")],
                resources=kinds.ResourceRequirements(limits={"cpu": 1, "memory": "1Gi"}),
            )
        ]
    ),
)
SELECTED = {"selector": kinds.LabelSelector(match_labels=LABELS), "template": TEMPLATE}
ONCE = TEMPLATE.spec.model_copy(update={"restart_policy": "Never"})
JOB = kinds.JobSpec(template=kinds.PodTemplateSpec(spec=ONCE))
CLAIM = kinds.PersistentVolumeClaimSpec(
    access_modes=["ReadWriteOnce"],
    resources=kinds.VolumeResourceRequirements(requests={"storage": "1Gi"}),
)
BACKEND = kinds.IngressServiceBackend(name="web", port=kinds.ServiceBackendPort(number=80))
META = ObjectMeta(generate_name="typed-")
OBJECTS = [
    kinds.ConfigMap(metadata=META, data={"a": "b"}, binary_data={"c": b"\x00\xff"}),
    kinds.Secret(metadata=META, data={"a": b"\xff"}),
    kinds.Pod(metadata=META, spec=TEMPLATE.spec),
    kinds.Service(metadata=META, spec=kinds.ServiceSpec(cluster_ip="None")),
    kinds.Deployment(metadata=META, spec=kinds.DeploymentSpec(**SELECTED)),
    kinds.DaemonSet(metadata=META, spec=kinds.DaemonSetSpec(**SELECTED)),
    kinds.StatefulSet(
        metadata=META,
        spec=kinds.StatefulSetSpec(
            **SELECTED,
            volume_claim_templates=[
                kinds.PersistentVolumeClaim(metadata=ObjectMeta(name="data"), spec=CLAIM)
            ],
        ),
    ),
    kinds.ControllerRevision(metadata=META, revision=1, data={"any": [1, "json"]}),
    kinds.Job(metadata=META, spec=JOB),
    kinds.CronJob(
        metadata=META,
        spec=kinds.CronJobSpec(schedule="@daily", job_template=kinds.JobTemplateSpec(spec=JOB)),
    ),
    kinds.Ingress(
        metadata=META, spec=kinds.IngressSpec(default_backend=kinds.IngressBackend(service=BACKEND))
    ),
    kinds.NetworkPolicy(
        metadata=META, spec=kinds.NetworkPolicySpec(ingress=[kinds.NetworkPolicyIngressRule()])
    ),
    kinds.PodDisruptionBudget(
        metadata=META, spec=kinds.PodDisruptionBudgetSpec(min_available="50%")
    ),
    kinds.Role(metadata=META),
]


def values(node, path=()):
    """Yield each value of some JSON with its path, but no empty one and no bookkeeping."""
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if key not in ("managedFields", "apiVersion", "kind"):
                yield from values(value, (*path, key))
    elif node not in (None, ""):
        yield path, str(node)


async def test_the_generated_files_are_current(client):
    for name, text in (await generate_kinds.sources(client)).items():
        assert (generate_kinds.FOLDER / name).read_text() == text, "run make generate"


@pytest.mark.parametrize("obj", OBJECTS, ids=lambda obj: type(obj).__name__)
async def test_nothing_is_lost_on_the_way_there_or_back(obj, client, namespace):
    model, resource = type(obj), obj.resource_type
    made = await client.create(model, obj, namespace)
    untyped = await client.discover(resource.api_version, resource.kind)
    stored = await client.get(untyped, made.metadata.name, namespace)

    assert made.metadata.name.startswith("typed-") and made.metadata.generate_name == "typed-"
    assert set(values(obj.to_manifest())) <= set(values(stored.to_manifest()))
    assert set(values(stored.to_manifest())) <= set(values(made.to_manifest()))
    again = await client.replace(model, made)
    assert again.metadata.generation == made.metadata.generation


async def test_every_kind_can_be_listed(client):
    counts = {kind.__name__: len(await client.list(kind, "default")) for kind in KINDS}
    assert len(counts) == 32
    assert counts["ClusterRole"] > 10 and counts["Namespace"] > 2 and counts["Service"] >= 1


class RunnerSpec(Model):
    template: kinds.PodTemplateSpec
    selector: kinds.LabelSelector | None = None


class Runner(Resource, group="kinds.example.com", plural="runners"):
    spec: RunnerSpec


async def test_a_part_can_be_a_field_of_a_crd(control_plane, client, namespace):
    await control_plane.install_crds(Runner)
    spec = RunnerSpec(template=TEMPLATE, selector=kinds.LabelSelector.parse("a notin (b,c)"))
    made = await client.create(Runner, Runner(metadata=META, spec=spec), namespace)

    assert made.spec.selector == spec.selector
    assert made.spec.template.metadata.labels == LABELS
    assert made.spec.template.spec.containers[0].ports[0].protocol == "TCP"
    with pytest.raises(Invalid, match=r"containers\[0\].name: Required"):
        nameless = {"spec": {"template": {"spec": {"containers": [{}]}}}}
        await client.patch(Runner, made.metadata.name, nameless, namespace)
    misspelt = made.to_manifest()
    misspelt["spec"]["template"]["spec"]["hostIpc"] = True
    result = await control_plane.kubectl("replace", "-f-", input=json.dumps(misspelt), check=False)
    assert 'unknown field "spec.template.spec.hostIpc"' in result.stderr


async def test_a_typed_child_is_applied_once(manager, proxy, client, namespace):
    owners = manager.controller(kinds.ConfigMap)
    children, applied = owners.owns(kinds.Deployment), []
    child = kinds.Deployment(metadata=ObjectMeta(name="web"), spec=kinds.DeploymentSpec(**SELECTED))

    @owners.reconciler
    async def reconcile(owner):
        applied.append(await children.apply(child, owner=owner))

    owner = await client.create(kinds.ConfigMap, kinds.ConfigMap(metadata=META), namespace)
    async with manager.running():
        await eventually(lambda: len(applied) >= 2)
        with pytest.raises(ValueError, match=r"needs metadata\.name"):
            await children.apply(child.model_copy(update={"metadata": META}), owner=owner)
    assert [r.resource for r in proxy.requests if r.is_write] == ["deployments"]
