"""Who holds accelerators and who wastes them: what `top` and the web page show."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from trainop.jobs import Kind
from trainop.views.text import duration
from trainop_api import Accelerators, AcceleratorUse, Job

_HOUR = 3600


@dataclass(frozen=True, kw_only=True)
class Usage:
    """The use of one resource."""

    resource: str
    held: int
    wasting: int
    """The part of `held` that does not train now."""
    seconds: Mapping[AcceleratorUse, int]

    @property
    def total_seconds(self) -> int:
        return sum(self.seconds.values())

    @property
    def wasted_seconds(self) -> int:
        return self.total_seconds - self.seconds[AcceleratorUse.TRAINING]

    @property
    def wasted_percent(self) -> int:
        return round(100 * self.wasted_seconds / (self.total_seconds or 1))


@dataclass(frozen=True, kw_only=True)
class JobUsage(Usage):
    kind: str
    namespace: str
    name: str
    state: str
    activity: str | None


@dataclass(frozen=True, kw_only=True)
class NamespaceUsage(Usage):
    namespace: str
    jobs: int


def usage_of(record: Accelerators | None, now: datetime) -> list[Usage]:
    """Return a job's use of each resource up to `now`."""
    if record is None:
        return []
    held, is_wasting = record.held, record.activity != AcceleratorUse.TRAINING
    return [
        Usage(
            resource=name,
            held=held.get(name, 0),
            wasting=held.get(name, 0) * is_wasting,
            seconds=seconds,
        )
        for name, seconds in record.seconds(now).items()
    ]


def by_job(jobs: Iterable[tuple[Kind, Job]], now: datetime) -> list[JobUsage]:
    """Return a row for each job and resource, the worst first.

    A job that another operator manages is left out, since its pods may be in another cluster.
    """
    rows = (
        JobUsage(
            **vars(usage),
            kind=kind.name,
            namespace=job.metadata.namespace,
            name=job.metadata.name,
            state=job.status.state,
            activity=record.activity if usage.held else None,
        )
        for kind, job in jobs
        if (record := job.status.accelerators) and kind.is_ours(job)
        for usage in usage_of(record, now)
    )
    return sorted(rows, key=lambda row: (_worst_first(row), row.namespace, row.name, row.resource))


def by_namespace(jobs: Sequence[JobUsage]) -> list[NamespaceUsage]:
    """Return the sums for each namespace and resource, the worst first."""
    groups = defaultdict(list)
    for job in jobs:
        groups[job.namespace, job.resource].append(job)
    rows = (
        NamespaceUsage(**vars(total(group)), namespace=namespace, jobs=len(group))
        for (namespace, _), group in groups.items()
    )
    return sorted(rows, key=lambda row: (_worst_first(row), row.namespace, row.resource))


def total(rows: Sequence[Usage]) -> Usage:
    """Add up rows of one resource."""
    seconds = Counter[AcceleratorUse]()
    for row in rows:
        seconds.update(row.seconds)
    held, wasting = sum(row.held for row in rows), sum(row.wasting for row in rows)
    return Usage(resource=rows[0].resource, held=held, wasting=wasting, seconds=seconds)


def accelerator_time(seconds: int) -> str:
    """Return accelerator-seconds in hours, as they are billed, or like `12m30s` below one."""
    return duration(timedelta(seconds=seconds)) if seconds < _HOUR else f"{seconds / _HOUR:.1f}h"


def _worst_first(row: Usage) -> tuple[int, int, int]:
    return -row.wasting, -row.wasted_seconds, -row.held
