"""What the planner is told about the cluster: only the fields that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from kubeloop import Resource, compact
from trainop_api import Waiting


@compact
class Condition:
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


@compact
class Exit:
    exit_code: int = 0
    reason: str = ""
    message: str = ""
    finished_at: datetime | None = None

    @property
    def made_up(self) -> bool:
        """The kubelet invents an exit, and a restart, for a container that it has lost track of."""
        return self.reason == "ContainerStatusUnknown"


@compact
class Wait:
    reason: str = ""
    message: str = ""


@compact
class Run:
    started_at: datetime | None = None


@compact
class ContainerState:
    waiting: Wait | None = None
    running: Run | None = None
    terminated: Exit | None = None


@compact
class ContainerStatus:
    name: str
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()


@compact
class SchedulingGate:
    name: str


@compact
class PodSpec:
    node_name: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    scheduling_gates: tuple[SchedulingGate, ...] = ()


@compact
class PodStatus:
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Resource, plural="pods"):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def deletion_requested(self) -> datetime | None:
        """When the pod was deleted. Its deletion timestamp is the end of the grace period."""
        deadline = self.metadata.deletion_timestamp
        grace = timedelta(seconds=self.metadata.deletion_grace_period_seconds or 0)
        return deadline and deadline - grace

    @property
    def all_containers(self) -> tuple[ContainerStatus, ...]:
        return self.status.init_container_statuses + self.status.container_statuses

    @property
    def restart_count(self) -> int:
        return sum([each.restart_count for each in self.all_containers])

    def condition(self, type: str, status: str = "True") -> Condition | None:
        """Return the condition of that type, if it has that status."""
        for each in self.status.conditions:
            if each.type == type and each.status == status:
                return each
        return None


class Service(Resource, plural="services"):
    """Nothing but a service's existence matters."""


@compact
class NodeStatus:
    conditions: tuple[Condition, ...] = ()


class Node(Resource, plural="nodes", namespaced=False):
    status: NodeStatus = NodeStatus()

    @property
    def ready(self) -> bool:
        return any(c.type == "Ready" and c.status == "True" for c in self.status.conditions)


@dataclass(frozen=True, slots=True)
class Gate:
    """What a gang scheduler has to say about the job."""

    hold: bool = False
    """No pod may be created yet."""
    unplaced: bool = False
    """The job is queued, so its start-up clock stands still."""
    waiting: Waiting | None = None
    """What to tell the user. The planner fills in `since`."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """The API server's answer to the last attempt at creating the job's children."""

    waiting: Waiting | None
    """What to tell the user, unless the error may well pass."""
    retry_at: datetime


@dataclass(frozen=True, slots=True)
class Output:
    """What the job's logs show."""

    logged_by: str | None = None
    """A `pod/container` that has written a line that counts."""
    silent: bool = False
    """Every log was read whole, and none has such a line within the stall timeout."""


@dataclass(frozen=True, slots=True)
class Observed:
    """One job's share of the cluster. It holds only objects that the job controls."""

    pods: Sequence[Pod] = ()
    services: Sequence[Service] = ()
    departed: Mapping[str, Pod] = field(default_factory=dict)
    """The last state of pods that are gone, by name, as far as this process saw it."""
    nodes: Mapping[str, bool] = field(default_factory=dict)
    """Whether each node that the planner asked about is there and Ready."""
    gate: Gate = Gate()
    refusal: Refusal | None = None
    output: Output = Output()
    was_suspended: bool = False
    """The job was suspended and resumed again between two passes."""
