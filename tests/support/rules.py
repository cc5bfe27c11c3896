"""Jobs of every kind, on either side of every admission rule."""

import copy
from typing import NamedTuple

from trainop.kinds import all_kinds
from trainop_api import (
    GenericJob,
    JAXJob,
    MPIJob,
    PaddleJob,
    PyTorchJob,
    TFJob,
    TrainingJob,
    XGBoostJob,
)

KINDS = {kind.model: kind for kind in all_kinds() if not kind.references}
"""The kinds whose jobs have a replica map and a run policy of their own."""
REMOVED = object()


def role(model, replicas=1, **more):
    container = {"name": KINDS[model].container or "main", "image": "image"}
    return {"replicas": replicas, "template": {"spec": {"containers": [container]}}, **more}


def job(model, name="j", roles=None, **spec):
    """Return a valid manifest. `roles` maps names to sizes."""
    if model is TrainingJob:
        spec = {"trainer": {"min-instance": 2}, "pserver": {"min-instance": 1}, **spec}
    else:
        usual = dict.fromkeys({"Master", "Launcher"} & {*KINDS[model].roles}, 1) | {"Worker": 2}
        sizes = usual if roles is None else roles
        spec[model.replica_key()] = {name: role(model, size) for name, size in sizes.items()}
    resource = model.resource_type
    header = {"apiVersion": resource.api_version, "kind": resource.kind}
    return {**header, "metadata": {"name": name}, "spec": spec}


def edited(document, changes):
    """Return a copy with the value at each dotted path set, or removed."""
    document = copy.deepcopy(document)
    for path, value in changes.items():
        *parents, last = path.split(".")
        node = document
        for step in parents:
            node = node[int(step)] if isinstance(node, list) else node.setdefault(step, {})
        if value is REMOVED:
            del node[last]
        else:
            node[last] = copy.deepcopy(value)
    return document


class Case(NamedTuple):
    model: type
    document: dict
    field: str | None
    """The field that must be blamed, or None for a valid job."""


def _case(field, changes, model=PyTorchJob, **options):
    return Case(model, edited(job(model, **options), changes), field)


def _set(field, value, model=PyTorchJob):
    """A job whose only fault is this value in this field."""
    return _case(field, {field.replace("[", ".").replace("]", ""): value}, model)


def _containers(count):
    return [{"name": f"c{i}" if i else "pytorch", "image": "image"} for i in range(count)]


def _rules(field, *rules):
    return _case(field and f"{FAILURE}.rules{field}", {f"{FAILURE}.rules": list(rules)})


def _on_codes(operator="In", values=(1,), action="Count", **more):
    return {"action": action, "onExitCodes": {"operator": operator, "values": list(values), **more}}


ROLES = "spec.pytorchReplicaSpecs"
WORKER = f"{ROLES}[Worker]"
POLICY = "spec.runPolicy"
FAILURE = f"{POLICY}.failurePolicy"
ELASTIC = "spec.elasticPolicy"
MULTIKUEUE = "kueue.x-k8s.io/multikueue"
_ON_CONDITION = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
_ALWAYS = {f"{ROLES}.Worker.restartPolicy": "Always"}
_GANG = {f"{FAILURE}.restartScope": "Gang"}
_STRATEGY = f"{FAILURE}.restartStrategy"
_IN_PLACE = {**_GANG, _STRATEGY: "InPlace"}
_MAIN = f"{ROLES}.Worker.template.spec.containers.0"
_INIT = f"{ROLES}.Worker.template.spec.initContainers"
_RESTART_ON_42 = {
    f"{_MAIN}.restartPolicy": "Never",
    f"{_MAIN}.restartPolicyRules": [
        {"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}
    ],
}

INVALID = {
    "name starts with a digit": _set("metadata.name", "1j"),
    "name has a dot": _set("metadata.name", "a.b"),
    "name too long for index 0": _set("metadata.name", "j" * 55),
    "name too long for index 10": _case("metadata.name", {}, name="j" * 54, roles={"Worker": 11}),
    "name too long at maxReplicas": _case(
        "metadata.name", {f"{ELASTIC}.maxReplicas": 11}, name="j" * 54
    ),
    "no roles": _case(ROLES, {}, roles={}),
    "role in lower case": _case(ROLES, {}, roles={"Master": 1, "worker": 1}),
    "two masters": _set(f"{ROLES}[Master].replicas", 2),
    "no master replica": _set(f"{ROLES}[Master].replicas", 0),
    "no worker replica": _set(f"{WORKER}.replicas", 0),
    "negative replicas": _set("spec.tfReplicaSpecs[Worker].replicas", -1, TFJob),
    "too many replicas": _set(f"{WORKER}.replicas", 10_001),
    "unknown restartPolicy": _set(f"{WORKER}.restartPolicy", "onFailure"),
    "no template": _case(f"{WORKER}.template.spec", {f"{ROLES}.Worker.template": REMOVED}),
    "no pod spec": _set(f"{WORKER}.template.spec", REMOVED),
    "no containers": _set(f"{WORKER}.template.spec.containers", []),
    "too many containers": _set(f"{WORKER}.template.spec.containers", _containers(33)),
    "no image": _set(f"{WORKER}.template.spec.containers", [{"name": "pytorch"}]),
    "empty image": _set(f"{WORKER}.template.spec.containers", [{"name": "pytorch", "image": ""}]),
    "cleanPodPolicy in lower case": _set(f"{POLICY}.cleanPodPolicy", "none"),
    "empty cleanPodPolicy": _set(f"{POLICY}.cleanPodPolicy", ""),
    "unknown manager": _set(f"{POLICY}.managedBy", "example.com/other"),
    "empty manager": _set(f"{POLICY}.managedBy", ""),
    **{
        f"negative {field.rpartition('.')[2]}": _set(field, -1)
        for field in (
            f"{POLICY}.ttlSecondsAfterFinished",
            f"{POLICY}.activeDeadlineSeconds",
            f"{POLICY}.backoffLimit",
            f"{POLICY}.schedulingPolicy.minAvailable",
            f"{POLICY}.schedulingPolicy.scheduleTimeoutSeconds",
            f"{FAILURE}.startupTimeoutSeconds",
            f"{FAILURE}.stallTimeoutSeconds",
            f"{FAILURE}.firstProgressTimeoutSeconds",
            f"{FAILURE}.nodeLostAfterSeconds",
            f"{FAILURE}.forceDeleteAfterSeconds",
            f"{FAILURE}.avoidNodeAfterFailures",
            f"{FAILURE}.stopGraceSeconds",
            f"{FAILURE}.recreateAfterRestarts",
            f"{ELASTIC}.minReplicas",
            f"{ELASTIC}.maxRestarts",
        )
    },
    "maxReplicas over the limit": _set(f"{ELASTIC}.maxReplicas", 10_001),
    "no such port": _set(f"{ELASTIC}.rdzvPort", 65_536),
    "elastic without workers": _case(WORKER, {ELASTIC: {}}, roles={"Master": 1}),
    "processes given twice": _case(
        f"{ELASTIC}.nProcPerNode", {f"{ELASTIC}.nProcPerNode": 2, "spec.nprocPerNode": "2"}
    ),
    "unknown restartScope": _set(f"{FAILURE}.restartScope", "Job"),
    "unknown restartStrategy": _set(_STRATEGY, "Inplace"),
    "InPlace without Gang": _set(_STRATEGY, "InPlace"),
    "InPlace with elasticPolicy": _case(_STRATEGY, {**_IN_PLACE, ELASTIC: {}}),
    "InPlace with dynamic workers": _case(
        _STRATEGY, {**_IN_PLACE, "spec.enableDynamicWorker": True}, TFJob
    ),
    "a statement to preload": _case(
        f"{FAILURE}.preloadModules[1]", {f"{FAILURE}.preloadModules": ["torch", "import torch"]}
    ),
    "Always with Gang": _case(FAILURE, {**_ALWAYS, **_GANG}),
    "Always with rules": _case(FAILURE, {**_ALWAYS, f"{FAILURE}.rules": [_ON_CONDITION]}),
    "a container's OnFailure with Gang": _case(
        FAILURE, {f"{_MAIN}.restartPolicy": "OnFailure", **_GANG}
    ),
    "an init container's OnFailure with Gang": _case(
        FAILURE, {_INIT: [{"name": "i", "image": "i", "restartPolicy": "OnFailure"}], **_GANG}
    ),
    "restartPolicyRules with rules": _case(
        FAILURE, {**_RESTART_ON_42, f"{FAILURE}.rules": [_ON_CONDITION]}
    ),
    "failurePolicy under MultiKueue": _case(
        FAILURE, {FAILURE: {}, f"{POLICY}.managedBy": MULTIKUEUE}
    ),
    "too many rules": _set(f"{FAILURE}.rules", [_ON_CONDITION] * 21),
    "unknown action": _rules("[1].action", _ON_CONDITION, _on_codes(action="FailIndex")),
    "no matcher": _rules("[0]", {"action": "Count"}),
    "two matchers": _rules("[0]", _on_codes() | _ON_CONDITION),
    "unknown operator": _rules("[0].onExitCodes.operator", _on_codes("Is")),
    "no codes": _rules("[0].onExitCodes.values", _on_codes(values=[])),
    "code 0 with In": _rules("[0].onExitCodes.values", _on_codes(values=[1, 0])),
    "no conditions": _rules("[0].onPodConditions", _ON_CONDITION | {"onPodConditions": []}),
    "no categories": _rules("[0].onCategories", {"action": "Ignore", "onCategories": []}),
    "unknown category": _rules(
        "[0].onCategories[1]", {"action": "Ignore", "onCategories": ["GPUFault", "OOM"]}
    ),
    "categories and conditions": _rules("[0]", _ON_CONDITION | {"onCategories": ["GPUFault"]}),
    "unknown condition status": _rules(
        "[0].onPodConditions[0].status",
        {"action": "Ignore", "onPodConditions": [{"type": "Ready", "status": "true"}]},
    ),
    "rule for no container": _case(
        f"{FAILURE}.rules", {f"{FAILURE}.rules": [_on_codes(containerName="other")]}
    ),
    **{
        f"{model.__name__} without its container": _set(
            f"spec.{model.replica_key()}[Worker].template.spec.containers",
            [{"name": "other", "image": "image"}],
            model,
        )
        for model in (PyTorchJob, TFJob, PaddleJob, XGBoostJob, JAXJob)
    },
    "chief and master": _case("spec.tfReplicaSpecs", {}, TFJob, roles={"chief": 1, "Master": 1}),
    "only parameter servers": _case("spec.tfReplicaSpecs", {}, TFJob, roles={"PS": 1}),
    "unknown successPolicy": _set("spec.successPolicy", "allWorkers", TFJob),
    "JAXJob with a master": _case("spec.jaxReplicaSpecs", {}, JAXJob, roles={"Master": 1}),
    "XGBoostJob without a master": _case(
        "spec.xgbReplicaSpecs", {}, XGBoostJob, roles={"Worker": 1}
    ),
    "too many roles": _case(
        "spec.replicaSpecs", {}, GenericJob, roles={f"r{i}": 1 for i in range(17)}
    ),
    "role unfit for a name": _case("spec.replicaSpecs", {}, GenericJob, roles={"a_b": 1}),
    "one role spelt twice": _case("spec.replicaSpecs", {}, GenericJob, roles={"a": 1, "A": 1}),
    "unknown success operator": _set("spec.successPolicy.operator", "Most", GenericJob),
    "success of no role": _set("spec.successPolicy.roles", ["worker"], GenericJob),
    "no trainers": _case("spec.trainer.min-instance", {"spec.trainer": REMOVED}, TrainingJob),
    "elastic but not fault tolerant": _case(
        "spec.fault_tolerant", {"spec.trainer.max-instance": 3}, TrainingJob
    ),
    "TrainingJob with Gang": _case(FAILURE, {f"{FAILURE}.restartScope": "Gang"}, TrainingJob),
    "TrainingJob name too long": _set("metadata.name", "j" * 54, TrainingJob),
    **{
        f"negative {field}": _set(f"spec.{field}", -1, TrainingJob)
        for field in (
            "port",
            "ports_num",
            "ports_num_for_sparse",
            "passes",
            "pserver.min-instance",
            "trainer.min-instance",
            "trainer.max-instance",
        )
    },
    "no launcher": _case("spec.mpiReplicaSpecs", {}, MPIJob, roles={"Worker": 1}),
    "a role that MPI lacks": _case(
        "spec.mpiReplicaSpecs", {}, MPIJob, roles={"Launcher": 1, "A": 1}
    ),
    "two launchers": _set("spec.mpiReplicaSpecs[Launcher].replicas", 2, MPIJob),
    "launcher's name too long": _case(
        "metadata.name", {}, MPIJob, name="j" * 55, roles={"Launcher": 1}
    ),
    **{
        f"MPIJob's {field}": _set(f"spec.{field}", value, MPIJob)
        for field, value in {
            "transport": "ssh",
            "slotsPerWorker": 0,
            "launcherCreationPolicy": "Later",
            "mpiImplementation": "openmpi",
            "cleanPodPolicy": "running",
            "runPolicy.managedBy": "example.com/other",
        }.items()
    },
    "too many trainers": _set("spec.trainer.replicas", 10_001, TrainingJob),
}

VALID = {
    **{f"plain {model.__name__}": _case(None, {}, model) for model in KINDS},
    "longest name": _case(
        None, {f"{ELASTIC}.maxReplicas": 10}, name="j" * 54, roles={"Worker": 10}
    ),
    "master's replicas left out": _case(None, {f"{ROLES}.Master.replicas": REMOVED}),
    "empty restartPolicy": _case(None, {f"{ROLES}.Worker.restartPolicy": ""}),
    "most replicas": _case(None, {}, roles={"Worker": 10_000}),
    "most containers": _case(None, {f"{ROLES}.Worker.template.spec.containers": _containers(32)}),
    "most roles": _case(None, {}, GenericJob, roles={f"r-{i}": i for i in range(16)}),
    "most rules": _rules(None, *[_on_codes("NotIn", [0], containerName="pytorch")] * 20),
    "rule for an init container": _case(
        None,
        {
            f"{ROLES}.Worker.template.spec.initContainers": [{"name": "fetch", "image": "image"}],
            f"{FAILURE}.rules": [_on_codes(containerName="fetch")],
        },
    ),
    "InPlace": _case(None, {**_IN_PLACE, f"{FAILURE}.preloadModules": ["torch._dynamo"]}),
    "restartPolicyRules alone": _case(None, _RESTART_ON_42),
    "a container's Never with Gang": _case(None, {f"{_MAIN}.restartPolicy": "Never", **_GANG}),
    "a sidecar with Gang": _case(
        None, {_INIT: [{"name": "i", "image": "i", "restartPolicy": "Always"}], **_GANG}
    ),
    "Always with timeouts": _case(
        None, {**_ALWAYS, FAILURE: {"stallTimeoutSeconds": 0, "rules": []}}
    ),
    "MultiKueue": _case(None, {f"{POLICY}.managedBy": MULTIKUEUE}),
    "bounds the wrong way round": _case(None, {ELASTIC: {"minReplicas": 5, "maxReplicas": 3}}),
    "TensorFlow roles in any case": _case(None, {}, TFJob, roles={"ps": 0, "WORKER": 1, "Odd": 1}),
    "longest name of an MPIJob": _case(None, {}, MPIJob, name="j" * 54),
    "managed by mpi-operator": _case(
        None, {f"{POLICY}.managedBy": "kubeflow.org/mpi-operator"}, MPIJob
    ),
    "several Paddle masters": _case(None, {ELASTIC: {}}, PaddleJob, roles={"Master": 2}),
}
