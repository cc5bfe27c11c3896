"""Warns of a `schedulingPolicy` that no gang scheduler will read."""

from collections.abc import Iterator

from kubeloop import Event
from trainop.jobs import ResolvedJob
from trainop.jobs.reconcile.companion import Companion
from trainop.scheduling.annotations import in_kueue


class NoGang(Companion):
    """Warns that `schedulingPolicy` has no effect, since gang scheduling is off."""

    def __init__(self, why: str = "the operator runs without --gang-scheduler-name") -> None:
        self._why = why

    def warnings(self, job: ResolvedJob) -> Iterator[Event]:
        return no_effect(job, self._why)


def no_effect(job: ResolvedJob, why: str, among: tuple[str, ...] | None = None) -> Iterator[Event]:
    """Warn of the fields of `schedulingPolicy` that the job sets and that have no effect."""
    policy = job.kind.run_policy(job.stored).scheduling_policy
    idle = [
        name
        for name in (policy.to_wire() if policy else ())
        if (among is None or name in among) and not (name == "priorityClass" and in_kueue(job))
    ]
    if idle:
        message = f"schedulingPolicy has no effect ({', '.join(idle)}): {why}"
        yield Event("SchedulingPolicyIgnored", message, warning=True)
