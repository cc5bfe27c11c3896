"""Pods, services and nodes, with only the fields that are read."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import field, replace
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator

from kubeloop import ObjectMeta, Resource, compact
from trainop.jobs.model.labels import VOLCANO_GROUP
from trainop.jobs.model.requests import effective_requests, is_extended, whole_amount

DEFAULT_GRACE_SECONDS = 30

_READ_ANNOTATIONS = ("trainop/", "mpi.trainop/", VOLCANO_GROUP)
_STARTING = ("", "ContainerCreating", "PodInitializing")
_LONGEST_GO_DURATION = 2**63 // 10**9


@compact
class StatusCondition:
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


@compact
class ContainerStateTerminated:
    exit_code: int = 0
    reason: str = ""
    message: str = ""
    finished_at: datetime | None = None

    @property
    def made_up(self) -> bool:
        """Whether the kubelet invented this exit, as it does for a container that it has lost."""
        return self.reason == "ContainerStatusUnknown"


@compact
class ContainerStateWaiting:
    reason: str = ""
    message: str = ""


@compact
class ContainerStateRunning:
    started_at: datetime | None = None


@compact
class ContainerState:
    waiting: ContainerStateWaiting | None = None
    running: ContainerStateRunning | None = None
    terminated: ContainerStateTerminated | None = None


@compact
class ContainerStatus:
    name: str
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()

    @property
    def start_problem(self) -> ContainerStateWaiting | None:
        """Why the container is waiting, unless it is merely starting."""
        wait = self.state.waiting
        return wait if wait and wait.reason not in _STARTING else None


@compact
class SchedulingGate:
    name: str


@compact
class Resources:
    """Only the limits, since Kubernetes requires an extended resource to have one."""

    limits: Mapping[str, str | int | float] = field(default_factory=dict)


@compact
class Container:
    resources: Resources = field(default_factory=Resources)
    restart_policy: str = ""

    def accelerators(self) -> Counter[str]:
        limits = self.resources.limits.items()
        return +Counter({name: whole_amount(str(n)) for name, n in limits if is_extended(name)})


def _with_accelerators(containers: tuple[Container, ...]) -> tuple[Container, ...]:
    return _shared(*[(each.restart_policy, *each.resources.limits.items()) for each in containers])


@functools.lru_cache(maxsize=1024)
def _shared(*containers: tuple[Any, ...]) -> tuple[Container, ...]:
    """Return those that ask for an extended resource, as one copy for all pods that are alike."""
    return tuple(
        Container(restart_policy=policy, resources=Resources(limits=dict(limits)))
        for policy, *limits in containers
        if any(is_extended(name) for name, _ in limits)
    )


@compact
class PodSpec:
    containers: Annotated[tuple[Container, ...], AfterValidator(_with_accelerators)] = ()
    """Only those that ask for an extended resource, so that other pods take no more memory."""
    init_containers: Annotated[tuple[Container, ...], AfterValidator(_with_accelerators)] = ()
    node_name: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = DEFAULT_GRACE_SECONDS
    scheduling_gates: tuple[SchedulingGate, ...] = ()

    def accelerators(self) -> Counter[str]:
        """Return the amount of each extended resource that the pod takes of its node."""
        init = ((c.accelerators(), c.restart_policy == "Always") for c in self.init_containers)
        return effective_requests(map(Container.accelerators, self.containers), init)


@compact
class PodStatus:
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    pod_ip: str = ""
    conditions: tuple[StatusCondition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()


def _with_our_annotations(meta: ObjectMeta) -> ObjectMeta:
    kept = {
        key: text for key, text in meta.annotations.items() if key.startswith(_READ_ANNOTATIONS)
    }
    return meta if len(kept) == len(meta.annotations) else replace(meta, annotations=kept)


class Pod(Resource, plural="pods"):
    metadata: Annotated[ObjectMeta, AfterValidator(_with_our_annotations)] = ObjectMeta()
    """It has only the annotations that are read, since a user's can take 256 KiB in each pod."""
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def deletion_requested(self) -> datetime | None:
        """When the pod was deleted. Its deletion timestamp is the end of the grace period.

        A grace period of over 292 years overflows in the API server, which leaves this unknown.
        """
        deadline = self.metadata.deletion_timestamp
        grace = self.metadata.deletion_grace_period_seconds or 0
        if deadline is None or abs(grace) > _LONGEST_GO_DURATION:
            return None
        return deadline - timedelta(seconds=grace)

    @property
    def has_run(self) -> bool:
        """Whether a container other than an init container has started."""
        return any(
            state.running or (state.terminated and not state.terminated.made_up)
            for each in self.status.container_statuses
            for state in (each.state, each.last_state)
        )

    @property
    def is_ready(self) -> bool:
        return self.status.phase == "Running" and not self.condition("Ready", "False")

    @property
    def all_containers(self) -> tuple[ContainerStatus, ...]:
        return self.status.init_container_statuses + self.status.container_statuses

    @property
    def restart_count(self) -> int:
        return sum([each.restart_count for each in self.all_containers])

    @property
    def unschedulable(self) -> bool:
        """Whether a scheduler has tried, and found no node."""
        unscheduled = self.condition("PodScheduled", "False")
        return unscheduled is not None and unscheduled.reason == "Unschedulable"

    def runs(self, container: str) -> bool:
        """Tell whether the pod is Running, and that container in it."""
        statuses = self.status.container_statuses if self.status.phase == "Running" else ()
        return any(each.name == container and each.state.running for each in statuses)

    def condition(self, type: str, status: str = "True") -> StatusCondition | None:
        """Return the condition of that type, if it has that status."""
        for each in self.status.conditions:
            if each.type == type and each.status == status:
                return each
        return None


class Service(Resource, plural="services"):
    """Nothing but a service's existence matters."""


@compact
class NodeStatus:
    conditions: tuple[StatusCondition, ...] = ()


class Node(Resource, plural="nodes", namespaced=False):
    status: NodeStatus = NodeStatus()

    @property
    def ready(self) -> bool:
        return any(c.type == "Ready" and c.status == "True" for c in self.status.conditions)
