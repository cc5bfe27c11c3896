"""The pod templates of a TrainingJob, with the labels and variables that EDL's images read."""

import math
from typing import Any

from kubeloop import parse_quantity
from trainop_api import ReplicaSpec, TrainingJob, TrainingJobSpec
from trainop_api.edl import MAX_PORTS

_IMAGE = "paddlepaddle/paddlecloud-job"
_PORT = 7164
_GPU = "nvidia.com/gpu"
_REMOVED_GPU = "alpha.kubernetes.io/nvidia-gpu"
_ETCD_FLAGS = {
    "-name": "etcd0",
    "-advertise-client-urls": "http://$(POD_IP):2379,http://$(POD_IP):4001",
    "-listen-client-urls": "http://0.0.0.0:2379,http://0.0.0.0:4001",
    "-initial-advertise-peer-urls": "http://$(POD_IP):2380",
    "-listen-peer-urls": "http://0.0.0.0:2380",
    "-initial-cluster": "etcd0=http://$(POD_IP):2380",
    "-initial-cluster-state": "new",
}


def replica_specs(job: TrainingJob) -> dict[str, ReplicaSpec]:
    """Translate a TrainingJob's spec into roles."""
    spec, env = job.spec, _env(job)
    start = "start_new" if spec.fault_tolerant else "start"
    first = spec.port or _PORT
    count = min((spec.ports_num or 1) + (spec.ports_num_for_sparse or 1), 2 * MAX_PORTS)
    ports = [{"name": f"jobport-{n}", "containerPort": n} for n in range(first, first + count)]

    pserver = _container(spec, "pserver", f"{start}_pserver", ports, spec.pserver.resources)
    trainer = _container(spec, "trainer", f"{start}_trainer", ports, spec.trainer.resources)
    trainers = spec.trainer.min_instance if spec.trainer.replicas is None else spec.trainer.replicas
    # With fault tolerance, replace a killed trainer, but not one that exited with an error.
    policy = "ExitCode" if spec.fault_tolerant else "Never"
    roles = {
        "PServer": _role(
            job, "paddle-job-pserver", spec.pserver.min_instance, "Always", pserver | {"env": env}
        ),
        "Trainer": _role(
            job, "paddle-job", trainers, policy, trainer | _with_mounts(spec, env=env)
        ),
    }
    if spec.fault_tolerant:
        roles["Master"] = _role(job, "paddle-job-master", 1, "Always", _master(spec), _etcd(env))
    return roles


def _role(
    job: TrainingJob, label: str, replicas: int | None, policy: str, *containers: dict[str, Any]
) -> ReplicaSpec:
    pod: dict[str, Any] = {"containers": list(containers)}
    if job.spec.volumes:
        pod["volumes"] = list(job.spec.volumes)
    if job.spec.host_network:
        pod["hostNetwork"] = True
    template = {"metadata": {"labels": {label: job.metadata.name}}, "spec": pod}
    return ReplicaSpec(replicas=replicas or 0, restart_policy=policy, template=template)


def _container(
    spec: TrainingJobSpec,
    name: str,
    verb: str,
    ports: list[dict[str, Any]],
    resources: dict[str, Any] | None,
) -> dict[str, Any]:
    return {
        "name": name,
        "image": spec.image or _IMAGE,
        "command": ["paddle_k8s", verb],
        "ports": ports,
        "resources": _with_current_gpu_name(resources),
    }


def _with_mounts(spec: TrainingJobSpec, **more: Any) -> dict[str, Any]:
    mounts = {"volumeMounts": list(spec.volume_mounts)} if spec.volume_mounts else {}
    return {"imagePullPolicy": "Always", **mounts, **more}


def _master(spec: TrainingJobSpec) -> dict[str, Any]:
    ports = [
        {"name": "master-port", "containerPort": 8080},
        {"name": "etcd-port", "containerPort": 2379},
    ]
    resources = {
        "requests": {"cpu": "1", "memory": "500Mi"},
        "limits": {"cpu": "2", "memory": "1Gi"},
    }
    return _container(spec, "master", "start_master", ports, resources) | _with_mounts(spec)


def _etcd(env: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "name": "etcd",
        "image": "m3ngyang/etcd:v3.2.1",
        "imagePullPolicy": "Always",
        "command": ["etcd", *(word for flag in _ETCD_FLAGS.items() for word in flag)],
        "env": env,
    }


def _with_current_gpu_name(resources: dict[str, Any] | None) -> dict[str, Any]:
    """Return resources with the removed alpha name for GPUs replaced by `nvidia.com/gpu`."""
    current = dict(resources or {})
    for side in current.keys() & {"requests", "limits"}:
        amounts = current[side].items()
        current[side] = {_GPU if name == _REMOVED_GPU else name: n for name, n in amounts}
    return current


def _env(job: TrainingJob) -> list[dict[str, Any]]:
    spec, trainer = job.spec, job.spec.trainer
    resources = _with_current_gpu_name(trainer.resources)
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    uses_gpus = parse_quantity(limits.get(_GPU, 0)) > 0
    devices = requests.get(_GPU, limits[_GPU]) if uses_gpus else requests.get("cpu", 0)
    values = {
        "PADDLE_JOB_NAME": job.metadata.name,
        "TRAINERS": trainer.min_instance or 0,
        "PADDLE_INIT_NUM_GRADIENT_SERVERS": trainer.min_instance or 0,
        "PSERVERS": spec.pserver.min_instance or 0,
        "ENTRY": trainer.entrypoint or "",
        "TOPOLOGY": trainer.entrypoint or "",
        "TRAINER_PACKAGE": trainer.workspace or "",
        "PADDLE_INIT_PORT": spec.port or _PORT,
        "PADDLE_INIT_PORTS_NUM": spec.ports_num or 1,
        "PADDLE_INIT_PORTS_NUM_FOR_SPARSE": spec.ports_num_for_sparse or 1,
        "PADDLE_INIT_NUM_PASSES": spec.passes or 1,
        "PADDLE_INIT_USE_GPU": int(uses_gpus),
        "PADDLE_INIT_TRAINER_COUNT": math.ceil(parse_quantity(devices)),
        "LD_LIBRARY_PATH": "/usr/local/cuda/lib64",
    }
    fields = {"NAMESPACE": "metadata.namespace", "POD_IP": "status.podIP"}
    return [
        *({"name": name, "value": str(value)} for name, value in values.items()),
        *({"name": n, "valueFrom": {"fieldRef": {"fieldPath": at}}} for n, at in fields.items()),
    ]
