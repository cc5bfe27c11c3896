"""Picks the gang scheduler of each kind: the one that the flag names, or the one each job does."""

from typing import Any

from kubeloop import Controller, Manager
from trainop.jobs import Kind
from trainop.jobs.reconcile.companion import Companion
from trainop.scheduling.admission import Classes
from trainop.scheduling.chosen_gang import ChosenGang
from trainop.scheduling.gang import PodGroupSyncer
from trainop.scheduling.no_gang import NoGang
from trainop.scheduling.schedulers import GangScheduler, SchedulerPlugins, Volcano, gang_scheduler


class GangSetup:
    def __init__(self, manager: Manager, scheduler_name: str) -> None:
        self._manager = manager
        self._scheduler = gang_scheduler(scheduler_name)
        self._classes = Classes(manager) if self._scheduler else None
        if self._scheduler:
            manager.cache(self._scheduler.model)  # Without its CRD, the manager does not start.

    def companion(self, kind: Kind, controller: Controller[Any]) -> Companion:
        if kind.chooses_gang_scheduler:
            # With no name from the flag, the plugin may be in whichever scheduler a pod has.
            named = self._scheduler if isinstance(self._scheduler, SchedulerPlugins) else None
            choices: dict[str, GangScheduler] = {
                "volcano": Volcano(),
                "scheduler-plugins": named or SchedulerPlugins(""),
            }
            return ChosenGang(self._manager, controller, choices)
        if self._scheduler and self._classes:
            return PodGroupSyncer(controller, self._scheduler, self._classes, self._manager.now)
        return NoGang()
