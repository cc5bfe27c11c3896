"""Gives each job a PodGroup, and holds its pods back until the scheduler wants them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from kubeloop import Controller, Event
from trainop.jobs import Replica, ResolvedJob
from trainop.jobs.model.labels import GANG_SCHEDULING
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.inputs import GangStatus
from trainop.scheduling.admission import Classes
from trainop.scheduling.annotations import opts_out_of_gang
from trainop.scheduling.deadlock import DeadlockTimer
from trainop.scheduling.minimum import (
    Members,
    gang_members,
    min_available,
    min_member,
    min_resources,
    resource_changes,
    scheduling_policy,
)
from trainop.scheduling.no_gang import no_effect
from trainop.scheduling.schedulers import GangScheduler, PodGroup
from trainop.scheduling.syncer import OwnedObjectSyncer, Spec
from trainop_api import Waiting, WaitingReason


class PodGroupSyncer(OwnedObjectSyncer[PodGroup]):
    def __init__(
        self,
        controller: Controller[Any],
        scheduler: GangScheduler,
        classes: Classes,
        now: Callable[[], datetime],
    ) -> None:
        super().__init__(controller, scheduler.model)
        self._scheduler, self._classes, self._now = scheduler, classes, now
        self._deadlocks = DeadlockTimer()
        self._objects.cache.on_change(self._deadlocks.group_changed)

    def gang_status(self, job: ResolvedJob, pods: Sequence[Pod]) -> GangStatus | None:
        """Tell what the job waits for.

        The messages hold no counts that change as the scheduler works, since each change would cost
        a status write.
        """
        if opts_out_of_gang(job) or job.obstacle:
            return None
        group = self.existing(job)
        if group is not None and not job.stored.controls(group):
            return _held(WaitingReason.NAME_TAKEN, self.name_taken_message(job))
        if group is None and (problem := self._why_no_group(job, pods)):
            return problem
        if queue := self._scheduler.queue_holding(group, scheduling_policy(job)):
            message = f"the PodGroup {job.name} awaits admission to the queue {queue}"
            restart = self._deadlock(job, group, pods) if group else None
            return replace(_held(WaitingReason.QUEUED, message), restart=restart)
        if group is None or group.terminating:
            return GangStatus(hold_pods=True, queued=True)
        members = [pod for pod in pods if not _is_auxiliary(job, pod)]
        return self._scheduling_status(job, members) if members or not pods else None

    def decorate(self, job: ResolvedJob, replica: Replica, pod: dict[str, Any]) -> None:
        if opts_out_of_gang(job) or replica.role.traits.is_auxiliary:
            return
        for field, entries in self._scheduler.membership(job.name, replica.role.label).items():
            pod["metadata"].setdefault(field, {}).update(entries)
        if self._scheduler.name and not pod["spec"].get("schedulerName"):
            pod["spec"]["schedulerName"] = self._scheduler.name

    def warnings(self, job: ResolvedJob) -> Iterator[Event]:
        name = self._scheduler.name
        if opts_out_of_gang(job):
            yield from no_effect(job, f'the job is annotated {GANG_SCHEDULING}: "false"')
            return
        yield from no_effect(
            job, f"the scheduler {name or 'plugin'} ignores it", self._scheduler.ignores
        )
        for role in (each for each in job.roles.values() if name and not each.traits.is_auxiliary):
            if (other := role.pod_spec.get("schedulerName")) and other != name:
                message = (
                    f"The {role.name} template names the scheduler {other}, so {name} cannot "
                    f"schedule the gang. Remove it, or annotate the job {GANG_SCHEDULING}: "
                    '"false"'
                )
                yield Event("SetPodTemplateSchedulerName", message, warning=True)
        if min_available(job) > job.size > 0:
            message = (
                f"schedulingPolicy.minAvailable is {min_available(job)} but the job has "
                f"{job.size} pods, so it cannot start"
            )
            yield Event("MinAvailableTooHigh", message, warning=True)

    async def sync(self, job: ResolvedJob, pods: Sequence[Pod], *, wanted: bool) -> None:
        if wanted and not opts_out_of_gang(job):
            await self._classes.look_up(job)
        await super().sync(job, pods, wanted=wanted)

    def spec(self, job: ResolvedJob, pods: Sequence[Pod]) -> Spec | None:
        if opts_out_of_gang(job):
            return None
        members = self._members(job, pods)
        try:
            resources = min_resources(job, members, self._classes.admit)
        except ValueError:
            if self.existing(job) is None:
                return None  # `gang_status` says why.
            resources = {}
        spec = {
            "minMember": min_member(job, members),
            "minResources": resources or None,
            **self._scheduler.fields(scheduling_policy(job)),
            **(choice.spec if (choice := job.kind.pod_group(job)) else {}),
        }
        return {name: value for name, value in spec.items() if value not in (None, "")}

    def changes(self, live: PodGroup, spec: Spec) -> Spec:
        """Compare all but the queue, which an administrator or a webhook may have changed."""
        stored = {
            "minMember": live.spec.min_member,
            "priorityClassName": live.spec.priority_class_name or None,
            "scheduleTimeoutSeconds": live.spec.schedule_timeout_seconds,
        }
        changes = {name: spec.get(name) for name in stored if spec.get(name) != stored[name]}
        resources = resource_changes(live.spec.min_resources or {}, spec.get("minResources", {}))
        return {**changes, "minResources": resources} if resources else changes

    def annotations(self, job: ResolvedJob) -> Mapping[str, str]:
        return job.annotations

    def on_deleted(self, job: ResolvedJob, *, ended: bool) -> None:
        record = self._controller.record
        if ended:
            record(job.stored, Event("JobTerminated", "Job has been terminated. Deleting PodGroup"))
        record(job.stored, Event("SuccessfulDeletePodGroup", f"Deleted PodGroup: {job.name}"))

    def _members(self, job: ResolvedJob, pods: Sequence[Pod]) -> Members:
        """Count the gang, without pods that were created before the job had a gang scheduler."""
        group_of = self._scheduler.group_of
        return gang_members(job, (p for p in pods if group_of(p) != job.name and not p.terminating))

    def _deadlock(self, job: ResolvedJob, group: PodGroup, pods: Sequence[Pod]) -> str | None:
        """Say why the job must start again, once its group has looked deadlocked for a while."""
        left = self._deadlocks.seconds_left(group, pods, self._now())
        if left is None:
            return None
        if left > 0:
            self._controller.enqueue(job.stored.key, after=left)
            return None
        return "its PodGroup is Pending again while some of its pods hold nodes"

    def _why_no_group(self, job: ResolvedJob, pods: Sequence[Pod]) -> GangStatus | None:
        """Explain why the job has no PodGroup, unless we have simply not created it yet."""
        try:
            min_resources(job, self._members(job, pods), self._classes.admit)
        except ValueError as error:
            return _held(WaitingReason.INVALID_SPEC, f"the PodGroup's minResources: {error}")
        rejection = self.rejection(job)
        return _held(WaitingReason.POD_REFUSED, rejection) if rejection else None

    def _scheduling_status(self, job: ResolvedJob, pods: Sequence[Pod]) -> GangStatus | None:
        """Tell from the pods whether the gang is still waiting to be scheduled.

        The PodGroup's phase is no help. It may change only once the pods run, and it never changes
        if the scheduler's controller is not installed.
        """
        needed = min_member(job, self._members(job, pods))
        bound = sum(1 for pod in pods if pod.spec.node_name)
        if bound >= needed or bound == len(pods) > 0:
            return None
        if not any(pod.unschedulable for pod in pods):
            return GangStatus(queued=True)
        message = (
            f"{self._scheduler.name or 'the scheduler'} has yet to schedule {needed} pods together"
        )
        return GangStatus(
            queued=True, waiting=Waiting(reason=WaitingReason.QUEUED, message=message)
        )


def _is_auxiliary(job: ResolvedJob, pod: Pod) -> bool:
    replica = job.replica_named(pod.metadata.name)
    return replica is not None and replica.role.traits.is_auxiliary


def _held(reason: WaitingReason, message: str) -> GangStatus:
    return GangStatus(hold_pods=True, queued=True, waiting=Waiting(reason=reason, message=message))
