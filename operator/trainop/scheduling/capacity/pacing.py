"""What the autoscaler remembers between rounds, so that it acts no faster than the cluster."""

from dataclasses import dataclass, field, replace

from trainop.scheduling.capacity.cluster import Cause, Cluster, Plan, Resize
from trainop.scheduling.capacity.planner import plan


@dataclass
class Pacer:
    """Turns successive views of a cluster into the resizes that are due. Times are in seconds."""

    max_load: float
    cooldown: float
    """After a resize, a job changes size within this time only for the sake of a waiting pod."""
    patience: float = 120.0
    """A claim that has had its room for this long, and is still not scheduled, is held back by
    something else, such as a volume or a quota. No job shrinks for it again."""

    next_round: float | None = None
    """When a round is due even if nothing changes."""
    _resized: dict[str, float] = field(default_factory=dict)
    _unobstructed_since: dict[str, float] = field(default_factory=dict)
    _stuck: set[str] = field(default_factory=set)
    _promises: dict[str, str] = field(default_factory=dict)

    def decide(self, cluster: Cluster, now: float) -> list[Resize]:
        """Return what to do now. Report each resize that is made to `resized`."""
        self._resized = {job: at for job, at in self._resized.items() if now < at + self.cooldown}
        decided = plan(self._with_memory(cluster, now), self.max_load)
        self._remember(decided, now)
        deadlines = [
            *(at + self.cooldown for at in self._resized.values()),
            *(since + self.patience for since in self._unobstructed_since.values()),
        ]
        self.next_round = min(deadlines, default=None)
        return list(filter(self._is_due, decided.resizes))

    def resized(self, job: str, now: float) -> None:
        """Start a job's cool-down."""
        self._resized[job] = now
        self.next_round = min(self.next_round or now + self.cooldown, now + self.cooldown)

    def _with_memory(self, cluster: Cluster, now: float) -> Cluster:
        self._stuck |= {
            claim
            for claim, since in self._unobstructed_since.items()
            if now >= since + self.patience
        }
        self._stuck &= {claim.name for claim in cluster.claims}
        claims = [
            replace(claim, insists=False) if claim.name in self._stuck else claim
            for claim in cluster.claims
        ]
        return replace(cluster, claims=claims, promises=self._promises)

    def _remember(self, decided: Plan, now: float) -> None:
        self._promises = dict(decided.promises)
        self._unobstructed_since = {
            claim: self._unobstructed_since.get(claim, now) for claim in decided.unobstructed
        }

    def _is_due(self, resize: Resize) -> bool:
        rested = resize.job not in self._resized
        if resize.after > resize.before:
            return rested and not resize.contested
        in_the_way = resize.contested and Cause.UNPLACED in resize.reasons
        return rested or in_the_way or Cause.WAITING in resize.reasons
