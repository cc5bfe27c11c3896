"""What the process keeps about a job between passes. Losing it costs detail, never correctness."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from kubeloop import Event
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.inputs import Refusal, SeenExits
from trainop.jobs.reconcile.stall_probe import StallProbe
from trainop_api import Job, JobStatus, Waiting, WaitingReason

LONGEST_RETRY_SECONDS = 30
PASSING_ERRORS_HIDDEN = 3


@dataclass(slots=True)
class JobRuntimeState:
    departed: dict[str, Pod] = field(default_factory=dict)
    """By name, the state in which a pod ended by itself, or else its first once it was deleted."""
    exits: dict[str, SeenExits] = field(default_factory=dict)
    was_suspended: bool = False
    refusal: Refusal | None = None
    refusals_in_a_row: int = 0
    deletes_what_it_creates: bool = False
    """The children come out without our labels, so their deletion is no reason to try again."""
    failing_since: datetime | None = None
    error: str | None = None
    """What the job shows about reconciles that keep failing."""
    pruned_version: str | None = None
    """A resource version of the job that may have been read through a CRD that prunes it."""
    annotations: Mapping[str, str] | None = None
    """The job's annotations when they were last checked. An edit does not move the generation."""
    saved_at: datetime | None = None
    warned: set[Event] = field(default_factory=set)
    created_pods: list[str] = field(default_factory=list)
    """Names that await the event which sums up all batches."""
    created_services: list[str] = field(default_factory=list)
    listener: StallProbe | None = None

    @classmethod
    def recalled(cls, status: JobStatus, now: datetime) -> "JobRuntimeState":
        """Start from a saved status, whose refusal stands until a new try says otherwise."""
        waiting = status.waiting
        refused = waiting and waiting.reason in (
            WaitingReason.POD_REFUSED,
            WaitingReason.NAME_TAKEN,
        )
        return cls(refusal=Refusal(waiting, now) if refused else None)

    @property
    def shown(self) -> Waiting | None:
        """The refusal that the job's status shows."""
        return self.refusal.waiting if self.refusal else None

    def note_job(self, job: Job, *, suspend: bool) -> None:
        """Kueue can suspend and resume faster than a pass, and the old pods must still go."""
        unanswered = (
            self.was_suspended and job.status.observed_generation != job.metadata.generation
        )
        self.was_suspended = (suspend or unanswered) and not job.status.holds("Suspended")

    def note_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Keep what a deletion would otherwise erase before the next pass can read it."""
        if old is None and new is not None:
            self.departed.pop(new.metadata.name, None)
        if new is not None and new.finished and not new.terminating:
            self.departed[new.metadata.name] = new
        elif (last := new or old) and (new is None or new.terminating):
            # Only the first tells when the deletion began: the kubelet's last step moves that time.
            self.departed.setdefault(last.metadata.name, last)

    def note_exits(self, pod: Pod, now: datetime) -> None:
        """Remember which containers had exited while nothing had yet disturbed the pod."""
        exited = frozenset(each for each in pod.status.container_statuses if each.state.terminated)
        if not exited or pod.terminating or pod.condition("DisruptionTarget"):
            return
        known = self.exits.get(pod.metadata.name)
        if known is None or (known.uid, known.containers) != (pod.metadata.uid, exited):
            self.exits[pod.metadata.name] = SeenExits(pod.metadata.uid, exited, now)

    def forget_pods(self) -> None:
        """Drop what is known of pods, once the job is finished or suspended and none is judged."""
        self.departed.clear()
        self.exits.clear()

    def note_refusal(self, waiting: Waiting, now: datetime, *, passing: bool) -> None:
        """Delay the next try. An error that may pass is shown only once it has not."""
        first_delay = 0.05 if passing else 1.0
        delay = min(first_delay * 2 ** min(self.refusals_in_a_row, 16), LONGEST_RETRY_SECONDS)
        hidden = passing and self.refusals_in_a_row < PASSING_ERRORS_HIDDEN
        self.refusal = Refusal(self.shown if hidden else waiting, now + timedelta(seconds=delay))
        self.refusals_in_a_row += 1

    def forget_refusal(self) -> None:
        self.refusal, self.refusals_in_a_row = None, 0
        self.deletes_what_it_creates = False

    def retry_now(self, now: datetime) -> None:
        """Cut the delay short, since what was refused may have become possible."""
        if self.refusal:
            self.refusal = Refusal(self.refusal.waiting, now)
