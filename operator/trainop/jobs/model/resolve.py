"""Turns a stored job into the `ResolvedJob` that the engine, the kinds and the commands read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from kubeloop import Resource
from trainop.jobs.model.kind import J, Kind, ResolvedJob
from trainop.jobs.model.labels import CANCEL, REPLICA_INDEX, SHARED_SERVICE
from trainop.jobs.model.roles import Role
from trainop.jobs.model.run_policy import defaults_for, effective_policy
from trainop.jobs.model.settings import Settings
from trainop_api import FailurePolicy, ReplicaSpec, RunPolicyDefaults
from trainop_api.job import self_restarting_containers
from trainop_api.rules import MAX_NAME_LENGTH, MAX_REPLICAS

RESTART_POLICIES = ("Always", "OnFailure", "Never", "ExitCode")

_NO_FAILURE_POLICY = FailurePolicy()


def resolve_job(
    kind: Kind[J],
    stored: J,
    settings: Settings | None = None,
    *,
    pods: Sequence[Resource] = (),
    services: Sequence[Resource] = (),
) -> ResolvedJob[J]:
    """Return a job with its defaults applied.

    `pods` and `services` are those that the job has. The administrator's defaults in `settings` go
    only to a job that has never had a pod, so that changing them never alters a running job.
    """
    found_shared = _uses_shared_service(chain(services, pods))
    is_open = found_shared is None and SHARED_SERVICE not in stored.metadata.annotations
    if is_open and settings and settings.shared_service:
        found_shared = True
    job = resolve_with(kind, stored, None, found_shared)
    status, offered = stored.status, settings and settings.default_run_policy
    if not offered or pods or status.attempt or status.start_time or status.ending:
        return job
    defaults = defaults_for(
        kind.run_policy(stored),
        offered,
        elastic=job.elasticity is not None,
        kubelet_restarts=any(
            role.restart_policy == "Always" or self_restarting_containers(role.pod_spec)
            for role in job.roles.values()
        ),
    )
    return resolve_with(kind, stored, defaults, job.found_shared)


def resolve_with(
    kind: Kind[J], stored: J, defaults: RunPolicyDefaults | None, found_shared: bool | None
) -> ResolvedJob[J]:
    """Resolve a job for which `resolve_job` has made its two decisions."""
    meta = stored.metadata
    roles = _roles(kind, stored)
    size = sum(role.replicas for role in roles.values())
    policy = effective_policy(kind.run_policy(stored), stored.status.defaults or defaults)
    if of_kind := kind.default_run_policy(stored):
        policy = effective_policy(policy, of_kind)
    if is_cancelled := meta.annotations.get(CANCEL, "").lower() == "true":
        policy = policy.model_copy(update={"clean_pod_policy": None})  # Stop pods, and keep logs.
    job = ResolvedJob(
        kind=kind,
        stored=stored,
        name=meta.name,
        namespace=meta.namespace,
        generation=meta.generation,
        created_at=meta.creation_timestamp,
        annotations=meta.annotations,
        roles=roles,
        size=size,
        leading_role=_leading_role(roles),
        policy=policy,
        failure_policy=policy.failure_policy or _NO_FAILURE_POLICY,
        defaults=defaults,
        shares_service=_shares_service(kind, stored, found_shared),
        found_shared=found_shared,
        size_problem="the job is scaled to 0 replicas" if roles and not size else None,
        is_cancelled=is_cancelled,
    )
    return _within_bounds(job)


def _within_bounds(job: ResolvedJob[J]) -> ResolvedJob[J]:
    """Return the job with its elastic role held at a bound, if a resize went beyond that bound.

    A job that was submitted or taken over outside its bounds keeps that size, so the size in its
    status is always allowed. A suspended job is never held above its spec, since a queue admits it
    for what the spec states.
    """
    previous_size = job.stored.status.wanted_replicas
    if previous_size is None or previous_size == job.size or job.elasticity is None:
        return job
    elastic, role = job.elasticity, job.roles[job.elasticity.role]
    others = job.size - role.replicas
    least = 0 if job.policy.suspend else max(elastic.least - elastic.others, 1)
    most = max(elastic.most - elastic.others, least)
    previous = previous_size - others
    allowed = min(max(role.replicas, min(least, previous)), max(most, previous))
    if allowed == role.replicas:
        return job
    spec = ReplicaSpec.model_construct(
        replicas=allowed, restart_policy=role.restart_policy, template=dict(role.template)
    )
    roles = {**job.roles, role.name: _role(job.kind, job.stored, role.name, spec)}
    return replace(
        job,
        roles=roles,
        size=others + roles[role.name].replicas,
        leading_role=_leading_role(roles),
        size_problem=(
            f"{role.name} was scaled to {role.replicas}, which is outside the job's bounds, "
            f"so it runs with {allowed}"
        ),
    )


def _shares_service(kind: Kind[J], stored: J, found_shared: bool | None) -> bool:
    if services := kind.services(stored):
        return services == "Shared"
    if found_shared is not None:  # Running pods know their peers by one kind of DNS name.
        return found_shared
    return stored.metadata.annotations.get(SHARED_SERVICE, "").lower() == "true"


def _uses_shared_service(children: Iterable[Resource]) -> bool | None:
    for child in children:
        labels = child.metadata.labels
        if SHARED_SERVICE in labels or REPLICA_INDEX in labels:
            return SHARED_SERVICE in labels
    return None


def _leading_role(roles: Mapping[str, Role]) -> Role | None:
    return next((role for role in roles.values() if role.replicas), None)


def _roles(kind: Kind[J], stored: J) -> dict[str, Role]:
    """Return the roles in rank order. Their names match the kind's in any letter case."""
    known = {name.lower(): name for name in kind.roles}
    stated = kind.replica_specs(stored)
    # Of two spellings of one role, the canonical one comes last and so wins.
    spellings = sorted(stated, key=lambda name: (name in kind.roles, name))
    specs = {name.lower(): (known.get(name.lower(), name), stated[name]) for name in spellings}
    order = [*(label for label in known if label in specs), *sorted(specs.keys() - known.keys())]
    return {specs[label][0]: _role(kind, stored, *specs[label]) for label in order}


def _role(kind: Kind[J], stored: J, name: str, spec: ReplicaSpec) -> Role:
    pod_spec = spec.template.get("spec") or {}
    containers = pod_spec.get("containers") or [{}]
    main = next((c for c in containers if c.get("name") == kind.container), containers[0])
    asked = 1 if spec.replicas is None else max(spec.replicas, 0)
    restart_policy = spec.restart_policy or kind.restart_policy
    buildable, obstacle = _buildable(kind, stored.metadata.name, name, asked, restart_policy, main)
    return Role(
        name=name,
        label=name.lower(),
        replicas=min(asked, MAX_REPLICAS),
        restart_policy=restart_policy,
        template=spec.template,
        container=main.get("name", ""),
        containers=frozenset(each.get("name", "") for each in containers),
        init_containers=frozenset(
            each.get("name", "") for each in pod_spec.get("initContainers") or ()
        ),
        port=_port(kind, main),
        buildable=buildable,
        obstacle=obstacle,
        traits=kind.traits(stored, name),
    )


def _port(kind: Kind, container: Mapping[str, Any]) -> int | None:
    if kind.port is None:
        return None
    name, default = kind.port
    ports = container.get("ports") or ()
    return next((p.get("containerPort", default) for p in ports if p.get("name") == name), default)


def _buildable(
    kind: Kind,
    job_name: str,
    role: str,
    replicas: int,
    restart_policy: str,
    main: Mapping[str, Any],
) -> tuple[int, str | None]:
    """Return how many of a role's replicas can get a pod, and why the others cannot."""
    if replicas == 0:
        return 0, None
    if not main:
        return 0, f"the {role} template has no containers"
    if restart_policy not in RESTART_POLICIES:
        choices = ", ".join(RESTART_POLICIES)
        return 0, f"the {role} restartPolicy is {restart_policy!r}, not one of {choices}"
    if replicas > MAX_REPLICAS:
        return 0, f"{role} asks for {replicas} replicas, and the limit is {MAX_REPLICAS}"
    if role in kind.model.unnumbered_roles and replicas > 1:
        return 0, f"{role} asks for {replicas} replicas, and can have only 1"
    digits = MAX_NAME_LENGTH - len(kind.pod_name(job_name, role, 0)) + 1
    fitting = min(10**digits if digits > 0 else 0, replicas)
    if fitting < replicas:
        name = kind.pod_name(job_name, role, fitting)
        return fitting, f"the name {name} is longer than {MAX_NAME_LENGTH} characters"
    return replicas, None
