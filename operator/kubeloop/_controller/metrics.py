"""Prometheus metrics under controller-runtime's names, so that its dashboards work."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import TypeVar
from urllib.parse import urlsplit

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    GCCollector,
    Histogram,
    Metric,
    PlatformCollector,
    ProcessCollector,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from kubeloop._client.client import Client
from kubeloop._controller.workqueue import WorkQueue

T = TypeVar("T")

_BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_LAG_INTERVAL = 0.05
_QUEUE_LABELS = ("name", "controller")
_RESULTS = ("success", "error", "requeue", "requeue_after")


class Metrics(Collector):
    """One manager's metrics. Those of the queues and the client are read from them on scrape."""

    def __init__(self, client: Client) -> None:
        self.registry = CollectorRegistry()
        self.queues: dict[str, WorkQueue] = {}
        self._client = client
        for collector in (ProcessCollector, PlatformCollector, GCCollector):
            collector(registry=self.registry)
        self.registry.register(self)

        def series(kind: Callable[..., T], name: str, text: str, *labels: str) -> T:
            buckets = {"buckets": _BUCKETS} if kind is Histogram else {}
            return kind(name, text, labels, registry=self.registry, **buckets)

        def runtime(kind: Callable[..., T], name: str, text: str, *labels: str) -> T:
            return series(kind, f"controller_runtime_{name}", text, *(labels or ["controller"]))

        self.results = runtime(
            Counter, "reconcile", "Reconciles, by result.", "controller", "result"
        )
        self.errors = runtime(Counter, "reconcile_errors", "Reconciles that raised.")
        self.terminal_errors = runtime(Counter, "terminal_reconcile_errors", "Errors not retried.")
        self.panics = runtime(Counter, "reconcile_panics", "Unexpected exceptions.")
        self.timeouts = runtime(Counter, "reconcile_timeouts", "Reconciles that timed out.")
        self.reconcile_time = runtime(Histogram, "reconcile_time_seconds", "Time in one reconcile.")
        self.workers = runtime(Gauge, "max_concurrent_reconciles", "Number of workers.")
        self.active_workers = runtime(Gauge, "active_workers", "Workers that are reconciling.")
        self.webhook_requests = runtime(
            Counter, "webhook_requests", "Admission requests.", "webhook", "code"
        )
        self.webhook_latency = runtime(
            Histogram, "webhook_latency_seconds", "Time in one admission request.", "webhook"
        )
        self.webhook_in_flight = runtime(
            Gauge, "webhook_requests_in_flight", "Admission requests in flight.", "webhook"
        )
        self.queue_duration = series(
            Histogram,
            "workqueue_queue_duration_seconds",
            "Time a key waited for a worker.",
            *_QUEUE_LABELS,
        )
        self.work_duration = series(
            Histogram,
            "workqueue_work_duration_seconds",
            "Time a key was being processed.",
            *_QUEUE_LABELS,
        )
        self.leader_status = series(
            Gauge, "leader_election_master_status", "1 on the leader.", "name"
        )
        self._lag = series(
            Histogram, "kubeloop_event_loop_lag_seconds", "How late the event loop ran a timer."
        )

    async def measure_lag(self) -> None:
        """Record how late a timer fires, until cancelled. A stalled loop cannot renew a Lease."""
        while True:
            due = time.monotonic() + _LAG_INTERVAL
            await asyncio.sleep(_LAG_INTERVAL)
            self._lag.observe(max(0.0, time.monotonic() - due))

    def collect(self) -> Iterator[Metric]:
        """Yield the series of the work queues and the client."""
        yield from self._queue_series()
        replies = CounterMetricFamily(
            "rest_client_requests", "Requests to the API server.", labels=("code", "method", "host")
        )
        if self._client.is_online:
            host = urlsplit(self._client.server).netloc
            for (method, code), count in self._client.transport.replies.items():
                replies.add_metric((str(code or "<error>"), method, host), count)
        yield replies

    def _queue_series(self) -> tuple[Metric, ...]:
        labels = _QUEUE_LABELS
        depth = GaugeMetricFamily(
            "workqueue_depth", "Keys waiting for a worker.", labels=(*labels, "priority")
        )
        adds = CounterMetricFamily("workqueue_adds", "Keys added to the queue.", labels=labels)
        retries = CounterMetricFamily("workqueue_retries", "Keys retried.", labels=labels)
        unfinished = GaugeMetricFamily(
            "workqueue_unfinished_work_seconds", "Total age of the work in progress.", labels=labels
        )
        longest = GaugeMetricFamily(
            "workqueue_longest_running_processor_seconds",
            "Age of the oldest work in progress.",
            labels=labels,
        )
        for name, queue in self.queues.items():
            ages = queue.ages()
            for priority, count in queue.depths().items():
                depth.add_metric((name, name, str(priority)), count)
            adds.add_metric((name, name), queue.adds)
            retries.add_metric((name, name), queue.retries)
            unfinished.add_metric((name, name), sum(ages))
            longest.add_metric((name, name), max(ages, default=0))
        return depth, adds, retries, unfinished, longest


class ControllerMetrics:
    """One controller's metrics. They are looked up once, and served as zeros from the start."""

    def __init__(self, metrics: Metrics, name: str, queue: WorkQueue, workers: int) -> None:
        metrics.queues[name] = queue
        metrics.workers.labels(name).set(workers)
        self.results = {result: metrics.results.labels(name, result) for result in _RESULTS}
        self.errors = metrics.errors.labels(name)
        self.terminal_errors = metrics.terminal_errors.labels(name)
        self.panics = metrics.panics.labels(name)
        self.timeouts = metrics.timeouts.labels(name)
        self.reconcile_time = metrics.reconcile_time.labels(name)
        self.active_workers = metrics.active_workers.labels(name)
        self.queue_duration = metrics.queue_duration.labels(name, name)
        self.work_duration = metrics.work_duration.labels(name, name)
