"""What the planner is told about the cluster."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime

from trainop.jobs.model.objects import ContainerStatus, Pod, Service
from trainop_api import Waiting


@dataclass(frozen=True, slots=True)
class Gate:
    """What a gang scheduler has to say about the job."""

    hold: bool = False
    """No pod may be created yet."""
    unplaced: bool = False
    """The job is queued, so its start-up clock stands still."""
    waiting: Waiting | None = None
    """What to tell the user. The planner fills in `since`."""
    restart: str | None = None
    """Why the job can be scheduled only if all its pods and its PodGroup are created again."""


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
class SeenExits:
    """The exits that a pod's status showed before the pod was deleted or marked for disruption.

    The order of watch events proves that these were the program's own, with no clock involved.
    """

    uid: str
    containers: Set[ContainerStatus]
    at: datetime
    """When the last of them was first seen, by the operator's clock."""


@dataclass(frozen=True, slots=True)
class Observed:
    """One job's share of the cluster. It holds only objects that the job controls."""

    pods: Sequence[Pod] = ()
    services: Sequence[Service] = ()
    departed: Mapping[str, Pod] = field(default_factory=dict)
    """The last state of pods that are gone, by name, as far as this process saw it."""
    exits: Mapping[str, SeenExits] = field(default_factory=dict)
    """By the pod's name."""
    nodes: Mapping[str, bool] = field(default_factory=dict)
    """Whether each node that the planner asked about is there and Ready."""
    gate: Gate = Gate()
    refusal: Refusal | None = None
    error: str | None = None
    """Why the job's last few reconciles failed, if they did."""
    output: Output = Output()
    was_suspended: bool = False
    """The job was suspended and resumed again between two passes."""
