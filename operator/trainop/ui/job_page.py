"""Works out the page of one job, from the report that `describe` prints."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from trainop.jobs import Replica, ResolvedJob
from trainop.views.cells import health
from trainop.views.ranks import Rank, rank_of
from trainop.views.report import Report
from trainop.views.spans import Lane, lanes
from trainop.views.usage import Usage, usage_of

MAX_CELLS = 4096
MAX_INTERLEAVED = 16
"""A job of up to this many pods shows the logs of all together, until a rank is chosen."""


@dataclass(frozen=True)
class JobPage:
    uid: str
    report: Report
    usages: Sequence[Usage]
    lanes: Sequence[Lane]
    began: datetime
    ends: datetime
    rank_states: Sequence[tuple[str, Sequence[int]]]
    """The ranks in each state, the worst first."""
    cells: Sequence[Rank]
    rank: int | None
    """The rank whose log is shown, or `None` for all."""

    @property
    def selected(self) -> Rank | None:
        return next((each for each in self.report.ranks if each.rank == self.rank), None)

    @property
    def can_interleave(self) -> bool:
        return self.report.wanted_replicas <= MAX_INTERLEAVED

    def percent(self, time: datetime | None) -> float:
        """Return where a time lies across the timeline."""
        length = (self.ends - self.began).total_seconds() or 1
        share = ((time or self.began) - self.began).total_seconds() / length
        return round(100 * min(max(share, 0), 1), 2)


def job_page(job: ResolvedJob, report: Report, rank: int | None, now: datetime) -> JobPage:
    attempts = lanes(job.stored, now)
    spans = [span for lane in attempts for span in lane.spans]
    by_state = defaultdict(list)
    for each in report.ranks:
        by_state[each.state].append(each.rank)
    if rank is None and job.size > MAX_INTERLEAVED:
        culprit = report.failure.rank if report.failure else None
        rank = _leading_rank(job) if culprit is None else culprit
    return JobPage(
        uid=job.stored.metadata.uid,
        report=report,
        usages=usage_of(report.accelerators, now),
        lanes=attempts,
        began=min((span.start for span in spans), default=now),
        ends=max((span.end for span in spans), default=now),
        rank_states=sorted(by_state.items(), key=lambda entry: (health(entry[0]), entry[0])),
        cells=report.ranks[:MAX_CELLS],
        rank=rank,
    )


def replicas_to_follow(job: ResolvedJob, rank: int | None) -> dict[int, Replica]:
    """Return by rank the replica that was chosen, or else the first few."""
    wanted, first = range(MAX_INTERLEAVED) if rank is None else [rank], 0
    found: dict[int, Replica] = {}
    for role in job.roles.values():
        ours = (each for each in wanted if first <= each < first + role.replicas)
        found |= {each: job.replica(role, each - first) for each in ours}
        first += role.replicas
    return found


def _leading_rank(job: ResolvedJob) -> int:
    firsts = (job.replica(role, 0) for role in job.roles.values() if role.replicas)
    leaders = (rank_of(job, each.name) for each in firsts if job.kind.is_leader(job, each))
    return next(leaders, 0) or 0
