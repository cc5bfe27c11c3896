"""Turns the operator's flags into companions for each kind of job."""

from collections.abc import Sequence
from typing import Any

from kubeloop import Controller, Manager
from trainop.jobs import Kind
from trainop.jobs.reconcile.companion import Companion
from trainop.scheduling.admission import Classes
from trainop.scheduling.capacity.candidates import AutoscaleAdvice
from trainop.scheduling.chosen_gang import ChosenGang
from trainop.scheduling.gang import NoGang, PodGroupSyncer
from trainop.scheduling.hpa import HpaSyncer
from trainop.scheduling.schedulers import GangScheduler, SchedulerPlugins, Volcano, gang_scheduler


class Scheduling:
    """One for each manager. Give its `attach` to every job controller.

    `cooldown` is how many seconds the autoscaler leaves a job alone after resizing it.
    """

    def __init__(
        self,
        manager: Manager,
        gang_scheduler_name: str = "",
        autoscale: bool = False,
        max_load: float = 0.97,
        cooldown: float = 60.0,
    ) -> None:
        if not 0 < max_load <= 1:
            raise ValueError(f"the load ceiling must be above 0 and at most 1, not {max_load}")
        self._manager = manager
        self._scheduler = gang_scheduler(gang_scheduler_name)
        self._classes = Classes(manager) if self._scheduler else None
        if self._scheduler:
            manager.cache(self._scheduler.model)  # Without its CRD, the manager does not start.
        self._autoscaler = None
        if autoscale:  # Most operators run without it, and save the memory of its modules.
            from trainop.scheduling.capacity.autoscaler import Autoscaler

            self._autoscaler = Autoscaler(manager, max_load, cooldown)

    def attach(self, kind: Kind, controller: Controller[Any]) -> Sequence[Companion]:
        """Return the companions for one kind, and declare what they own."""
        companions: list[Companion] = [
            self._gang(kind, controller),
            AutoscaleAdvice(enabled=self._autoscaler is not None),
        ]
        if kind.has_scale:
            companions.append(HpaSyncer(controller))
        if self._autoscaler:
            self._autoscaler.add_kind(kind, controller)
        return companions

    def _gang(self, kind: Kind, controller: Controller[Any]) -> Companion:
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
