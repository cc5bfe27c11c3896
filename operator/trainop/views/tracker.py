"""Keeps up with one job in a cluster."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Self, TypeVar

from kubeloop import Cache, Client, Forbidden, Manager
from trainop.jobs import Blueprint, names
from trainop.jobs.objects import Pod
from trainop.views.ranks import pods_of
from trainop.views.report import Report, report
from trainop.views.timeline import StoredEvent
from trainop_api import Job

T = TypeVar("T")


async def list_pods(client: Client, job: Blueprint[Any]) -> dict[str, Pod]:
    return pods_of(job, await client.list(Pod, job.namespace, {names.JOB_NAME: job.name}))


async def list_events(client: Client, job: Blueprint[Any]) -> Sequence[StoredEvent] | None:
    """Return the job's events, or None to a user who may not read them."""
    try:
        return await client.list(StoredEvent, job.namespace, fields=_about(job))
    except Forbidden:
        return None


class Tracker:
    """One job and its pods, as they are now. Once the job is deleted, as it last was."""

    def __init__(self, manager: Manager, job: Blueprint[Any], *, events: bool) -> None:
        self.job = job
        self.deleted = False
        self._changed = asyncio.Event()
        self._jobs = manager.cache(job.kind.model, fields={"metadata.name": job.name})
        self._jobs.on_change(self._job_changed)
        self._pods = manager.cache(Pod, labels={names.JOB_NAME: job.name})
        self._pods.on_change(self._wake)
        self._events: Cache[StoredEvent] | None = None
        if events:
            self._events = manager.cache(StoredEvent, fields=_about(job))
            self._events.on_change(self._wake)

    @classmethod
    @contextlib.asynccontextmanager
    async def watch(
        cls, client: Client, job: Blueprint[Any], *, events: bool = False
    ) -> AsyncIterator[Self]:
        manager = Manager(client, namespaces=[job.namespace])
        tracker = cls(manager, job, events=events and await list_events(client, job) is not None)
        async with manager.running():
            found = tracker._jobs.get(job.stored.key)
            tracker.deleted = found is None or found.metadata.uid != job.stored.metadata.uid
            yield tracker

    @property
    def ended(self) -> bool:
        return self.deleted or self.job.stored.status.ending is not None

    @property
    def succeeded(self) -> bool:
        return bool(self.job.stored.status.holds("Succeeded"))

    @property
    def pods(self) -> dict[str, Pod]:
        return pods_of(self.job, self._pods.all())

    def pod(self, name: str) -> Pod | None:
        found = self._pods.get(self.job.stored.key._replace(name=name))
        return pods_of(self.job, [found] if found else []).get(name)

    def report(self) -> Report:
        events = self._events.all() if self._events else ()
        return report(self.job, self._pods.all(), events, deleted=self.deleted)

    async def until(self, check: Callable[[], T | None]) -> T:
        """Call `check` now and after each change, until it returns something true."""
        while not (result := check()):
            await self._changed.wait()
        return result

    async def settle(self, seconds: float) -> None:
        """Wait for the job to end, and then at most this long for its pods to end too."""
        await self.until(lambda: self.ended)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.until(lambda: all(pod.finished for pod in self.pods.values()))

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        latest = new or old
        if latest and latest.metadata.uid == self.job.stored.metadata.uid:
            self.job = Blueprint(self.job.kind, latest)
            self.deleted = new is None
            self._wake()

    def _wake(self, *_: object) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _about(job: Blueprint[Any]) -> dict[str, str]:
    return {"involvedObject.uid": job.stored.metadata.uid}
