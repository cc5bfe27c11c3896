"""Prometheus metrics about the accelerators that jobs hold, by namespace and resource."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kubeloop import Cache, Manager
from trainop.jobs import Kind
from trainop.metrics.time_counters import TimeCounters
from trainop_api import AcceleratorUse, Job, JobStatus

_LABELS = ("job_namespace", "resource")
_WASTE = (AcceleratorUse.STARTING, AcceleratorUse.RECOVERING, AcceleratorUse.LEFTOVER)
"""A stall is not among these, since it is over as soon as it is found."""

ResourceUse = tuple[str, AcceleratorUse]


def seconds_held(status: JobStatus, now: datetime) -> dict[ResourceUse, int] | None:
    """Return a job's accelerator-seconds, or None if it runs and has no record of any."""
    if status.accelerators is None:
        return None if status.ready_replicas else {}
    by_resource = status.accelerators.seconds(now).items()
    return {(name, use): n for name, by_use in by_resource for use, n in by_use.items()}


class AcceleratorMetrics(Collector):
    """Registers the series on a manager, and updates them for each kind given to `watch`."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._watched: list[tuple[Kind, Cache[Any]]] = []
        self._times = TimeCounters[ResourceUse]()
        manager.registry.register(self)

    def watch(self, kind: Kind, jobs: Cache[Any]) -> None:
        """Report on the jobs of one kind."""
        self._watched.append((kind, jobs))
        jobs.on_change(partial(self._job_changed, kind))

    def collect(self) -> Iterator[Metric]:
        """Yield the series as they are at this scrape."""
        by_use: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
        for kind, jobs in self._watched if self._manager.is_leader else ():
            for job in jobs.all():
                if (record := job.status.accelerators) and kind.is_ours(job):
                    if record.activity:
                        self._record(job)
                    for name, each in (record.resources or {}).items():
                        by_use[job.metadata.namespace, name][record.activity] += each.held
        yield from _gauges(by_use)
        seconds = CounterMetricFamily(
            "trainop_accelerator_seconds_total",
            "Accelerators times the seconds for which jobs held them, by what they were held for.",
            labels=[*_LABELS, "activity"],
        )
        for (labels, resource_use), total in self._times.publish().items():
            seconds.add_metric([*labels, *resource_use], total)
        yield seconds

    def _job_changed(self, kind: Kind, old: Job | None, new: Job | None) -> None:
        jobs = [job for job in (old, new) if job]
        if not any(job.status.accelerators for job in jobs):
            return
        if self._manager.is_leader and kind.is_ours(jobs[-1]):
            for job in jobs:
                self._record(job)
        if new is None or new.status.accelerators is None:
            self._times.record(jobs[-1].metadata.uid, (), None)

    def _record(self, job: Job) -> None:
        seconds = seconds_held(job.status, self._manager.now())
        self._times.record(job.metadata.uid, (job.metadata.namespace,), seconds)


def _gauges(by_use: dict[tuple[str, str], Counter[str | None]]) -> Iterator[Metric]:
    held = GaugeMetricFamily(
        "trainop_accelerators_held", "What the pods of jobs hold now.", labels=_LABELS
    )
    wasted = GaugeMetricFamily(
        "trainop_accelerators_wasted",
        "The part of that which is held by jobs that do not train.",
        labels=[*_LABELS, "activity"],
    )
    for labels, amounts in by_use.items():
        held.add_metric(labels, amounts.total())
        for use in _WASTE:
            wasted.add_metric([*labels, use], amounts[use])
    yield held
    yield wasted
