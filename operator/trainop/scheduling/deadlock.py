"""Detects a Volcano PodGroup that waits for the resources that its own pods hold.

Volcano sets a group back to Pending if it loses a pod before any other runs. To admit the group
again, it needs all of `minResources` to be free, in addition to what the bound pods already hold.
Those pods in turn wait for the lost one, so only a restart of the whole job breaks the deadlock.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from trainop.jobs.model.objects import Pod
from trainop.scheduling.schedulers import PodGroup

DEADLOCK_TIMEOUT = timedelta(seconds=5)
"""Volcano schedules once a second, so with enough capacity it readmits a group within this time."""


def looks_deadlocked(group: PodGroup, pods: Sequence[Pod]) -> bool:
    """Return whether a Pending group has too few of its `pods` bound, and none running."""
    bound = [p for p in pods if p.spec.node_name and not p.terminating and not p.finished]
    return (
        group.status.phase == "Pending"
        and 0 < len(bound) < group.spec.min_member
        and all(pod.status.phase == "Pending" for pod in bound)
    )


class DeadlockTimer:
    """Remembers since when each PodGroup has looked deadlocked."""

    def __init__(self) -> None:
        self._since: dict[str, datetime] = {}

    def seconds_left(self, group: PodGroup, pods: Sequence[Pod], now: datetime) -> float | None:
        """Return how long until the group counts as deadlocked, or `None` if all looks well."""
        if not looks_deadlocked(group, pods):
            self._since.pop(group.metadata.uid, None)
            return None
        return (
            self._since.setdefault(group.metadata.uid, now) + DEADLOCK_TIMEOUT - now
        ).total_seconds()

    def group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        """Forget a group that has left Pending, or is gone."""
        if old and not (new and new.status.phase == "Pending"):
            self._since.pop(old.metadata.uid, None)
