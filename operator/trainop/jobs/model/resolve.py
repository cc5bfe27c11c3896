"""A job with every default applied: what the planner and the kinds read in place of the spec."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple

from kubeloop import Resource
from trainop.jobs.model.kind import Elasticity, J, Kind
from trainop.jobs.model.labels import (
    JOB_NAME,
    OPERATOR_NAME,
    REPLICA_INDEX,
    REPLICA_TYPE,
    SHARED_SERVICE,
)
from trainop.jobs.model.run_policy import defaults_for, effective_policy
from trainop.jobs.model.settings import Settings
from trainop_api import (
    FailurePolicy,
    ReplicaSpec,
    RunPolicy,
    RunPolicyDefaults,
)
from trainop_api.job import self_restarting_containers
from trainop_api.rules import MAX_NAME_LENGTH, MAX_REPLICAS

RESTART_POLICIES = ("Always", "OnFailure", "Never", "ExitCode")


@dataclass(frozen=True, slots=True)
class Role:
    """One entry of the job's replica map."""

    name: str
    label: str
    """The name in lower case, as it appears in labels and pod names."""
    replicas: int
    restart_policy: str
    template: Mapping[str, Any]
    container: str
    """The main container's name."""
    containers: frozenset[str]
    """The containers that the template declares. Any other in a pod was injected."""
    init_containers: frozenset[str]
    port: int | None
    buildable: int
    """How many replicas can be built, from index 0. Less than `replicas` for a bad spec."""
    obstacle: str | None
    """Why the others cannot."""

    @property
    def pod_spec(self) -> Mapping[str, Any]:
        """The `spec` of the template."""
        return self.template.get("spec") or {}

    @property
    def annotations(self) -> Mapping[str, str]:
        """The annotations of the template."""
        return (self.template.get("metadata") or {}).get("annotations") or {}

    @property
    def main_container(self) -> Mapping[str, Any]:
        """The main container as the template declares it. It is empty if there is none."""
        containers = self.pod_spec.get("containers") or ()
        return next((each for each in containers if each.get("name", "") == self.container), {})

    @property
    def variables(self) -> set[str]:
        """The names of the variables that the template's containers set."""
        containers = self.pod_spec.get("containers") or ()
        return {each.get("name") for one in containers for each in one.get("env") or ()}


class Replica(NamedTuple):
    """One pod, and the service of the same name unless the job shares one."""

    role: Role
    index: int  # type: ignore[assignment]  # hides tuple.index, which nothing needs
    name: str


@dataclass(frozen=True)
class ResolvedJob(Generic[J]):
    """A stored job as its kind reads it."""

    kind: Kind[J]
    stored: J
    defaults: RunPolicyDefaults | None = None
    """An administrator's defaults that are not yet saved in the job's status."""
    found_shared: bool | None = None
    """Whether the job's children were built for a shared service, if it has any."""
    as_stated: bool = False
    """Take each role's size from the spec, even if a resize has put it out of bounds."""

    @property
    def name(self) -> str:
        return self.stored.metadata.name

    @property
    def namespace(self) -> str:
        return self.stored.metadata.namespace

    @cached_property
    def roles(self) -> Mapping[str, Role]:
        """The roles under their canonical names: the kind's in rank order, then others by name."""
        held = self._size_within_bounds
        if held is None:
            return self._stated_roles
        name, replicas = held
        stated = self._stated_roles[name]
        spec = ReplicaSpec.model_construct(
            replicas=replicas, restart_policy=stated.restart_policy, template=dict(stated.template)
        )
        return {**self._stated_roles, name: self._role(name, spec)}

    @cached_property
    def size_problem(self) -> str | None:
        """Why the job does not run at the size that its spec states, or has nothing to run."""
        if held := self._size_within_bounds:
            name, replicas = held
            return (
                f"{name} was scaled to {self._stated_roles[name].replicas}, which is outside the "
                f"job's bounds, so it runs with {replicas}"
            )
        return "the job is scaled to 0 replicas" if self.roles and not self.size else None

    @cached_property
    def template_hashes(self) -> Mapping[str, str]:
        """A short hash of each role's template, by which a pod of an older one is known."""
        return {name: _hash(role.template) for name, role in self.roles.items()}

    @cached_property
    def _size_within_bounds(self) -> tuple[str, int] | None:
        """The elastic role and the size that it is held at, if a resize went beyond its bounds.

        A job that was submitted or taken over outside its bounds keeps that size, so the size in
        its status is always allowed. A suspended job is never held above its spec, since a queue
        admits it for what the spec states.
        """
        stated = sum(role.replicas for role in self._stated_roles.values())
        previous = self.stored.status.wanted_replicas
        if self.as_stated or previous in (None, stated):
            return None
        elastic = replace(self, as_stated=True).elasticity
        if elastic is None:
            return None
        asked = self._stated_roles[elastic.role].replicas
        before = (previous or 0) - (stated - asked)
        least = 0 if self.policy.suspend else max(elastic.least - elastic.others, 1)
        most = max(elastic.most - elastic.others, least)
        allowed = min(max(asked, min(least, before)), max(most, before))
        return None if allowed == asked else (elastic.role, allowed)

    @cached_property
    def _stated_roles(self) -> Mapping[str, Role]:
        known = {name.lower(): name for name in self.kind.roles}
        stated = self.kind.replica_specs(self.stored)
        # Of two spellings of one role, the canonical one comes last and so wins.
        spellings = sorted(stated, key=lambda name: (name in self.kind.roles, name))
        specs = {name.lower(): (known.get(name.lower(), name), stated[name]) for name in spellings}
        order = [
            *(label for label in known if label in specs),
            *sorted(specs.keys() - known.keys()),
        ]
        return {specs[label][0]: self._role(*specs[label]) for label in order}

    @cached_property
    def leading_role(self) -> Role | None:
        """The first role that has replicas."""
        return next((role for role in self.roles.values() if role.replicas), None)

    @cached_property
    def size(self) -> int:
        """The sum of `replicas` over all roles."""
        return sum(role.replicas for role in self.roles.values())

    @cached_property
    def policy(self) -> RunPolicy:
        """The job's run policy, over the administrator's defaults."""
        own = self.kind.run_policy(self.stored)
        return effective_policy(own, self.stored.status.defaults or self.defaults)

    @cached_property
    def failure_policy(self) -> FailurePolicy:
        """The failure policy, empty if there is none."""
        return self.policy.failure_policy or FailurePolicy()

    @property
    def restarts_as_gang(self) -> bool:
        return self.failure_policy.restart_scope == "Gang"

    @property
    def judges_incidents(self) -> bool:
        """Whether the operator sees every exit, and judges those close together as one."""
        return self.restarts_as_gang or bool(self.failure_policy.rules)

    @cached_property
    def elasticity(self) -> Elasticity | None:
        return self.kind.elasticity(self)

    @cached_property
    def obstacle(self) -> str | None:
        """Why no pod at all can be built, if that is so."""
        if not self.roles:
            return "the job has no roles"
        return self.kind.obstacle(self)

    @cached_property
    def obstacles(self) -> list[str]:
        """Why some pod cannot be built: the job's own obstacle first, and then its roles'."""
        found = (self.obstacle, *(role.obstacle for role in self.roles.values()))
        return [each for each in found if each]

    @cached_property
    def shares_service(self) -> bool:
        """Whether one service names all the pods. Pods know their peers one way or the other."""
        if self.found_shared is not None:
            return self.found_shared
        asked = self.stored.metadata.annotations.get(SHARED_SERVICE, "")
        return self.kind.has_services and asked.lower() == "true"

    @property
    def host_suffix(self) -> str:
        """What follows a pod's name in its DNS name."""
        return f".{self.name}" if self.shares_service else ""

    def pod_name(self, role: str, index: int) -> str:
        """Return the name of a replica's pod."""
        return f"{self.name}-{role.lower()}-{index}"

    def host(self, role: str, index: int) -> str:
        """Return the DNS name of a replica, within its namespace."""
        return self.pod_name(role, index) + self.host_suffix

    def service_name(self, replica: Replica) -> str:
        """Return the name of the service that gives a replica its DNS name."""
        return self.name if self.shares_service else replica.name

    def services_of(self, replicas: Iterable[Replica]) -> list[Replica]:
        """Return one of the replicas for each of their services, under that service's name."""
        by_service = {self.service_name(each): each for each in replicas}
        return [Replica(role, index, name) for name, (role, index, _) in by_service.items()]

    def replica(self, role: Role, index: int) -> Replica:
        return Replica(role, index, self.pod_name(role.name, index))

    def replicas(self) -> Iterator[Replica]:
        """Yield every replica that can be built, in rank order."""
        for role in () if self.obstacle else self.roles.values():
            for index in range(role.buildable):
                yield self.replica(role, index)

    def labels(self, role: Role) -> dict[str, str]:
        """Return the labels that select a role's pods."""
        return {
            JOB_NAME: self.name,
            OPERATOR_NAME: self.kind.controller_name,
            REPLICA_TYPE: role.label,
        }

    def _role(self, name: str, spec: ReplicaSpec) -> Role:
        pod_spec = spec.template.get("spec") or {}
        containers = pod_spec.get("containers") or [{}]
        main = next((c for c in containers if c.get("name") == self.kind.container), containers[0])
        asked = 1 if spec.replicas is None else max(spec.replicas, 0)
        restart_policy = spec.restart_policy or self.kind.restart_policy
        buildable, obstacle = self._buildable(name, asked, restart_policy, main)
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
            port=self._port(main),
            buildable=buildable,
            obstacle=obstacle,
        )

    def _port(self, container: Mapping[str, Any]) -> int | None:
        if self.kind.port is None:
            return None
        name, default = self.kind.port
        ports = container.get("ports") or ()
        return next(
            (p.get("containerPort", default) for p in ports if p.get("name") == name), default
        )

    def _buildable(
        self, role: str, replicas: int, restart_policy: str, main: Mapping[str, Any]
    ) -> tuple[int, str | None]:
        if replicas == 0:
            return 0, None
        if not main:
            return 0, f"the {role} template has no containers"
        if restart_policy not in RESTART_POLICIES:
            choices = ", ".join(RESTART_POLICIES)
            return 0, f"the {role} restartPolicy is {restart_policy!r}, not one of {choices}"
        if replicas > MAX_REPLICAS:
            return 0, f"{role} asks for {replicas} replicas, and the limit is {MAX_REPLICAS}"
        digits = MAX_NAME_LENGTH - len(self.pod_name(role, 0)) + 1
        fitting = min(10**digits if digits > 0 else 0, replicas)
        if fitting < replicas:
            name = self.pod_name(role, fitting)
            return fitting, f"the name {name} is longer than {MAX_NAME_LENGTH} characters"
        return replicas, None


def resolve_job(
    kind: Kind[J], stored: J, defaults: RunPolicyDefaults | None = None
) -> ResolvedJob[J]:
    """Return the job as its kind reads it."""
    return ResolvedJob(kind, stored, defaults)


def blueprint_of(
    kind: Kind[J],
    stored: J,
    settings: Settings,
    *,
    has_pods: bool,
    children: Iterable[Resource] = (),
) -> ResolvedJob[J]:
    """Return the job's blueprint, with the administrator's defaults if it has never had a pod."""
    job, status = ResolvedJob(kind, stored, found_shared=_found_shared(children)), stored.status
    if settings.default_run_policy is None or has_pods or status.start_time or status.ending:
        return job
    defaults = defaults_for(
        kind.run_policy(stored),
        settings.default_run_policy,
        elastic=job.elasticity is not None,
        restarts_alone=any(
            role.restart_policy == "Always" or self_restarting_containers(role.pod_spec)
            for role in job.roles.values()
        ),
    )
    return replace(job, defaults=defaults)


def _hash(template: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(template, sort_keys=True).encode()).hexdigest()[:10]


def _found_shared(children: Iterable[Resource]) -> bool | None:
    for child in children:
        labels = child.metadata.labels
        if SHARED_SERVICE in labels or REPLICA_INDEX in labels:
            return SHARED_SERVICE in labels
    return None
