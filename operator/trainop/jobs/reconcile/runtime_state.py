"""What the process keeps about a job between reconciles.

None of it is saved. Losing it at a restart costs detail in a message or an early retry, and never
a wrong count: all that must survive is in `JobState`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from kubeloop import backoff
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.inputs import CreateFailure, SeenExits
from trainop.jobs.reconcile.event_batcher import EventBatcher
from trainop.jobs.reconcile.failure_logs import FailureLogState
from trainop.jobs.reconcile.stall_probe import StallProbe
from trainop.jobs.reconcile.supervisor_link import SupervisorLink
from trainop_api import Job, JobStatus, Waiting, WaitingReason

LONGEST_RETRY_SECONDS = 30
TRANSIENT_ERRORS_HIDDEN = 3


@dataclass(slots=True)
class PodHistory:
    """What the pod watch showed that the cache may no longer hold when the job is reconciled."""

    departed: dict[str, Pod] = field(default_factory=dict)
    """By name, each pod as it was when it finished. If it was deleted before that, as it was when
    its deletion began."""
    exits: dict[str, SeenExits] = field(default_factory=dict)

    def record_change(self, old: Pod | None, new: Pod | None) -> None:
        """Keep the state of a pod that has ended, or is being deleted."""
        if old is None and new is not None:
            self.departed.pop(new.metadata.name, None)  # A new pod has taken the name.
        if new is not None and new.finished and not new.terminating:
            self.departed[new.metadata.name] = new
        elif (last := new or old) and (new is None or new.terminating):
            # Keep the first terminating state, which tells when the deletion began. The kubelet's
            # final delete overwrites the deletion timestamp.
            self.departed.setdefault(last.metadata.name, last)

    def record_exits(self, pod: Pod, now: datetime) -> None:
        """Remember which containers had exited before anything deleted or disrupted the pod."""
        exited = frozenset(each for each in pod.status.container_statuses if each.state.terminated)
        if not exited or pod.terminating or pod.condition("DisruptionTarget"):
            return
        known = self.exits.get(pod.metadata.name)
        if known is None or (known.uid, known.containers) != (pod.metadata.uid, exited):
            self.exits[pod.metadata.name] = SeenExits(pod.metadata.uid, exited, now)

    def clear(self) -> None:
        self.departed.clear()
        self.exits.clear()


@dataclass(slots=True)
class CreateBackoff:
    """Spaces out the tries at creating pods and services that the API server does not accept."""

    failure: CreateFailure | None = None
    failures_in_a_row: int = 0
    own_deletions: bool = False
    """True while a webhook removes our labels, so that we delete each child right after creating
    it. Such a deletion frees no name or quota, and must not end the delay."""

    @property
    def waiting(self) -> Waiting | None:
        """What the job's status shows of the failure."""
        return self.failure.waiting if self.failure else None

    def restore(self, status: JobStatus, now: datetime) -> None:
        """Start from the failure that a saved status shows, so a restart does not clear it."""
        reasons = (WaitingReason.POD_REFUSED, WaitingReason.NAME_TAKEN)
        if status.waiting and status.waiting.reason in reasons:
            self.failure = CreateFailure(status.waiting, now)

    def record_failure(self, waiting: Waiting, now: datetime, *, transient: bool) -> None:
        """Delay the next try. A transient error is shown only once it has come several times."""
        first = 0.05 if transient else 1.0
        delay = backoff(self.failures_in_a_row, first=first, longest=LONGEST_RETRY_SECONDS)
        hidden = transient and self.failures_in_a_row < TRANSIENT_ERRORS_HIDDEN
        shown = self.waiting if hidden else waiting
        self.failure = CreateFailure(shown, now + timedelta(seconds=delay))
        self.failures_in_a_row += 1

    def retry_now(self, now: datetime) -> None:
        """End the delay early, because a try might now succeed."""
        if self.failure:
            self.failure = CreateFailure(self.failure.waiting, now)

    def reset(self) -> None:
        self.failure, self.failures_in_a_row, self.own_deletions = None, 0, False


@dataclass(slots=True)
class ProgressCheck:
    """Whether the job logs progress although a node is down. Both are `None` during the read."""

    found: bool | None = None
    good_until: datetime | None = None


@dataclass(slots=True)
class JobRuntimeState:
    pods: PodHistory = field(default_factory=PodHistory)
    creates: CreateBackoff = field(default_factory=CreateBackoff)
    events: EventBatcher = field(default_factory=EventBatcher)
    stall_probe: StallProbe | None = None
    failure_logs: FailureLogState = field(default_factory=FailureLogState)
    progress: ProgressCheck | None = None
    supervisors: dict[str, SupervisorLink] = field(default_factory=dict)
    """By the pod's UID."""
    orders_refused: str | None = None
    was_suspended: bool = False
    """The job was suspended, and no reconcile has acted on that yet."""
    failing_since: datetime | None = None
    error: str | None = None
    """What the job shows about reconciles that keep failing."""
    pruned_version: str | None = None
    """A resource version of the job that may have been read through a CRD that prunes it."""
    checked_annotations: Mapping[str, str] | None = None
    """The job's annotations when they were last checked. Editing them changes no generation."""
    saved_at: datetime | None = None
    expected_status: JobStatus | None = None
    """A status that is being saved, and whose watch event need not reconcile the job."""

    def is_own_write(self, old: Job, new: Job) -> bool:
        """Tell whether a change is just the `expected_status`, which is then no longer expected."""
        expected, self.expected_status = self.expected_status, None
        before, after = old.metadata, new.metadata
        return (
            expected is not None
            and (before.generation, before.labels) == (after.generation, after.labels)
            and before.annotations == after.annotations
            and new.status == expected
        )

    def progressing(self, now: datetime) -> bool | None:
        """Return the answer of the latest progress check, unless it is too old."""
        if self.progress and self.progress.good_until and self.progress.good_until <= now:
            self.progress = None
        return self.progress.found if self.progress else None

    def stop_running(self) -> None:
        """Forget the pods and logs of a job that is suspended or has finished."""
        self.pods.clear()
        self.failure_logs.by_pod.clear()
        self.stall_probe = self.progress = self.orders_refused = None

    def record_suspension(self, job: Job, *, suspend: bool) -> None:
        """Remember a suspension until the status shows it.

        Kueue can suspend and resume a job between two reconciles, with a new node selector. The old
        pods must be replaced all the same.
        """
        pending = self.was_suspended and job.status.observed_generation != job.metadata.generation
        self.was_suspended = (suspend or pending) and not job.status.holds("Suspended")
