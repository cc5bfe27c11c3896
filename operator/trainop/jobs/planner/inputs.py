"""What the planner is told about the cluster."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from trainop.jobs.diagnosis import LogSummary
from trainop.jobs.model.objects import ContainerStatus, Pod, Service
from trainop_api import Waiting


@dataclass(frozen=True, slots=True)
class GangStatus:
    """Where the job stands with its gang scheduler."""

    hold_pods: bool = False
    """No pod may be created yet."""
    queued: bool = False
    """The job waits to be scheduled, so its start-up clock is paused."""
    waiting: Waiting | None = None
    """What to show in the status. The planner fills in `since`."""
    restart: str | None = None
    """Why the job can be scheduled only if all its pods and its PodGroup are created again."""


@dataclass(frozen=True, slots=True)
class CreateFailure:
    """The last try at creating the job's pods and services failed."""

    waiting: Waiting | None
    """What to show in the status. It is `None` while the error looks transient."""
    retry_at: datetime


@dataclass(frozen=True, slots=True)
class LogActivity:
    """What the job's logs show, for the stall and first progress timeouts."""

    logged_by: str | None = None
    """A `pod/container` that has logged progress."""
    silent: bool = False
    """No log shows progress within `stallTimeoutSeconds`."""
    never_logged: bool = False
    """No log shows a first line of progress, and `firstProgressTimeoutSeconds` have passed."""
    last_progress_at: datetime | None = None
    """Known only from supervisors."""


@dataclass(frozen=True, slots=True)
class Report:
    """What a pod's supervisor said last. Its times are by the operator's clock."""

    heard_at: datetime
    attempt: int
    state: Literal["running", "stopping", "stopped"]
    watched_since: datetime
    """When it began to look for progress in the output."""
    exit_code: int | None = None
    """Set only if the command ended without being told to."""
    reason: str = ""
    exited_at: datetime | None = None
    first_progress_at: datetime | None = None
    last_progress_at: datetime | None = None
    printed_stacks: bool = False


@dataclass(frozen=True, slots=True)
class Contact:
    """How the operator stands with the supervisor of a Running pod."""

    address: str
    since: datetime
    """When this process first dialled it."""
    report: Report | None = None


class FailedRun(NamedTuple):
    """One run of a container that exited with an error."""

    pod: str
    uid: str
    container: str
    finished_at: datetime | None
    attempt: int | None = None
    """Set if it was a supervised command that exited, and the container lives on."""


@dataclass(frozen=True, slots=True)
class FailureLogs:
    """What was read from the logs of failed containers."""

    summaries: Mapping[FailedRun, LogSummary | None] = field(default_factory=dict)
    """`None` for a log that could not be read."""
    overdue: bool = False
    """The job has waited long enough for the others."""


@dataclass(frozen=True, slots=True)
class DownNode:
    """A node of the job that is gone or not Ready."""

    since: datetime
    """By the operator's clock."""
    gone: bool = False
    """It was deleted, so there is nothing to wait for."""


@dataclass(frozen=True, slots=True)
class SeenExits:
    """The exits that a pod's status showed before the pod was deleted or marked for disruption.

    The order of watch events proves that the disruption did not cause them. Timestamps could not,
    since they come from different machines' clocks.
    """

    uid: str
    containers: Set[ContainerStatus]
    at: datetime
    """When the last of them was first seen, by the operator's clock."""


@dataclass(frozen=True, slots=True)
class Observed:
    """What is known of one job in the cluster. It holds only objects that the job controls."""

    pods: Sequence[Pod] = ()
    services: Sequence[Service] = ()
    departed: Mapping[str, Pod] = field(default_factory=dict)
    """By name, the last state that this process saw of pods that have ended or been deleted."""
    exits: Mapping[str, SeenExits] = field(default_factory=dict)
    """By the pod's name."""
    nodes: Mapping[str, bool] = field(default_factory=dict)
    """Whether each node that the planner asked about exists and is Ready."""
    down_nodes: Mapping[str, DownNode] = field(default_factory=dict)
    """What the watch of nodes shows. It leaves out those of a control-plane outage."""
    progressing: bool | None = None
    """Whether the job logs progress although a node is down. `None` until its logs were read."""
    failure_logs: FailureLogs = FailureLogs()
    gang: GangStatus = GangStatus()
    create_failure: CreateFailure | None = None
    error: str | None = None
    """Why the job's last few reconciles failed, if they did."""
    logs: LogActivity = LogActivity()
    supervisors: Mapping[str, Contact] = field(default_factory=dict)
    """By the pod's UID."""
    orders_refused: str | None = None
    """What the API server said when it would not let a pod's order be changed."""
    was_suspended: bool = False
    """The job was suspended and resumed again between two reconciles."""
