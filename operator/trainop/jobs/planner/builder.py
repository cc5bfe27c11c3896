"""Collects what the policies decide. `ordering.py` then turns it into a plan."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from kubeloop import Event
from trainop.jobs.diagnosis import LogSummary
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.labels import ATTEMPT
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.roles import Replica, Role
from trainop.jobs.model.state import AttemptState, JobPhase, JobState
from trainop.jobs.planner.inputs import FailedRun, Observed
from trainop.jobs.planner.plan import CreateReplicas, NewOrder

_LONGEST_TIMER_SECONDS = 10 * 365 * 86400
_MAX_ATTEMPT = 2**30  # leaves room in an int32


class PlanBuilder:
    """What the policies share: the inputs, a copy of the state to change, and their decisions."""

    def __init__(
        self, job: ResolvedJob, state: JobState, observed: Observed, now: datetime
    ) -> None:
        self.job, self.state, self.observed, self.now = job, state.copy(), observed, now
        self.timestamp = now.replace(microsecond=0)
        """`now` in whole seconds, as the API stores times."""
        self.events: list[Event] = []
        """Emitted once the status is saved."""
        self.warnings: list[Event] = []
        """Emitted once by each process, with no change of status."""
        self.presumed_gone: list[Replica] = []
        """Replicas whose pod had started, and is no longer in the cache."""
        self.orders: list[NewOrder] = []
        self.pods_to_stop: list[Pod] = []
        self.pods_to_delete: list[Pod] = []
        self.pods_to_force_delete: list[Pod] = []
        self.services_to_delete: list[Service] = []
        self.delete_job = False
        self.recreate_companions = False
        self.batch: CreateReplicas | None = None
        """The pods and services to create now."""
        self.needs_creates = False
        """Whether a pod or service is due to be created, in this reconcile or after a back-off."""
        self.nodes_to_read: set[str] = set()
        self.logs_to_read: dict[FailedRun, bool] = {}
        """The logs without which no failure is acted on. See `ReadFailureLogs`."""
        self.check_progress = False
        self.stalled_since: datetime | None = None
        """The job's last progress, if this plan has found that it hangs."""
        self.next_run: datetime | None = None

    @property
    def attempt(self) -> AttemptState:
        return self.state.attempt

    @cached_property
    def pod_attempts(self) -> dict[str, int]:
        """The attempt that each pod is labelled with, by the pod's name."""
        if self.job.policy.failure_policy is None:
            return {}
        labels = ((p.metadata.name, p.metadata.labels.get(ATTEMPT)) for p in self.observed.pods)
        return {
            name: int(label)
            for name, label in labels
            if label and label.isdecimal() and int(label) < _MAX_ATTEMPT
        }

    @cached_property
    def service_names(self) -> set[str]:
        return {service.metadata.name for service in self.observed.services}

    @property
    def latest_attempt(self) -> int:
        """The highest attempt in the state or on a pod. A restored backup may lack the status."""
        return max([self.attempt.number, *self.pod_attempts.values()])

    def is_complete(self, role: Role) -> bool:
        """Tell whether a role has succeeded for good, as one with no pods always has."""
        return role.name in self.state.completed_roles or not role.replicas

    def awaited_by(self, role: Role) -> list[str]:
        """Return the roles that have yet to succeed before this one may start."""
        roles = self.job.roles
        return [n for n in role.traits.after if n in roles and not self.is_complete(roles[n])]

    @property
    def stage(self) -> list[Role]:
        """The roles that are to have pods now."""
        roles = self.job.roles.values()
        return [role for role in roles if not (self.is_complete(role) or self.awaited_by(role))]

    def begin_next_attempt(self) -> None:
        """Replace every pod, and forget what the present ones did."""
        self.state.begin_attempt(self.latest_attempt + 1)

    def finish(self, ending: JobPhase, message: str, cause: str = "") -> None:
        """End the job as Succeeded or Failed, and emit the events for that."""
        self.state.finish(ending, message, self.timestamp)
        self.emit_phase(ending, message, cause)
        self.events += self.job.kind.parting_events(self.job)

    def mark_restarting(self, message: str, cause: str = "") -> None:
        self.state.mark_restarting(message, self.timestamp)
        self.emit_phase(JobPhase.RESTARTING, message, cause)

    def emit_phase(self, phase: JobPhase, message: str, cause: str = "") -> None:
        """Emit the event for entering a phase. Unlike the condition, it also gives the cause."""
        text = f"{message.removesuffix('.')}. {cause}" if cause else message
        warning = phase in (JobPhase.RESTARTING, JobPhase.FAILED)
        self.emit(f"{self.job.kind.name}{phase}", text, warning=warning)

    def emit(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.events.append(Event(reason, message, warning=warning))

    def is_due(self, start: datetime, seconds: float = 0) -> bool:
        """Tell whether `seconds` have passed since `start`. If not, run again when they have."""
        left = seconds - (self.now - start).total_seconds()
        if left > 0:
            self.run_again_in(left)
        return left <= 0

    def run_again_in(self, seconds: float) -> None:
        moment = self.now + timedelta(seconds=min(seconds, _LONGEST_TIMER_SECONDS))
        self.next_run = min(moment, self.next_run or moment)

    def delete_pods(self, pods: Iterable[Pod]) -> None:
        """Delete those of `pods` that are not terminating already."""
        self.pods_to_delete += [pod for pod in pods if not pod.terminating]

    def stop_pods(self, pods: Sequence[Pod]) -> None:
        """Stop pods so that their logs are kept. Delete those that were never scheduled."""
        self.delete_pods(pod for pod in pods if not pod.spec.node_name)
        self.pods_to_stop += [pod for pod in pods if pod.spec.node_name]

    def delete_services(self, services: Iterable[Service]) -> None:
        """Delete those of `services` that are not terminating already."""
        self.services_to_delete += [each for each in services if not each.terminating]

    def failure_log(self, pod: Pod, run: FailedRun, *, previous: bool) -> LogSummary | None:
        """Return what a failed container's log shows. If that is unknown, ask for it to be read."""
        logs = self.observed.failure_logs
        if run in logs.summaries:
            return logs.summaries[run]
        if pod.spec.node_name and not (logs.overdue or self.state.finished):
            self.logs_to_read[run] = previous
        return None

    def knows_nodes(self, nodes: Iterable[str]) -> bool:
        """Tell whether all of `nodes` were observed. If not, ask for the rest to be read."""
        unknown = {node for node in nodes if node and node not in self.observed.nodes}
        self.nodes_to_read |= unknown
        return not unknown

    def is_node_down(self, node: str | None) -> bool:
        """Tell whether a node that was read is gone or not Ready."""
        return not self.observed.nodes.get(node or "", True)
