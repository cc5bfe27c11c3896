"""What the operator reports about a job, and what it must remember across its own restarts."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field

from kubeloop import Int32, Int64, Model, SchemaOf, Time
from trainop_api.accelerators import Accelerators
from trainop_api.goodput import Goodput
from trainop_api.run_policy import RunPolicyDefaults


class WaitingReason(StrEnum):
    """Every value of `status.waiting.reason`, in order of precedence."""

    INVALID_SPEC = "InvalidSpec"
    MISSING_REFERENCE = "MissingReference"
    NAME_TAKEN = "NameTaken"
    MISSING_PERMISSION = "MissingPermission"
    POD_REFUSED = "PodRefused"
    RECONCILE_FAILING = "ReconcileFailing"
    IMAGE_PULL_BACK_OFF = "ImagePullBackOff"
    CONTAINER_CONFIG_ERROR = "ContainerConfigError"
    CRASH_LOOP_BACK_OFF = "CrashLoopBackOff"
    POD_TERMINATING = "PodTerminating"
    BACK_OFF = "BackOff"
    QUEUED = "Queued"
    UNSCHEDULABLE = "Unschedulable"
    SCHEDULING_GATED = "SchedulingGated"
    ROLE_NOT_READY = "RoleNotReady"
    OTHER = "Other"


class JobCondition(Model):
    """One state that the job is in or has left."""

    type: str
    """Created, Running, Restarting, Suspended, Succeeded or Failed."""
    status: str
    """True or False."""
    reason: str | None = None
    """The cause of the last transition, in one word."""
    message: str | None = None
    """The cause of the last transition, as a human-readable message."""
    last_update_time: Time | None = None
    """When the condition was last set."""
    last_transition_time: Time | None = None
    """When its status last changed."""


class ReplicaStatus(Model):
    """Counts of one role's replicas. A count of 0 is left out."""

    active: Int32 | None = None
    """Running pods. During suspension, the pods that still hold a node."""
    succeeded: Int32 | None = None
    """Replicas that have succeeded. Once the job has succeeded, those still running count too."""
    failed: Int32 | None = None
    """Replicas that have failed and have not been replaced."""
    selector: str | None = None
    """A label selector for the role's pods, which the scale subresource serves."""
    label_selector: Annotated[dict[str, Any], SchemaOf("V1LabelSelector")] | None = None
    """Deprecated and never written: read `selector`."""


class Waiting(Model):
    """What holds the job back."""

    reason: str = ""
    """InvalidSpec, MissingReference, NameTaken, MissingPermission, PodRefused, ReconcileFailing,
    ImagePullBackOff, ContainerConfigError, CrashLoopBackOff, PodTerminating, BackOff, Queued,
    Unschedulable, SchedulingGated, RoleNotReady or Other."""
    message: str = ""
    """The pods concerned, and what the cluster said about them."""
    since: Time | None = None
    """When the job began to wait for this reason."""


class Failure(Model):
    """How a pod failed."""

    pod: str | None = None
    """The pod's name. Absent when the whole job hung."""
    node: str | None = None
    """The node that it ran on."""
    container: str | None = None
    """The container that failed, if one did."""
    exit_code: Int32 | None = None
    """That container's exit code."""
    reason: str = ""
    """Why, in one word, such as Error, OOMKilled, Deleted, StartupTimeout or Stalled."""
    category: str | None = None
    """HostOutOfMemory, GPUOutOfMemory, GPUFault, MissingModule, DiskFull, LostPeer, LostNode,
    Preempted, Hang, StartFailure, Signal, Exception or Unknown."""
    summary: str | None = None
    """The cause in one line, such as the exception without its traceback."""
    message: str | None = None
    """The last exception in the container's log with the end of its traceback, or else the end of
    its termination message and the signal that killed it. At most 1 KiB."""
    time: Time | None = None
    """When it failed."""


class IncidentRecord(Model):
    """One failure of the job, by its root cause."""

    number: Int32
    """Counts the job's incidents from 1, including those that are no longer listed."""
    attempt: Int32 = 0
    """The attempt in which it happened."""
    failed_at: Time | None = None
    """When it happened."""
    recovered_at: Time | None = None
    """When the job ran again, if it has."""
    pod: str | None = None
    """The pod that began it. Absent when the whole job hung."""
    node: str | None = None
    """The node that this pod ran on."""
    category: str = ""
    """As in lastFailure."""
    message: str | None = None
    """The cause in one line."""


class Casualty(Model):
    """A failed replica, and the action that the job's policy gives for its failure."""

    role: str
    """The replica's role."""
    index: Int32
    """Its index in the role."""
    failure: Failure
    """How it failed."""
    disrupted: bool
    """Whether the cluster, and not the program, ended it."""
    action: str
    """FailJob, Count or Ignore."""


class Incident(Model):
    """Failures that are being collected, to be handled as one."""

    judge_at: datetime
    """When the operator stops collecting failures, and decides what to do."""
    cause: Casualty
    """The likeliest cause so far."""


class RoleRecord(Model):
    """What is known of one role's replicas. Index sets are written like `0-5,7`."""

    replicas: Int32 | None = None
    """The role's size when it was last seen."""
    started: str | None = None
    """Indexes whose current pod has run, so that losing it is a failure."""
    succeeded: str | None = None
    """Indexes that have succeeded and will not run again in this attempt."""
    abandoned: str | None = None
    """Indexes whose failure the job tolerates, and that are not replaced."""
    replacing: str | None = None
    """Indexes whose current pod is being deleted. Any failure of it has already been handled."""
    recovering: str | None = None
    """Indexes that failed in the latest incident and are not all running again."""
    container_restarts: Mapping[str, str] | None = None
    """Container restarts already counted: for each count, the indexes whose pod has it."""


class KeptPods(Model):
    """The pods that an attempt took over from the one before, by a restart in place."""

    first_attempt: Int32
    """The attempt for which all pods were last created."""
    streak: Int32
    """Restarts in place since then, or since the job last ran for 10 minutes."""
    waiting_since: datetime | None = None
    """When the previous attempt ended. Absent once this one has been ordered to run."""


class InPlaceFallback(Model):
    """Why a job that asks for InPlace restarts by recreating its pods."""

    reason: str
    """In one word, such as NoCommand or Unreachable."""
    message: str
    """The cause, and what to do about it."""


class Attempt(Model):
    """One run of all ranks. A gang restart or a suspension ends it."""

    number: Int32 | None = None
    """Counts from 0."""
    draining: bool | None = None
    """True until the pods of the previous attempt are gone."""
    kept_pods: KeptPods | None = None
    """Present if the attempt began with a restart in place."""
    starting_since: datetime | None = None
    """When the clock of startupTimeoutSeconds started, moved forward by any pauses."""
    paused_since: datetime | None = None
    """When the clock of startupTimeoutSeconds was paused."""
    came_up: bool | None = None
    """True once enough pods have run at the same time."""
    steady_since: Time | None = None
    """Since when the job has run with no pod to replace."""
    first_logged_by: str | None = None
    """The pod and container whose output started the clock of stallTimeoutSeconds."""
    incident: Incident | None = None
    """The open incident, on which the operator has yet to decide."""
    roles: Mapping[str, RoleRecord] | None = None
    """What is known of each role's replicas."""


class RestartDelay(Model):
    """The delay that keeps a failing job from restarting in a tight loop."""

    streak: Int32
    """Restarts since the job last ran for 10 minutes."""
    until: datetime
    """No replacement pod is created before this."""


class NodeFailures(Model):
    """A node on which counted incidents began."""

    node: str
    """The node's name."""
    failures: Int32
    """How many began there."""


class JobStatus(Model):
    """The job's state, as the operator last saw it."""

    conditions: tuple[JobCondition, ...] = Field(default_factory=tuple)
    """The states that the job has been through. The last one is its current state."""
    replica_statuses: Mapping[str, ReplicaStatus] | None = None
    """Counts of replicas by role."""
    start_time: Time | None = None
    """When pods were first requested. A resume resets it."""
    completion_time: Time | None = None
    """When the job succeeded or failed."""
    last_reconcile_time: Time | None = None
    """Kept for older clients, and never written."""
    observed_generation: Int64 | None = None
    """The generation of the spec that this status describes."""
    ready: str | None = None
    """Ready and wanted replicas, like `3/4`, for display."""
    ready_replicas: Int32 | None = None
    """Replicas whose pod is running and ready."""
    wanted_replicas: Int32 | None = None
    """The sum of `replicas` over all roles."""
    restarts: Int32 | None = None
    """All restarts so far, including those of containers by the kubelet."""
    in_place_restarts: Int32 | None = None
    """The restarts that kept the healthy pods, under restartStrategy InPlace."""
    in_place_fallback: InPlaceFallback | None = None
    """Present while the job asks for InPlace and cannot have it."""
    counted_restarts: Int32 | None = None
    """The restarts that count towards `backoffLimit`."""
    waiting: Waiting | None = None
    """Present only while something holds the job back."""
    current_reason: str | None = None
    """The reason in `waiting`, or that of a failure from which the job has not recovered, for
    display."""
    last_failure: Failure | None = None
    """The pod that began the latest incident, not the peers that it took down."""
    history: tuple[IncidentRecord, ...] | None = None
    """The first incident and the newest nine, oldest first, in at most 8 KiB."""
    goodput: Goodput | None = None
    """How the job has spent its time."""
    accelerators: Accelerators | None = None
    """The GPUs and other extended resources that the job holds, and what it has held them for."""
    defaults: RunPolicyDefaults | None = None
    """The administrator's defaults that this job got before its first pod."""
    attempt: Attempt | None = None
    """The operator's record of the current set of pods."""
    completed_roles: tuple[str, ...] | None = None
    """Roles that have succeeded and run in no later attempt, such as a TrainJob's initializers."""
    restart_delay: RestartDelay | None = None
    """The delay before the next replacement pod."""
    node_failures: tuple[NodeFailures, ...] | None = None
    """The newest 16 nodes on which incidents began, for `avoidNodeAfterFailures`."""

    def holds(self, condition: str) -> bool:
        """Return whether the condition of that type is True."""
        return any(each.type == condition and each.status == "True" for each in self.conditions)

    @property
    def ending(self) -> JobCondition | None:
        """The Succeeded or Failed condition, once the job has finished."""
        for each in self.conditions:
            if each.type in ("Succeeded", "Failed") and each.status == "True":
                return each
        return None

    @property
    def state(self) -> str:
        """The last condition that is True, or the empty string before the job was first seen."""
        if self.ending:
            return self.ending.type
        return next((each.type for each in reversed(self.conditions) if each.status == "True"), "")
