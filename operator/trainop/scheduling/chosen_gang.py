"""Gang scheduling for a kind whose jobs each choose their scheduler."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from kubeloop import Controller, Event, Manager
from trainop.jobs import Replica, ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.inputs import GangStatus
from trainop.jobs.reconcile.companion import Companion
from trainop.scheduling.admission import Classes
from trainop.scheduling.annotations import opts_out_of_gang
from trainop.scheduling.gang import PodGroupSyncer
from trainop.scheduling.no_gang import NoGang
from trainop.scheduling.schedulers import GangScheduler
from trainop_api import Waiting, WaitingReason


class ChosenGang(Companion):
    """Passes each job to the companion for its scheduler, once the cluster has that one's CRD."""

    def __init__(
        self, manager: Manager, jobs: Controller[Any], schedulers: Mapping[str, GangScheduler]
    ) -> None:
        self._manager, self._jobs, self._classes = manager, jobs, Classes(manager)
        self._by_scheduler: dict[str, Companion] = {}
        self._none = NoGang("the job has no gang scheduler")
        for name, scheduler in schedulers.items():
            self._by_scheduler[name] = _NotInstalled(scheduler)
            manager.when_served(scheduler.model, partial(self._add, name, scheduler))

    def gang_status(self, job: ResolvedJob, pods: Sequence[Pod]) -> GangStatus | None:
        return self._for(job).gang_status(job, pods)

    def decorate(self, job: ResolvedJob, replica: Replica, pod: dict[str, Any]) -> None:
        self._for(job).decorate(job, replica, pod)

    def warnings(self, job: ResolvedJob) -> Iterable[Event]:
        return self._for(job).warnings(job)

    async def sync(self, job: ResolvedJob, pods: Sequence[Pod], *, wanted: bool) -> None:
        await self._for(job).sync(job, pods, wanted=wanted and not job.blocker)

    def _for(self, job: ResolvedJob) -> Companion:
        choice = job.kind.pod_group(job)
        return self._by_scheduler[choice.scheduler] if choice else self._none

    def _add(self, name: str, scheduler: GangScheduler) -> None:
        jobs = self._jobs
        self._by_scheduler[name] = PodGroupSyncer(jobs, scheduler, self._classes, self._manager.now)
        for job in jobs.cache.all():
            jobs.enqueue(job.key, urgent=False)


class _NotInstalled(Companion):
    def __init__(self, scheduler: GangScheduler) -> None:
        resource = scheduler.model.resource_type
        message = (
            f"the job needs a PodGroup, and the cluster has no {resource.plural}.{resource.group}"
        )
        self._waiting = Waiting(reason=WaitingReason.MISSING_REFERENCE, message=message)

    def gang_status(self, job: ResolvedJob, pods: Sequence[Pod]) -> GangStatus | None:
        return None if opts_out_of_gang(job) else GangStatus(hold_pods=True, waiting=self._waiting)
