"""What the planner returns: the actions of one reconcile, in the order in which to take them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from kubeloop import Event
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.orders import Order
from trainop.jobs.model.roles import Replica
from trainop.jobs.model.state import JobState
from trainop.jobs.planner.inputs import FailedRun
from trainop_api import JobStatus

STOPPED_DEADLINE = 1
"""The `activeDeadlineSeconds` that makes the kubelet stop a pod and keep its logs."""


@dataclass(frozen=True, slots=True)
class VerifyPodsGone:
    """Ask the API server for pods that the cache lacks. If one exists, drop the rest of the plan.

    A pod also leaves the cache when someone removes its labels, and that is no failure.
    """

    replicas: Sequence[Replica]


@dataclass(frozen=True, slots=True)
class SaveStatus:
    """Write the status, and then emit the events. If the write fails, drop the rest of the plan."""

    status: JobStatus
    events: Sequence[Event] = ()
    progress_only: bool = False
    """Only the counts of pods have changed, so the write may be throttled."""
    deferrable: bool = False
    """It follows the creation of pods and records no decision, so a busy operator may delay it."""
    needs_replan: bool = True
    """A further step may be waiting for this status to be saved, so the job is reconciled again."""


@dataclass(frozen=True, slots=True)
class WarnOnce:
    """Emit Warnings that go with no change of status, unless this process already has."""

    events: Sequence[Event]


@dataclass(frozen=True, slots=True)
class ReadFailureLogs:
    """Start to read the logs of failed containers, and plan the job again once they are known."""

    runs: Mapping[FailedRun, bool]
    """For each, whether the kubelet has restarted the container since."""


@dataclass(frozen=True, slots=True)
class CheckProgress:
    """Start to look for progress in the last `seconds` of the logs, and then plan the job again."""

    seconds: int


@dataclass(frozen=True, slots=True)
class SyncCompanions:
    """Create or update the job's PodGroup and the like, or delete them if they are not wanted."""

    wanted: bool


class NewOrder(NamedTuple):
    pod: Pod
    order: Order
    has_answered: bool
    """The pod's supervisor has been heard from, and so has no more need of its source."""


@dataclass(frozen=True, slots=True)
class GiveOrders:
    """Annotate pods with a new order for their supervisors."""

    orders: Sequence[NewOrder]


@dataclass(frozen=True, slots=True)
class StopPods:
    """Have the kubelet stop pods without deleting them, which keeps their logs."""

    pods: Sequence[Pod]


@dataclass(frozen=True, slots=True)
class DeletePods:
    pods: Sequence[Pod]
    force: bool = False
    """Do not wait for the kubelet, since its node is down."""
    grace_seconds: int | None = None
    """In place of the pods' own grace period."""


@dataclass(frozen=True, slots=True)
class DeleteServices:
    services: Sequence[Service]


@dataclass(frozen=True, slots=True)
class DeleteJob:
    """Delete the job itself, whose TTL has passed."""


@dataclass(frozen=True, slots=True)
class CreateReplicas:
    """Create one batch: the services, and then the pods."""

    services: Sequence[Replica]
    pods: Sequence[Replica]
    attempt: int
    avoid_nodes: Sequence[str]
    has_more: bool
    """Another batch is due as soon as this one exists."""
    supervised: bool = False
    joins: bool = False
    """The pods join others that an attempt has kept, and wait with them for the order to run."""


@dataclass(frozen=True, slots=True)
class ForgetCreateFailure:
    """Reset the back-off after a failed create, since nothing is left to create."""


Action = (
    VerifyPodsGone
    | SaveStatus
    | WarnOnce
    | ReadFailureLogs
    | CheckProgress
    | SyncCompanions
    | GiveOrders
    | StopPods
    | DeletePods
    | DeleteServices
    | DeleteJob
    | CreateReplicas
    | ForgetCreateFailure
)


@dataclass(frozen=True, slots=True)
class Plan:
    """What one reconcile does to one job."""

    state: JobState
    """The job's new state, which `SaveStatus` holds in its stored form."""
    actions: Sequence[Action]
    next_run: datetime | None = None
    """When a timeout or a delay runs out, so that the job must be planned again."""


@dataclass(frozen=True, slots=True)
class NodesNeeded:
    """There is no plan yet. Read these nodes from the API server, and ask again."""

    nodes: Set[str]
