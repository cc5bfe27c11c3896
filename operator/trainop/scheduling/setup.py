"""Turns the operator's flags into companions for each kind of job."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubeloop import Controller, Manager
    from trainop.jobs import Kind
    from trainop.jobs.companions import Companion


class Scheduling:
    """One for each manager. Give its `attach` to every job controller."""

    def __init__(
        self,
        manager: Manager,
        gang_scheduler_name: str = "",
        autoscale: bool = False,
        max_load: float = 0.97,
    ) -> None:
        if not 0 < max_load <= 1:
            raise ValueError(f"the load ceiling must be above 0 and at most 1, not {max_load}")

    def attach(self, kind: Kind[Any], controller: Controller[Any]) -> Sequence[Companion]:
        """Return the companions for one kind, and declare what they own."""
        return ()
