"""Builds the pod and the service of a replica.

Templates are shared with the cache, so only the levels that change are copied.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.labels import (
    ATTEMPT,
    AVOIDS_NODES,
    JOB_ROLE,
    OF_SUPERVISED_PODS,
    REPLICA_INDEX,
    REPLICA_TYPE,
    SHARED_SERVICE,
    TEMPLATE_HASH,
)
from trainop.jobs.model.roles import Replica, Role
from trainop.jobs.model.settings import Settings
from trainop.jobs.render.node_avoidance import affinity_avoiding
from trainop.jobs.render.supervisor import add_supervisor
from trainop.jobs.render.variables import env_entries, merge_env

_MAX_SEARCH_DOMAINS = 32


def build_pod(
    job: ResolvedJob,
    replica: Replica,
    settings: Settings,
    *,
    attempt: int = 0,
    avoid: Sequence[str] = (),
    supervised: bool = True,
    joins: bool = False,
) -> dict[str, Any]:
    """Return the replica's pod, without its owner reference. It avoids the nodes in `avoid`.

    If the job restarts in place, the pod gets a supervisor unless `supervised` is false. One that
    `joins` kept pods is started by an order, so it needs no init container to wait for its peers.
    """
    role = replica.role
    labels = replica_labels(job, replica)
    variables = dict(job.kind.env(job, replica))
    if job.kind.is_leader(job, replica):
        labels[JOB_ROLE] = "master"
    if job.policy.failure_policy is not None:
        labels[ATTEMPT] = variables["TRAINOP_ATTEMPT"] = str(attempt)

    env = env_entries(variables)
    spec = dict(role.pod_spec)
    spec["containers"] = [_container(job, role, each, env, settings) for each in spec["containers"]]
    spec["restartPolicy"] = pod_restart_policy(job, role)
    if env and spec.get("initContainers") and job.kind.env_in_init_containers:
        spec["initContainers"] = [
            _init_container(job, each, env) for each in spec["initContainers"]
        ]
    if not joins and (extra := job.kind.init_containers(job, replica)):
        spec["initContainers"] = [*(spec.get("initContainers") or ()), *extra]
    if spec.get("hostNetwork") and not spec.get("dnsPolicy"):
        spec["dnsPolicy"] = "ClusterFirstWithHostNet"
    if job.shares_service:
        spec["hostname"], spec["subdomain"] = replica.name, job.name
        if job.kind.services(job.stored) is None:  # A kind that always shares has its own names.
            _keep_short_names(spec, f"{job.name}.{job.namespace}.svc.{settings.cluster_domain}")

    template = role.template.get("metadata") or {}
    of_job = job.stored.metadata.labels
    declared = {key: of_job[key] for key in settings.propagate_labels if key in of_job}
    declared |= template.get("labels") or {}
    declared.pop(SHARED_SERVICE, None)
    metadata = {"name": replica.name, "namespace": job.namespace, "labels": declared | labels}
    annotations = dict(role.annotations)
    for copied in (AVOIDS_NODES, *OF_SUPERVISED_PODS) if annotations else ():
        annotations.pop(copied, None)
    if affinity := affinity_avoiding(spec, avoid):
        spec["affinity"] = affinity
        annotations[AVOIDS_NODES] = ",".join(avoid)
    metadata["annotations"] = annotations | {TEMPLATE_HASH: job.template_hashes[role.name]}
    if template.get("finalizers"):
        metadata["finalizers"] = template["finalizers"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    job.kind.complete_pod(job, replica, pod)
    if supervised and job.restarts_in_place and not role.traits.is_auxiliary:
        add_supervisor(job, replica, pod, attempt=attempt, joins=joins)
    return pod


def build_service(job: ResolvedJob, replica: Replica) -> dict[str, Any]:
    """Return the headless service that gives the replica its DNS name."""
    labels = service_labels(job, replica)
    roles = [replica.role]
    if job.shares_service:
        roles = [role for role in job.roles.values() if role.buildable]
    ports = [port for role in roles for port in _ports(job, role.main_container)]
    name = job.service_name(replica)
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": job.namespace, "labels": labels},
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": labels,
            "ports": _service_ports(ports),
        },
    }


def replica_labels(job: ResolvedJob, replica: Replica) -> dict[str, str]:
    """Return the labels by which a pod is known as this replica."""
    labels = {**job.labels(replica.role), REPLICA_INDEX: str(replica.index)}
    if job.shares_service:
        labels[SHARED_SERVICE] = "true"
    return labels


def service_labels(job: ResolvedJob, replica: Replica) -> dict[str, str]:
    """Return the labels of a replica's service, which are also its selector."""
    labels = replica_labels(job, replica)
    if job.shares_service:
        del labels[REPLICA_TYPE], labels[REPLICA_INDEX]
    return labels


def pod_restart_policy(job: ResolvedJob, role: Role) -> str:
    """Return `Never` wherever the operator, and not the kubelet, must see a container's exit."""
    if role.restart_policy == "ExitCode" or job.judges_incidents:
        return "Never"
    return role.restart_policy


def _keep_short_names(spec: dict[str, Any], domain: str) -> None:
    """Add a search domain, so that `<job>-worker-3` resolves as with a service for each pod."""
    config = spec.get("dnsConfig") or {}
    searches = config.get("searches") or []
    if domain not in searches and len(searches) < _MAX_SEARCH_DOMAINS:
        spec["dnsConfig"] = {**config, "searches": [*searches, domain]}


def _container(
    job: ResolvedJob,
    role: Role,
    declared: Mapping[str, Any],
    env: Sequence[Mapping[str, Any]],
    settings: Settings,
) -> dict[str, Any]:
    container = dict(declared)
    is_main = declared.get("name", "") == role.container
    if env and (is_main or job.kind.env_in_sidecars):
        container["env"] = merge_env(declared.get("env") or (), env, override=True)
    if is_main and (ports := _ports(job, declared)):
        container["ports"] = ports
    if is_main and settings.failure_logs and not declared.get("terminationMessagePolicy"):
        container["terminationMessagePolicy"] = "FallbackToLogsOnError"
    return container


def _init_container(
    job: ResolvedJob, declared: Mapping[str, Any], env: Sequence[Mapping[str, Any]]
) -> Mapping[str, Any]:
    """Add our variables. The container's own values win, since Training Operator set none here."""
    if declared.get("restartPolicy") == "Always" and not job.kind.env_in_sidecars:
        return declared
    return {**declared, "env": merge_env(declared.get("env") or (), env, override=False)}


def _ports(job: ResolvedJob, main: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return the main container's ports with the kind's own, which is never declared twice."""
    ports = list(main.get("ports") or ())
    if job.kind.port is None:
        return ports
    name, number = job.kind.port
    if any(port.get("name") == name for port in ports):
        return ports
    for position, port in enumerate(ports):
        if _endpoint(port) == (number, "TCP"):
            ports[position] = {**port, "name": port.get("name") or name}
            return ports
    return [*ports, {"name": name, "containerPort": number}]


def _endpoint(port: Mapping[str, Any]) -> tuple[int, str]:
    return port.get("containerPort", 0), port.get("protocol") or "TCP"


def _service_ports(ports: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return one port for each number and protocol, each under a name of its own."""
    by_endpoint: dict[tuple[int, str], dict[str, Any]] = {}
    taken: set[str] = set()
    for port in ports:
        number, protocol = endpoint = _endpoint(port)
        if endpoint in by_endpoint:
            continue
        name = port.get("name") or f"{protocol.lower()}-{number}"
        while name in taken:
            name += f"-{number}"
        taken.add(name)
        by_endpoint[endpoint] = {"name": name, "port": number, "protocol": protocol}
    return list(by_endpoint.values())
