"""Holds resizes back so that the cluster has time to react. It is the memory between rounds."""

from dataclasses import dataclass, field, replace

from trainop.scheduling.capacity.model import ClusterState, Resize, ResizeCause, ResizePlan
from trainop.scheduling.capacity.planner import plan


@dataclass
class Pacer:
    """Turns successive states of a cluster into the resizes that are due. Times are in seconds."""

    max_load: float
    cooldown: float
    """For this long after a resize, a job changes size only to make room for a pending pod."""
    stuck_after: float = 120.0
    """A group that has been schedulable for this long, and is still pending, is held back by
    something else, such as a volume or a quota. No job shrinks for it again."""

    next_round: float | None = None
    """When a round is due even if nothing changes."""
    _resized_at: dict[str, float] = field(default_factory=dict)
    _schedulable_since: dict[str, float] = field(default_factory=dict)
    _stuck: set[str] = field(default_factory=set)
    _reservations: dict[str, str] = field(default_factory=dict)

    def decide(self, cluster: ClusterState, now: float) -> list[Resize]:
        """Return the resizes to make now. The caller reports each one to `start_cooldown`."""
        self._resized_at = {
            job: at for job, at in self._resized_at.items() if now < at + self.cooldown
        }
        planned = plan(self._with_earlier_rounds(cluster, now), self.max_load)
        self._remember(planned, now)
        deadlines = [
            *(at + self.cooldown for at in self._resized_at.values()),
            *(since + self.stuck_after for since in self._schedulable_since.values()),
        ]
        self.next_round = min(deadlines, default=None)
        return list(filter(self._is_due, planned.resizes))

    def start_cooldown(self, job: str, now: float) -> None:
        """Record that a job has just been resized."""
        self._resized_at[job] = now
        self.next_round = min(self.next_round or now + self.cooldown, now + self.cooldown)

    def _with_earlier_rounds(self, cluster: ClusterState, now: float) -> ClusterState:
        """Add the previous reservations to the state, and stop stuck groups from preempting."""
        self._stuck |= {
            group
            for group, since in self._schedulable_since.items()
            if now >= since + self.stuck_after
        }
        self._stuck &= {group.name for group in cluster.pending}
        pending = [
            replace(group, may_preempt=False) if group.name in self._stuck else group
            for group in cluster.pending
        ]
        return replace(cluster, pending=pending, reservations=self._reservations)

    def _remember(self, planned: ResizePlan, now: float) -> None:
        self._reservations = dict(planned.reservations)
        self._schedulable_since = {
            group: self._schedulable_since.get(group, now) for group in planned.schedulable
        }

    def _is_due(self, resize: Resize) -> bool:
        """Return whether to make a resize now.

        A job does not grow while its new pods could take a node that is reserved. It shrinks even
        in its cool-down if it is preempted, or if its own pending pods could take such a node.
        """
        cooled_down = resize.job not in self._resized_at
        if resize.after > resize.before:
            return cooled_down and not resize.competes
        in_the_way = resize.competes and ResizeCause.UNSCHEDULABLE in resize.reasons
        return cooled_down or in_the_way or ResizeCause.PREEMPTED in resize.reasons
