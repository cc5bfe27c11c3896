"""Turns the operator's flags into companions for each kind of job."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kubeloop import Controller, Manager
from trainop.jobs import Kind
from trainop.jobs.reconcile.companion import Companion
from trainop.scheduling.capacity.candidates import AutoscaleAdvice
from trainop.scheduling.hpa import HpaSyncer
from trainop.scheduling.no_gang import NoGang

if TYPE_CHECKING:
    from trainop.scheduling.gang_setup import GangSetup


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
        self._gangs = _gang_setup(manager, gang_scheduler_name) if gang_scheduler_name else None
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
        if kind.chooses_gang_scheduler and not self._gangs:
            self._gangs = _gang_setup(self._manager, "")
        return self._gangs.companion(kind, controller) if self._gangs else NoGang()


def _gang_setup(manager: Manager, scheduler_name: str) -> "GangSetup":
    """Import it only now, so that an operator with no gang scheduler saves that memory."""
    from trainop.scheduling.gang_setup import GangSetup

    return GangSetup(manager, scheduler_name)
