"""What the engine remembers about a job and its replicas, and every change that it can make.

The planner reads these fields freely, but changes them only through the methods here.
`status.py` loads the state from the job's status and saves it there.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, StrEnum, auto

from trainop.jobs.model import conditions, history
from trainop.jobs.model.index_ranges import IndexRanges
from trainop_api import (
    Accelerators,
    Failure,
    Goodput,
    Incident,
    IncidentRecord,
    InPlaceFallback,
    JobCondition,
    KeptPods,
    NodeFailures,
    ReplicaStatus,
    RestartDelay,
    RunPolicyDefaults,
    Waiting,
)

MAX_FAILED_NODES = 16


class ReplicaPhase(Enum):
    """Where a replica is in its life. A new attempt makes every replica `PENDING` again."""

    PENDING = auto()
    """It has no pod, or one that has not run yet. Losing that pod costs nothing."""
    STARTED = auto()
    """Its pod has run, so losing the pod is a failure."""
    REPLACING = auto()
    """Its pod is to be deleted, and nothing that the pod does counts any more."""
    SUCCEEDED = auto()
    ABANDONED = auto()
    """It failed, and its kind lets the job go on without it."""


@dataclass(slots=True)
class ReplicaStates:
    """The phases of one role's replicas. An index that is in none of the four sets is pending.

    Each failure is counted exactly once, wherever the operator is killed, because of what is saved
    when. A replica becomes `REPLACING` in the same status write that counts its failure, before its
    pod is deleted. It is saved as `PENDING` once that pod is gone, before the next is created. Only
    when the next has run is it `STARTED`, and able to fail again.
    """

    size: int | None = None
    """The role's `replicas` at the last reconcile."""
    started: IndexRanges = field(default_factory=IndexRanges)
    replacing: IndexRanges = field(default_factory=IndexRanges)
    succeeded: IndexRanges = field(default_factory=IndexRanges)
    abandoned: IndexRanges = field(default_factory=IndexRanges)
    recovering: IndexRanges = field(default_factory=IndexRanges)
    """Not a phase: the replicas that failed in the latest incident, until all of them run again."""
    container_restarts: dict[int, int] = field(default_factory=dict)
    """The container restarts that were counted so far, for each pod that has had any."""

    def phase(self, index: int) -> ReplicaPhase:
        if self.succeeded and index in self.succeeded:
            return ReplicaPhase.SUCCEEDED
        if self.abandoned and index in self.abandoned:
            return ReplicaPhase.ABANDONED
        if self.replacing and index in self.replacing:
            return ReplicaPhase.REPLACING
        return ReplicaPhase.STARTED if index in self.started else ReplicaPhase.PENDING

    @property
    def finished(self) -> IndexRanges:
        """The replicas that will not run again in this attempt."""
        return self.succeeded.union(self.abandoned)

    # The life of a replica. Each transition does nothing from a phase that it does not list.

    def mark_started(self, index: int) -> None:
        """The replica's pod is running, or has already failed."""
        if self.phase(index) is ReplicaPhase.PENDING:
            self.started.add(index)

    def mark_succeeded(self, index: int) -> None:
        if self.phase(index) in (ReplicaPhase.PENDING, ReplicaPhase.STARTED):
            self.started.discard(index)
            self.succeeded.add(index)

    def mark_abandoned(self, index: int) -> None:
        if self.phase(index) is ReplicaPhase.STARTED:
            self.started.discard(index)
            self.abandoned.add(index)

    def mark_for_replacement(self, index: int, *, failed: bool = False) -> None:
        """The replica's pod must go. If it `failed`, the job is Restarting until the next runs."""
        if self.phase(index) in (ReplicaPhase.PENDING, ReplicaPhase.STARTED):
            self.started.discard(index)
            self.replacing.add(index)
            self.container_restarts.pop(index, None)
        if failed:
            self.recovering.add(index)

    def mark_pod_gone(self, index: int) -> None:
        """The pod that was being replaced, or that never ran, no longer exists."""
        if self.phase(index) in (ReplicaPhase.REPLACING, ReplicaPhase.PENDING):
            self.replacing.discard(index)
            self.container_restarts.pop(index, None)

    def forget_from(self, size: int) -> None:
        """Forget the replicas that a scale-down to `size` removes."""
        for each in (self.started, self.replacing, self.succeeded, self.abandoned, self.recovering):
            each.discard_from(size)
        self.container_restarts = {i: n for i, n in self.container_restarts.items() if i < size}

    def record_container_restarts(self, index: int, count: int) -> int:
        """Record a pod's restart count, and return how many of those restarts are new."""
        new = count - self.container_restarts.get(index, 0)
        self.container_restarts[index] = count
        return new

    def copy(self) -> "ReplicaStates":
        return ReplicaStates(
            size=self.size,
            started=self.started.copy(),
            replacing=self.replacing.copy(),
            succeeded=self.succeeded.copy(),
            abandoned=self.abandoned.copy(),
            recovering=self.recovering.copy(),
            container_restarts=self.container_restarts.copy(),
        )


@dataclass(slots=True)
class AttemptState:
    """One run of all ranks, until a gang restart or a suspension. See `Attempt` for the fields."""

    number: int = 0
    draining: bool = False
    kept_pods: KeptPods | None = None
    starting_since: datetime | None = None
    paused_since: datetime | None = None
    came_up: bool = False
    steady_since: datetime | None = None
    first_logged_by: str | None = None
    incident: Incident | None = None
    roles: dict[str, ReplicaStates] = field(default_factory=dict)

    @property
    def barrier_since(self) -> datetime | None:
        """Since when the attempt has waited for all its pods to be ready for the order to run."""
        return self.kept_pods.waiting_since if self.kept_pods else None

    @property
    def oldest_label(self) -> int:
        """The lowest attempt that a pod of this one may be labelled with."""
        return self.kept_pods.first_attempt if self.kept_pods else self.number

    def finish_draining(self) -> None:
        """The pods of the previous attempt are all gone."""
        self.draining = False

    def renumber(self, number: int) -> None:
        """Take the number that the job's pods are labelled with."""
        self.number = number

    def resize(self, sizes: Mapping[str, int]) -> None:
        """Record the size of each role, and forget the roles that were removed."""
        self.roles = {name: self.roles.get(name) or ReplicaStates() for name in sizes}
        for name, size in sizes.items():
            self.roles[name].size = size

    def run_startup_clock(self, now: datetime) -> datetime:
        """Start or resume the start-up clock. Return when it began, moved on by its pauses."""
        paused_for = now - (self.paused_since or now)
        self.starting_since = self.starting_since + paused_for if self.starting_since else now
        self.paused_since = None
        return self.starting_since

    def pause_startup_clock(self, now: datetime) -> None:
        if self.starting_since and not self.paused_since:
            self.paused_since = now

    def reset_startup_clock(self) -> None:
        """One stage of the job is up or over, and the next gets the whole timeout."""
        self.came_up, self.starting_since, self.paused_since = False, None, None

    def mark_came_up(self) -> None:
        """Enough pods run at the same time, which stops the start-up clock for good."""
        self.came_up, self.starting_since, self.paused_since = True, None, None

    def record_first_log(self, logged_by: str | None) -> None:
        """Start the stall clock with a container's first line, or stop it with `None`."""
        self.first_logged_by = logged_by

    def open_incident(self, incident: Incident) -> None:
        self.incident = incident

    def close_incident(self) -> None:
        self.incident = None

    def end_recovery(self) -> None:
        """Forget which replicas failed in the latest incident."""
        for replicas in self.roles.values():
            replicas.recovering = IndexRanges()


class JobPhase(StrEnum):
    """Where a job is in its life. The values are the types of its conditions."""

    CREATED = "Created"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


_PHASES = {phase.value: phase for phase in JobPhase}
_ENDINGS = (JobPhase.SUCCEEDED, JobPhase.FAILED)


@dataclass(slots=True)
class JobState:
    """All that the engine saves about one job. `JobStatus` explains the fields."""

    kind: str
    """The kind's name, with which the reasons of conditions begin."""
    conditions: tuple[JobCondition, ...] = ()
    observed_generation: int | None = None
    """The generation that was last reconciled. Another operator leaves this unset."""
    start_time: datetime | None = None
    completion_time: datetime | None = None
    defaults: RunPolicyDefaults | None = None
    has_attempt: bool = False
    """False until the job is first allowed to run. Until then `attempt` is a placeholder."""
    attempt: AttemptState = field(default_factory=AttemptState)
    completed_roles: tuple[str, ...] = ()
    restarts: int = 0
    counted_restarts: int = 0
    in_place_restarts: int = 0
    in_place_fallback: InPlaceFallback | None = None
    restart_delay: RestartDelay | None = None
    last_failure: Failure | None = None
    history: tuple[IncidentRecord, ...] = ()
    node_failures: tuple[NodeFailures, ...] = ()
    goodput: Goodput | None = None
    accelerators: Accelerators | None = None
    waiting: Waiting | None = None
    replica_statuses: Mapping[str, ReplicaStatus] | None = None
    ready_replicas: int | None = None
    wanted_replicas: int | None = None

    @property
    def phase(self) -> JobPhase:
        """The last condition that is True. An ending overrides the rest, and so does suspension."""
        phase = JobPhase.CREATED
        for each in self.conditions:
            if each.status == "True" and (held := _PHASES.get(each.type)):
                if held in _ENDINGS:
                    return held
                phase = phase if phase is JobPhase.SUSPENDED else held
        return phase

    @property
    def finished(self) -> bool:
        return self.phase in _ENDINGS

    @property
    def finished_at(self) -> datetime | None:
        """When a finished job ended. Training Operator does not always set `completionTime`."""
        times = (each.last_transition_time for each in self.conditions if each.type == self.phase)
        return self.completion_time or next(times, None)

    @property
    def current_reason(self) -> str | None:
        """Why the job waits, or else why it failed if it has not run since."""
        if self.waiting or self.last_failure is None:
            return self.waiting.reason if self.waiting else None
        if self.history:
            recovered = self.history[-1].recovered_at is not None
        else:  # It failed under a release that kept no history.
            recovered = self.phase not in (JobPhase.RESTARTING, JobPhase.FAILED)
        return None if recovered else self.last_failure.reason

    def replicas(self, role: str) -> ReplicaStates:
        """Return the states of a role's replicas in the present attempt."""
        if role not in self.attempt.roles:
            self.attempt.roles[role] = ReplicaStates()
        return self.attempt.roles[role]

    def copy(self) -> "JobState":
        roles = {name: replicas.copy() for name, replicas in self.attempt.roles.items()}
        return replace(self, attempt=replace(self.attempt, roles=roles))

    # The life of a job

    def mark_created(self, name: str, now: datetime) -> None:
        self.conditions = conditions.created_first(self.conditions, self.kind, name, now)

    def mark_running(self, message: str, now: datetime) -> None:
        self._enter(JobPhase.RUNNING, message, now)
        if self.attempt.came_up and self.attempt.steady_since is None:
            self.attempt.steady_since = now

    def mark_restarting(self, message: str, now: datetime) -> None:
        self._enter(JobPhase.RESTARTING, message, now)

    def suspend(self, message: str, now: datetime) -> None:
        self._enter(JobPhase.SUSPENDED, message, now)
        self.restart_delay = self.in_place_fallback = None

    def resume(self, message: str, now: datetime) -> None:
        """Leave `SUSPENDED`. `activeDeadlineSeconds` starts again."""
        self.conditions = conditions.resumed(self.conditions, self.kind, message, now)
        self.start_time = None

    def finish(self, ending: JobPhase, message: str, now: datetime) -> None:
        """Enter `SUCCEEDED` or `FAILED`, which a job never leaves."""
        self._enter(ending, message, now)
        self.completion_time, self.restart_delay = now, None
        self.attempt.close_incident()
        if ending is JobPhase.SUCCEEDED:
            self.mark_recovered(now)

    def _enter(self, phase: JobPhase, message: str, now: datetime) -> None:
        self.conditions = conditions.entered(self.conditions, self.kind, phase.value, message, now)

    # Attempts and restarts

    def begin_first_attempt(self, defaults: RunPolicyDefaults | None, *, draining: bool) -> None:
        """Open attempt 0. The job keeps the administrator's `defaults` from now on."""
        self.has_attempt, self.attempt = True, AttemptState(draining=draining)
        self.defaults = defaults

    def begin_attempt(self, number: int) -> None:
        """End the present attempt. All its pods must go before the next gets any."""
        self.has_attempt, self.attempt = True, AttemptState(number, draining=True)

    def begin_attempt_in_place(self, number: int, streak: int, now: datetime) -> None:
        """End the present attempt. The next keeps its pods, and waits until all have stopped."""
        kept = KeptPods(first_attempt=self.attempt.oldest_label, streak=streak, waiting_since=now)
        roles = {name: ReplicaStates(each.size) for name, each in self.attempt.roles.items()}
        self.attempt = AttemptState(number, kept_pods=kept, roles=roles)

    def complete_role(self, role: str) -> None:
        """A role that runs once has succeeded, and those after it may start."""
        if role not in self.completed_roles:
            self.completed_roles = (*self.completed_roles, role)
            self.attempt.reset_startup_clock()

    def lift_barrier(self, roles: Iterable[str]) -> None:
        """Let an attempt that kept its pods run. From now on, losing any of them is a failure."""
        if kept := self.attempt.kept_pods:
            self.attempt.kept_pods = kept.model_copy(update={"waiting_since": None})
            self.in_place_restarts += 1
        for replicas in map(self.replicas, roles):
            replicas.started = IndexRanges(range(replicas.size or 0))

    def record_fallback(self, fallback: InPlaceFallback | None) -> None:
        self.in_place_fallback = fallback

    def start_deadline_clock(self, now: datetime) -> None:
        self.start_time = self.start_time or now

    def count_restarts(self, restarts: int, *, counted: int) -> None:
        """Add restarts, of which `counted` count towards `backoffLimit`."""
        self.restarts += restarts
        self.counted_restarts += counted

    def delay_restart(self, delay: RestartDelay) -> None:
        self.restart_delay, self.attempt.steady_since = delay, None

    def record_failure(self, failure: Failure) -> None:
        """Record the cause of a new incident."""
        self.last_failure = failure
        self.history = history.appended(self.history, failure, self.attempt.number)

    def correct_failure(self, failure: Failure) -> None:
        """Record that the latest incident had another cause than was thought."""
        self.last_failure = failure
        self.history = history.corrected(self.history, failure)

    def mark_recovered(self, now: datetime) -> None:
        """All pods run again after the incidents so far."""
        self.history = history.recovered(self.history, now)

    def record_node_failure(self, node: str) -> None:
        """Count one more incident that began on `node`, which becomes the newest entry."""
        failures = 1 + sum(each.failures for each in self.node_failures if each.node == node)
        others = [each for each in self.node_failures if each.node != node]
        entries = (*others, NodeFailures(node=node, failures=failures))
        self.node_failures = entries[-MAX_FAILED_NODES:]

    def forget_node_failures(self) -> None:
        self.node_failures = ()

    # What is only reported

    def report_goodput(self, goodput: Goodput) -> None:
        self.goodput = goodput

    def report_accelerators(self, accelerators: Accelerators) -> None:
        self.accelerators = accelerators

    def report_waiting(self, waiting: Waiting | None) -> None:
        self.waiting = waiting

    def report_replicas(self, statuses: Mapping[str, ReplicaStatus]) -> None:
        self.replica_statuses = statuses

    def report_ready(self, ready: int, *, wanted: int) -> None:
        self.ready_replicas, self.wanted_replicas = ready, wanted
