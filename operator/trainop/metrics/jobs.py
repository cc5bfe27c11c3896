"""Prometheus metrics about the states, failures and time of jobs."""

import collections
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kubeloop import Cache, Manager
from trainop.jobs import Kind
from trainop.jobs.reconcile.crd_guard import CrdGuard
from trainop.metrics.time_counters import TimeCounters
from trainop_api import Activity, FailureCategory, IncidentRecord, Job, JobStatus, WaitingReason

_LABELS = ("job_namespace", "framework")
_CONDITIONS = {"created": "Created", "successful": "Succeeded", "failed": "Failed"}
_COUNTERS = {
    "created": "Jobs that got their Created condition.",
    "deleted": "Jobs that were deleted, by anybody.",
    "successful": "Jobs that succeeded.",
    "failed": "Jobs that failed.",
    "restarted": "Restarts of jobs' pods and containers; a gang restart is one.",
}
_STATES = ("Created", "Running", "Restarting", "Suspended", "Succeeded", "Failed")
_CATEGORIES = frozenset(FailureCategory)
_START_BUCKETS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600)


def transitions(old: JobStatus, new: JobStatus) -> dict[str, int]:
    """Return what a change of status adds to each counter."""
    added = {name: 1 for name, kind in _CONDITIONS.items() if new.holds(kind) > old.holds(kind)}
    if (restarts := (new.restarts or 0) - (old.restarts or 0)) > 0:
        added["restarted"] = restarts
    if (in_place := (new.in_place_restarts or 0) - (old.in_place_restarts or 0)) > 0:
        added["restarted_in_place"] = in_place
    return added


def new_incidents(old: JobStatus, new: JobStatus) -> list[IncidentRecord]:
    """Return the incidents that a change of status adds to the history.

    They are told apart by number, since the newest may be corrected in place.
    """
    counted = old.history[-1].number if old.history else 0
    return [each for each in new.history or () if each.number > counted]


def category_of(incident: IncidentRecord) -> str:
    """Return Unknown for a category that we do not know, so that no status can add a series."""
    return incident.category if incident.category in _CATEGORIES else FailureCategory.UNKNOWN


def waited_since(old: JobStatus, new: Job) -> datetime | None:
    """If the job just became Running, not by a restart, return when it was created or resumed."""
    if old.holds("Running") or old.holds("Restarting") or not new.status.holds("Running"):
        return None
    resumed = (c.last_transition_time for c in new.status.conditions if c.type == "Suspended")
    return next(resumed, None) or new.metadata.creation_timestamp


def seconds_spent(status: JobStatus, now: datetime) -> dict[Activity, int] | None:
    """Return a job's seconds by activity, or None if it has started and has no record of them."""
    if status.goodput:
        return status.goodput.seconds(now)
    return None if status.start_time else dict.fromkeys(Activity, 0)


class JobMetrics(Collector):
    """Registers the job metrics on a manager, and updates them for each kind given to `watch`."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._watched: list[tuple[Kind, Cache[Any]]] = []
        registry = manager.registry
        self._counters = {
            name: Counter(f"training_operator_jobs_{name}_total", text, _LABELS, registry=registry)
            for name, text in _COUNTERS.items()
        }
        self._counters["restarted_in_place"] = Counter(
            "trainop_job_in_place_restarts_total",
            "The restarts that kept the healthy pods.",
            _LABELS,
            registry=registry,
        )
        self._times = TimeCounters[Activity]()
        # With the namespace as a label too, each namespace would add a series for each category.
        self._failures = Counter(
            "trainop_job_failures_total",
            "Incidents of jobs, by the category of their cause.",
            ["framework", "category"],
            registry=registry,
        )
        self._node_incidents = Counter(
            "trainop_node_incidents_total",
            "Incidents of jobs, by the node of the pod that began them.",
            ["job_node", "category"],
            registry=registry,
        )
        self._time_to_running = Histogram(
            "trainop_job_time_to_running_seconds",
            "From a job's creation or resumption to its Running condition.",
            ["framework"],
            buckets=_START_BUCKETS,
            registry=registry,
        )
        self._crd_outdated = Gauge(
            "trainop_crd_outdated",
            "1 while this CRD drops status fields, so its jobs are not reconciled. Apply ours.",
            ["crd"],
            registry=registry,
        )
        registry.register(self)

    def watch(self, kind: Kind, jobs: Cache[Any], guard: CrdGuard) -> None:
        """Report on the jobs of one kind."""
        self._crd_outdated.labels(guard.crd).set_function(lambda: guard.outdated)
        self._watched.append((kind, jobs))
        self._time_to_running.labels(kind.framework)
        for category in FailureCategory:
            self._failures.labels(kind.framework, category)
        jobs.on_change(partial(self._count, kind))

    def _count(self, kind: Kind, old: Job | None, new: Job | None) -> None:
        job = new or old
        if job is None or not kind.is_ours(job):
            return
        labels = (job.metadata.namespace, kind.framework)
        if self._manager.is_leader:
            self._record_time(kind, *filter(None, (old, new)))
            if new is None:
                self._times.record(job.metadata.uid, labels, None)
        if old is None:
            # A series that first appears at 1 shows no increase, so each starts at 0.
            for counter in self._counters.values():
                counter.labels(*labels)
        elif self._manager.is_leader:
            added = transitions(old.status, new.status) if new else {"deleted": 1}
            for name, amount in added.items():
                self._counters[name].labels(*labels).inc(amount)
            for incident in new_incidents(old.status, new.status) if new else ():
                self._failures.labels(kind.framework, category_of(incident)).inc()
                if incident.node:
                    self._node_incidents.labels(incident.node, category_of(incident)).inc()
            if new and (since := waited_since(old.status, new)):
                seconds = (self._manager.now() - since).total_seconds()
                self._time_to_running.labels(kind.framework).observe(max(seconds, 0))

    def _record_time(self, kind: Kind, *jobs: Job) -> None:
        now = self._manager.now()
        for job in jobs:
            labels = (job.metadata.namespace, kind.framework)
            self._times.record(job.metadata.uid, labels, seconds_spent(job.status, now))

    def collect(self) -> Iterator[Metric]:
        """Yield the series that are worked out from the cached jobs at each scrape."""
        yield from self._job_counts()
        yield self._job_seconds()

    def _job_seconds(self) -> Metric:
        for kind, jobs in self._watched if self._manager.is_leader else ():
            self._record_time(kind, *filter(kind.is_ours, jobs.all()))
        family = CounterMetricFamily(
            "trainop_job_seconds_total",
            "The time of jobs, by what it was spent on.",
            labels=[*_LABELS, "activity"],
        )
        for (labels, activity), seconds in self._times.publish().items():
            family.add_metric([*labels, activity], seconds)
        return family

    def _job_counts(self) -> Iterator[Metric]:
        """Count the cached jobs by state and by waiting reason."""
        by_state = GaugeMetricFamily("trainop_jobs", "Jobs by state.", labels=[*_LABELS, "state"])
        by_reason = GaugeMetricFamily(
            "trainop_jobs_waiting", "Jobs held back, by reason.", labels=[*_LABELS, "reason"]
        )
        for kind, jobs in self._watched if self._manager.is_leader else ():
            for namespace, counts in _count_jobs(kind, jobs).items():
                for state in _STATES:
                    by_state.add_metric([namespace, kind.framework, state], counts[state])
                for reason in WaitingReason:
                    if counts[reason]:
                        by_reason.add_metric([namespace, kind.framework, reason], counts[reason])
        yield by_state
        yield by_reason


def _count_jobs(kind: Kind, jobs: Cache[Any]) -> dict[str, collections.Counter[str]]:
    """For each namespace, count jobs under their state and again under their waiting reason."""
    by_namespace: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for job in jobs.all():
        if kind.is_ours(job):
            counts = by_namespace[job.metadata.namespace]
            counts[job.status.state or "Created"] += 1
            if job.status.waiting:
                counts[job.status.waiting.reason] += 1
    return by_namespace
