"""Works out the overview: the jobs that match the filters, what waits, and who holds what."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import NamedTuple, Self
from urllib.parse import urlencode

from trainop.client.listing import JobSummary
from trainop.jobs import Kind
from trainop.views.usage import JobUsage, NamespaceUsage, Usage, by_job, by_namespace, total
from trainop_api import Job

JOBS_ON_A_PAGE = 100
WAITING_SHOWN = 8
WAITING = "Waiting"
"""Not a state, but the filter for states takes it too."""
ORDERS = {"held": "Most held", "wasted": "Most wasted"}


@dataclass(frozen=True)
class Filters:
    """The query of the overview's URL."""

    q: str = ""
    namespace: str = ""
    kind: str = ""
    state: str = ""
    order: str = ""
    page: str = ""

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        return cls(**{name: query.get(name, "") for name in cls.__dataclass_fields__})

    def url(self, **changes: str) -> str:
        """Return the address with some filters changed, by default at the first page."""
        fields = asdict(replace(self, **{"page": "", **changes}))
        query = urlencode({name: value for name, value in fields.items() if value})
        return f"/?{query}" if query else "/"


class Row(NamedTuple):
    kind: Kind
    job: Job
    summary: JobSummary
    search_text: str

    @classmethod
    def of(cls, kind: Kind, job: Job) -> Self:
        summary = JobSummary.of(kind, job)
        labels = (f"{key}={value}" for key, value in job.metadata.labels.items())
        words = (str(job.key), summary.kind, summary.state, summary.reason or "", *labels)
        return cls(kind, job, summary, " ".join(words).lower())

    @property
    def waiting_reason(self) -> str | None:
        """A suspended job waits too, since that is how Kueue queues it."""
        status = self.job.status
        if status.waiting:
            return status.waiting.reason
        return "Suspended" if status.state == "Suspended" else None

    @property
    def waiting_since(self) -> datetime | None:
        status = self.job.status
        if status.waiting:
            return status.waiting.since
        times = (c.last_transition_time for c in status.conditions if c.type == "Suspended")
        return next(times, None)


class Rows:
    """Remembers each job's row until the job changes, since resolving thousands takes a while."""

    def __init__(self) -> None:
        self._known: dict[str, Row] = {}

    def of(self, jobs: Sequence[tuple[Kind, Job]]) -> list[Row]:
        known = ((self._known.get(job.metadata.uid), kind, job) for kind, job in jobs)
        rows = [row if row and row.job is job else Row.of(kind, job) for row, kind, job in known]
        self._known = {row.job.metadata.uid: row for row in rows}
        return rows


@dataclass(frozen=True)
class Overview:
    filters: Filters
    namespaces: Sequence[str]
    kinds: Sequence[str]
    states: Mapping[str, int]
    """The counts under all filters but that for the state. The empty name has their sum."""
    resources: Sequence[Usage]
    by_namespace: Sequence[NamespaceUsage]
    waiting: Sequence[Row]
    waiting_reasons: Sequence[tuple[str, int]]
    jobs: Sequence[tuple[Row, Sequence[JobUsage]]]
    matches: int
    page: int
    pages: int


def overview(rows: Sequence[Row], filters: Filters, now: datetime) -> Overview:
    in_any_state = [row for row in rows if _matches(row, filters)]
    states = Counter(row.summary.state for row in in_any_state)
    states[""], states[WAITING] = (
        len(in_any_state),
        sum(bool(r.waiting_reason) for r in in_any_state),
    )
    found = [row for row in in_any_state if _is_in_state(row, filters.state)]
    waiting = [row for row in found if row.waiting_reason]
    used = by_job(((row.kind, row.job) for row in found), now)
    namespaces = by_namespace(used)
    resources = sorted({row.resource for row in namespaces})
    jobs = _in_order(found, used, filters.order)
    pages = max(math.ceil(len(jobs) / JOBS_ON_A_PAGE), 1)
    page = min(max(int(filters.page[:9]), 1), pages) if filters.page.isdecimal() else 1
    return Overview(
        filters=filters,
        namespaces=sorted({filters.namespace, *(row.summary.namespace for row in rows)} - {""}),
        kinds=sorted({filters.kind, *(row.summary.kind for row in rows)} - {""}),
        states=states,
        resources=[total([r for r in namespaces if r.resource == name]) for name in resources],
        by_namespace=namespaces,
        waiting=sorted(waiting, key=lambda row: row.waiting_since or now)[:WAITING_SHOWN],
        waiting_reasons=Counter(row.waiting_reason or "" for row in waiting).most_common(),
        jobs=jobs[(page - 1) * JOBS_ON_A_PAGE : page * JOBS_ON_A_PAGE],
        matches=len(jobs),
        page=page,
        pages=pages,
    )


def _matches(row: Row, filters: Filters) -> bool:
    return (
        filters.namespace in ("", row.summary.namespace)
        and filters.kind in ("", row.summary.kind)
        and all(word in row.search_text for word in filters.q.lower().split())
    )


def _is_in_state(row: Row, state: str) -> bool:
    return bool(row.waiting_reason) if state == WAITING else state in ("", row.summary.state)


def _in_order(
    rows: Sequence[Row], used: Sequence[JobUsage], order: str
) -> list[tuple[Row, Sequence[JobUsage]]]:
    """Return each job with its accelerators. Ties go to unfinished jobs, and then to the newest."""
    of_job = defaultdict(list)
    for usage in used:
        of_job[usage.kind, usage.namespace, usage.name].append(usage)

    def position(entry: tuple[Row, Sequence[JobUsage]]) -> tuple[int, bool, float, str]:
        row, usages = entry
        amounts = (each.held if order == "held" else each.wasted_seconds for each in usages)
        amount = max(amounts, default=0) if order in ORDERS else 0
        created = row.summary.created_at.timestamp() if row.summary.created_at else 0
        return -amount, row.job.status.ending is not None, -created, row.summary.name

    return sorted(((row, of_job[row.kind.name, *row.job.key]) for row in rows), key=position)
