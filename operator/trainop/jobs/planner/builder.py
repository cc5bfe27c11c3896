"""The working copy from which the policies build a plan."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from kubeloop import Event
from trainop.jobs.model.labels import ATTEMPT
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.resolve import ResolvedJob
from trainop.jobs.model.state import Ledger
from trainop.jobs.planner import conditions
from trainop.jobs.planner.inputs import Observed
from trainop.jobs.planner.plan import Plan
from trainop_api import Attempt, JobStatus

_FURTHEST = 10 * 365 * 86400
_MOST_ATTEMPTS = 2**30  # leaves room in an int32


class Draft:
    """A plan in the making. Nothing that it was given is changed."""

    def __init__(self, job: ResolvedJob, seen: Observed, now: datetime) -> None:
        self.job = job
        self.seen = seen
        self.now = now
        self.stamp = now.replace(microsecond=0)
        """`now` as the API's times hold it."""
        self.plan = Plan(job.stored.status)
        records = self.attempt.roles or {}
        self.ledgers = defaultdict(Ledger, {role: Ledger.read(records[role]) for role in records})

    @property
    def status(self) -> JobStatus:
        return self.plan.status

    @property
    def attempt(self) -> Attempt:
        return self.status.attempt or Attempt()

    @cached_property
    def pod_attempts(self) -> dict[str, int]:
        """The attempt that each pod is labelled with, by the pod's name."""
        if self.job.policy.failure_policy is None:
            return {}
        labels = ((p.metadata.name, p.metadata.labels.get(ATTEMPT)) for p in self.seen.pods)
        return {
            name: int(label)
            for name, label in labels
            if label and label.isdecimal() and int(label) < _MOST_ATTEMPTS
        }

    @property
    def latest_attempt(self) -> int:
        """The highest attempt in the status or on a pod. A restored backup may lack the status."""
        return max([self.attempt.number or 0, *self.pod_attempts.values()])

    def update(self, **fields: Any) -> None:
        """Change fields of the status."""
        self.plan.status = self.status.model_copy(update=fields)

    def update_attempt(self, **fields: Any) -> None:
        """Change fields of the present attempt."""
        self.update(attempt=self.attempt.model_copy(update=fields))

    def next_attempt(self) -> None:
        """End the attempt: every pod that exists is to go, and what they did is forgotten."""
        self.update(attempt=Attempt(number=self.latest_attempt + 1, draining=True))
        self.ledgers.clear()

    def enter(self, state: str, message: str) -> None:
        """Make `state` the job's last condition."""
        kind = self.job.kind.name
        self.update(
            conditions=conditions.entered(self.status.conditions, kind, state, message, self.stamp)
        )

    def announce(self, state: str, message: str, cause: str = "") -> None:
        """Enter `state` and record an event that also gives the cause."""
        self.enter(state, message)
        text = f"{message.removesuffix('.')}. {cause}" if cause else message
        self.emit(f"{self.job.kind.name}{state}", text, warning=state in ("Restarting", "Failed"))

    def finish(self, state: str, message: str, cause: str = "") -> None:
        """End the job as Succeeded or Failed. There is no other way to either."""
        self.announce(state, message, cause)
        self.plan.events += self.job.kind.parting_events(self.job)
        self.update(completion_time=self.stamp, restart_delay=None)
        self.update_attempt(incident=None)

    def emit(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.plan.events.append(Event(reason, message, warning=warning))

    def due(self, start: datetime, seconds: float = 0) -> bool:
        """Tell whether `seconds` have passed since `start`. If not, wake up when they have."""
        left = seconds - (self.now - start).total_seconds()
        if left > 0:
            moment = self.now + timedelta(seconds=min(left, _FURTHEST))
            self.plan.wake_at = min(moment, self.plan.wake_at or moment)
        return left <= 0

    def delete(self, pods: Iterable[Pod]) -> None:
        """Delete those of `pods` that are not terminating already."""
        self.plan.delete_pods += [pod for pod in pods if not pod.terminating]

    def stop(self, pods: Sequence[Pod]) -> None:
        """Stop pods where they stand, which keeps their logs. Delete those that have no node."""
        self.delete(pod for pod in pods if not pod.spec.node_name)
        self.plan.stop_pods += [pod for pod in pods if pod.spec.node_name]

    def delete_services(self, services: Iterable[Service]) -> None:
        """Delete those of `services` that are not terminating already."""
        self.plan.delete_services += [each for each in services if not each.terminating]

    def knows_nodes(self, nodes: Iterable[str]) -> bool:
        """Tell whether all of `nodes` were observed. If not, ask for the rest."""
        unknown = {node for node in nodes if node and node not in self.seen.nodes}
        self.plan.ask_nodes |= unknown
        return not unknown
