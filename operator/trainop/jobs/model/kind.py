"""The interface between a framework and the engine: `Kind`, and the `ResolvedJob` that it reads.

The two refer to each other, so they share a module. `resolve.py` makes every resolved job.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple

from typing_extensions import TypeVar

from kubeloop import Event, Key, Resource, Scale
from trainop.jobs.model.in_place_obstacles import template_obstacle
from trainop.jobs.model.labels import JOB_NAME, OPERATOR_NAME, REPLICA_TYPE
from trainop.jobs.model.roles import Elasticity, Replica, Role, RoleTraits, Tally, pod_name
from trainop_api import (
    MANAGED_BY_OPERATOR,
    FailurePolicy,
    FailureRule,
    InPlaceFallback,
    Job,
    JobStatus,
    ReplicaSpec,
    RunPolicy,
    RunPolicyDefaults,
    Waiting,
)

J = TypeVar("J", bound=Job, default=Any)
J_co = TypeVar("J_co", bound=Job, default=Job, covariant=True)

DEFAULT_NODE_LOST_SECONDS = 20

Environment = Mapping[str, str | Mapping[str, Any]]
"""Environment variables in order. A mapping in place of a string is a `valueFrom`."""

Services = Literal["PerPod", "Shared", "None"]

_ORDINARY_ROLE = RoleTraits()


class Reference(NamedTuple):
    """An object that a job names, and needs in order to be resolved."""

    model: type[Resource]
    key: Key


class PodGroupChoice(NamedTuple):
    """The gang scheduler that a job asks for: `volcano` or `scheduler-plugins`."""

    scheduler: str
    spec: Mapping[str, Any]
    """Further fields for its PodGroup."""


@dataclass(frozen=True)
class ResolvedJob(Generic[J_co]):
    """A job's spec with every default applied, in the same shape for all kinds."""

    kind: "Kind[J_co]"
    stored: J_co
    """The object from the API server. A kind reads its own fields here, and the planner never."""
    name: str
    namespace: str
    generation: int
    created_at: datetime | None
    annotations: Mapping[str, str]
    roles: Mapping[str, Role]
    """The roles under their canonical names: the kind's in rank order, then others by name."""
    size: int
    """The sum of `replicas` over all roles."""
    leading_role: Role | None
    """The first role that has replicas."""
    policy: RunPolicy
    """The job's run policy, over the administrator's defaults."""
    failure_policy: FailurePolicy
    """The failure policy, empty if there is none."""
    defaults: RunPolicyDefaults | None
    """The administrator's defaults that a new job gets, until they are saved in its status."""
    shares_service: bool
    """Whether one service gives all pods their DNS names, in place of a service for each."""
    found_shared: bool | None
    """Whether the job's existing pods and services use a shared service. If it has none, it is
    true only where `--shared-service` decides."""
    size_problem: str | None
    """Why the job does not run at the size that its spec states, or has nothing to run."""
    is_cancelled: bool = False

    @cached_property
    def has_services(self) -> bool:
        return self.kind.services(self.stored) != "None"

    @property
    def restarts_as_gang(self) -> bool:
        return self.failure_policy.restart_scope == "Gang"

    @property
    def asks_for_in_place(self) -> bool:
        return self.failure_policy.restart_strategy == "InPlace" and self.restarts_as_gang

    @cached_property
    def in_place_obstacle(self) -> InPlaceFallback | None:
        """What in the spec keeps a job that asks for it from restarting in place."""
        if not self.asks_for_in_place:
            return None
        if self.elasticity:
            return InPlaceFallback(reason="Elastic", message="The job has no fixed set of ranks")
        ranks = (r for r in self.roles.values() if r.buildable and not r.traits.is_auxiliary)
        return next(filter(None, map(template_obstacle, ranks)), None)

    @cached_property
    def crd_is_too_old(self) -> bool:
        """Whether the CRD drops what a restart in place must save, as it has dropped `goodput`.

        Such a CRD refuses `InPlace` in a spec, but not among the administrator's defaults.
        """
        status = self.stored.status
        runs = status.start_time and status.attempt and not status.attempt.draining
        return bool(runs) and status.goodput is None

    @cached_property
    def restarts_in_place(self) -> bool:
        """Whether the job's pods get a supervisor, as far as the stored job can tell."""
        return self.asks_for_in_place and not (self.in_place_obstacle or self.crd_is_too_old)

    @property
    def judges_incidents(self) -> bool:
        """Whether the operator sees every exit, and treats those close together as one failure."""
        return self.restarts_as_gang or bool(self.failure_policy.rules) or self._roles_have_rules

    @cached_property
    def _roles_have_rules(self) -> bool:
        return any(role.traits.rules for role in self.roles.values())

    def rules_for(self, role: Role) -> Sequence[FailureRule]:
        """Return the failure rules that apply to a role's pods, in order."""
        return (*(self.failure_policy.rules or ()), *role.traits.rules)

    @property
    def node_lost_after(self) -> int:
        """For how many seconds a node may be not Ready before its pods are lost. 0 is for ever."""
        if self.policy.failure_policy is None:
            return 0
        seconds = self.failure_policy.node_lost_after_seconds
        return DEFAULT_NODE_LOST_SECONDS if seconds is None else seconds

    @cached_property
    def elasticity(self) -> Elasticity | None:
        return self.kind.elasticity(self)

    @cached_property
    def obstacle(self) -> str | None:
        """The error in the spec that keeps every pod from being built, if there is one."""
        if self.roles:
            return self.kind.obstacle(self)
        return None if self.kind.blocker(self) else "the job has no roles"

    @cached_property
    def obstacles(self) -> list[str]:
        """All errors in the spec that keep some pod from being built, the job's own first."""
        found = (self.obstacle, *(role.obstacle for role in self.roles.values()))
        return [each for each in found if each]

    @cached_property
    def blocker(self) -> Waiting | None:
        """Why the job gets no new pods for now, if its kind knows of a reason."""
        return None if self.obstacle else self.kind.blocker(self)

    @cached_property
    def template_hashes(self) -> Mapping[str, str]:
        """A short hash of each role's template, which tells the pods of an older template."""
        return {name: _short_hash(role.template) for name, role in self.roles.items()}

    @cached_property
    def spec_hashes(self) -> Mapping[str, str]:
        """Like `template_hashes`, but also of the variables that the rest of the spec decides."""
        return {
            name: _short_hash([role.template, self.kind.env(self, self.replica(role, 0))])
            for name, role in self.roles.items()
            if role.buildable and not self.obstacle
        }

    @property
    def host_suffix(self) -> str:
        """What follows a pod's name in its DNS name."""
        return f".{self.name}" if self.shares_service else ""

    def pod_name(self, role: str, index: int) -> str:
        """Return the name of a replica's pod."""
        return self.kind.pod_name(self.name, role, index)

    def replica_named(self, name: str) -> Replica | None:
        """Return the replica whose pod has this name. Its index may be beyond the role's size."""
        prefix, _, digits = name.rpartition("-")
        role = self._roles_by_prefix.get(prefix)
        if role and digits.isdecimal() and str(index := int(digits)) == digits:
            return Replica(role, index, name)
        role = self._roles_by_first_pod.get(name)
        return Replica(role, 0, name) if role else None

    @cached_property
    def _roles_by_first_pod(self) -> Mapping[str, Role]:
        return {self.pod_name(name, 0): role for name, role in self.roles.items()}

    @cached_property
    def _roles_by_prefix(self) -> Mapping[str, Role]:
        first = self._roles_by_first_pod.items()
        return {name.removesuffix("-0"): role for name, role in first if name.endswith("-0")}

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
            OPERATOR_NAME: self.kind.operator_name(self),
            REPLICA_TYPE: role.label,
        }


def _short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


class Kind(Generic[J]):
    """A kind of job: its roles, its environment variables and when it has succeeded.

    Set the attributes and override what differs. Every method must be pure, and must cope with
    any job that the API server has stored.
    """

    model: type[J]
    framework: str
    """The `framework` label of the metrics."""
    roles: tuple[str, ...] = ()
    """The known roles in rank order. The first that a job has is its leading role."""
    container: str
    """The main container's name. A pod without it uses its first."""
    port: tuple[str, int] | None = None
    """The name and default number of the port that peers connect to."""
    restart_policy = "Never"
    """For roles that set none."""
    has_services = True
    on_by_default = True
    """Whether it is served, and its CRD printed, when `--enable-scheme` names no kind."""
    env_in_sidecars = True
    """Whether every container of the template gets `env`, or only the main one."""
    env_in_init_containers = True
    references: tuple[type[Resource], ...] = ()
    """The kinds of object that `reference` may return. Their CRDs go with this kind's."""
    chooses_gang_scheduler = False
    """Whether `pod_group` decides on gang scheduling, in place of the operator's flag."""
    waits_for_leader: str | None = None
    """The name of an init container that only waits for the leader. While the leader is not
    running, that container's failures do not count towards `backoffLimit`."""

    @property
    def name(self) -> str:
        """The kind as manifests spell it."""
        return self.model.resource_type.kind

    @property
    def controller_name(self) -> str:
        """The source of events."""
        return f"{self.name.lower()}-controller"

    @cached_property
    def has_scale(self) -> bool:
        """Whether the model declares the scale subresource."""
        return any(isinstance(marker, Scale) for marker in self.model.crd_markers())

    def reference(self, job: J) -> Reference | None:
        """Return an object that must be read before the job goes on, if one must."""
        return None

    def with_reference(self, job: J, found: Resource) -> JobStatus:
        """Return the job's status with what it needs of that object. It is saved before any pod."""
        return job.status

    def shipped_objects(self) -> Sequence[dict[str, Any]]:
        """Return the objects that come with the kind, which `render` and `run` take as present."""
        return ()

    def replica_specs(self, job: J) -> Mapping[str, ReplicaSpec]:
        """Return the job's replica map as its spec has it, without defaults."""
        return job.replica_specs

    def run_policy(self, job: J) -> RunPolicy:
        """Return the job's own run policy."""
        return job.run_policy

    def default_run_policy(self, job: J) -> RunPolicyDefaults | None:
        """Return the values for what neither the job nor the administrator sets."""
        return None

    def traits(self, job: J, role: str) -> RoleTraits:
        """Return how the engine must treat a role."""
        return _ORDINARY_ROLE

    def services(self, job: J) -> Services | None:
        """Return which services give the job's pods their DNS names, or `None` if it may choose."""
        return None if self.has_services else "None"

    def pod_name(self, job: str, role: str, index: int) -> str:
        """Return the name of a replica's pod. It ends in `-<index>`, if the role can have two."""
        if role in self.model.unnumbered_roles:
            return f"{job}-{role.lower()}"
        return pod_name(job, role, index)

    def is_ours(self, job: J) -> bool:
        """Tell whether the job is this operator's to run, or `managedBy` hands it to another."""
        return self.run_policy(job).managed_by in (None, MANAGED_BY_OPERATOR)

    def env(self, job: ResolvedJob[J], replica: Replica) -> Environment:
        """Return the variables to add to the template's containers and init containers."""
        return {}

    def init_containers(self, job: ResolvedJob[J], replica: Replica) -> Sequence[dict[str, Any]]:
        """Return the init containers that follow the user's own."""
        return ()

    def operator_name(self, job: ResolvedJob[J]) -> str:
        """Return the `operator-name` label of the job's pods."""
        return self.controller_name

    def complete_pod(self, job: ResolvedJob[J], replica: Replica, pod: dict[str, Any]) -> None:
        """Add what else a pod needs, such as labels and volumes.

        Its labels, its annotations, and the top level of `spec` and of each container in
        `containers` are yours to change. Anything deeper is shared with the cache.
        """

    def claims(self, job: ResolvedJob[J]) -> Sequence[tuple[dict[str, Any], bool]]:
        """Return the PersistentVolumeClaims to create, each with whether it goes with the job."""
        return ()

    def pod_group(self, job: ResolvedJob[J]) -> PodGroupChoice | None:
        """With `chooses_gang_scheduler`, return the one that the job asks for, if any."""
        return None

    def pods_ttl_seconds(self, job: ResolvedJob[J]) -> int | None:
        """Return how long after the job's end its pods and services are deleted, if ever."""
        return None

    def is_leader(self, job: ResolvedJob[J], replica: Replica) -> bool:
        """Tell whether the pod is labelled `job-role: master`, whose logs clients read."""
        return replica.role is job.leading_role and replica.index == 0

    def is_running(self, job: ResolvedJob[J], tally: Mapping[str, Tally]) -> bool:
        """Tell whether the job is Running: by default, once its leading role has an active pod."""
        return job.leading_role is not None and tally[job.leading_role.name].active > 0

    def has_succeeded(self, job: ResolvedJob[J], tally: Mapping[str, Tally]) -> bool:
        """Tell whether the job has succeeded: by default, once its whole leading role has."""
        return job.leading_role is not None and tally[job.leading_role.name].done

    def tolerates(self, job: ResolvedJob[J], role: Role, failed: int) -> bool:
        """Tell whether the job goes on without `failed` replicas that may not be restarted."""
        return False

    def elasticity(self, job: ResolvedJob[J]) -> Elasticity | None:
        """Return the job's bounds, if its processes cope with a change of size."""
        return None

    def obstacle(self, job: ResolvedJob[J]) -> str | None:
        """Return the error in the spec that keeps every pod from being built, if there is one."""
        return None

    def blocker(self, job: ResolvedJob[J]) -> Waiting | None:
        """Return why the job must get no new pods. Unlike an obstacle, this never fails it."""
        return None

    def warnings(self, job: ResolvedJob[J]) -> Iterable[Event]:
        """Yield Warnings about a spec that can be run. Each is emitted once."""
        return ()

    def message(self, job: ResolvedJob[J], condition: str, failed: str = "") -> str:
        """Return the message of a Running, Succeeded, Restarting or Failed condition.

        For the last two, `failed` comes from `describe_failed`. Dashboards match Training
        Operator's messages, so these follow them word for word.
        """
        if failed:
            return (
                f"{self.name} {job.name} is {condition.lower()} because {failed} replica(s) failed."
            )
        if "Master" in job.roles:
            state = "is running" if condition == "Running" else "is successfully completed"
            return f"{self.name} {job.name} {state}."
        state = "is running" if condition == "Running" else "successfully completed"
        return f"{self.name} {job.namespace}/{job.name} {state}."

    def describe_failed(self, condition: str, role: str, count: int) -> str:
        """Return how `message` names the replicas that failed, such as `2 Worker`."""
        return f"{count} {role}"

    def parting_events(self, job: ResolvedJob[J]) -> Iterable[Event]:
        """Yield the events to emit, beside the engine's own, when the job finishes."""
        return ()

    def present(self, job: ResolvedJob[J], status: JobStatus) -> JobStatus:
        """Return the status to save, for a kind whose status has fields of its own."""
        return status
