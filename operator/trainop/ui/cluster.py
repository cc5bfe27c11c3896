"""The one set of watches that all pages read, and whether the cluster still answers."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from kubeloop import Client, Forbidden, Key, KubeError, Model
from trainop.jobs import Kind
from trainop.jobs.model.labels import ANY_JOB
from trainop.jobs.model.objects import Pod
from trainop.ui.watch import Watch
from trainop.views.timeline import StoredEvent
from trainop_api import Job

T = TypeVar("T")

PING_SECONDS = 2
PING_TIMEOUT_SECONDS = 5


class InvolvedObject(Model):
    uid: str = ""


class JobEvent(StoredEvent):
    involved_object: InvolvedObject = InvolvedObject()


class Outage(NamedTuple):
    since: datetime
    cause: str


class WatchedCluster:
    """The jobs of every kind, with their pods and events, in one namespace or in all."""

    def __init__(self, client: Client, kinds: Sequence[Kind], namespace: str) -> None:
        self.client, self.kinds, self.namespace = client, kinds, namespace
        self.outage: Outage | None = None
        self.ready = asyncio.Event()
        """Set once every watch has been tried."""
        self._pod_changed = asyncio.Event()
        self._jobs = {kind: Watch(client, kind.model, namespace, [kind.model]) for kind in kinds}
        self._pods = Watch(
            client, Pod, namespace, labels=ANY_JOB, job_uid=_owner_uid, on_change=self._wake
        )
        self._events = {
            version: Watch(
                client,
                JobEvent,
                namespace,
                [kind.model for kind in kinds if _api_version(kind) == version],
                fields={"involvedObject.apiVersion": version},
                job_uid=lambda event: event.involved_object.uid,
            )
            for version in map(_api_version, kinds)
        }
        self._watches: list[Watch[Any]] = [*self._jobs.values(), self._pods, *self._events.values()]

    def jobs(self) -> list[tuple[Kind, Job]]:
        caches = ((kind, watch.cache) for kind, watch in self._jobs.items())
        return [(kind, job) for kind, cache in caches if cache for job in cache.all()]

    def job(self, kind: Kind, key: Key) -> Job | None:
        cache = self._jobs[kind].cache
        return cache.get(key) if cache else None

    def pods_of(self, job: Job) -> Sequence[Pod] | None:
        """Return a job's pods, or `None` if they cannot be read."""
        return self._pods.of_job(job.metadata.uid)

    def pod(self, key: Key) -> Pod | None:
        return self._pods.cache.get(key) if self._pods.cache else None

    def events_of(self, job: Job) -> Sequence[JobEvent]:
        return self._events[job.resource_type.api_version].of_job(job.metadata.uid) or ()

    @property
    def forbidden(self) -> list[str]:
        """The resources that the user has no permission to list and watch."""
        denied = (each.model.resource_type.plural for each in self._watches if each.is_forbidden)
        return list(dict.fromkeys(denied))

    @property
    def errors(self) -> dict[str, str]:
        """By resource, why it cannot be watched although the user may."""
        return {w.model.resource_type.plural: str(w.error) for w in self._watches if w.error}

    async def until(self, check: Callable[[], T | None]) -> T:
        """Call `check` now and after each change of a pod, until it returns something true."""
        while not (result := check()):
            await self._pod_changed.wait()
        return result

    async def run(self) -> None:
        """Watch until cancelled.

        A watch is slow to notice a lost connection, and backs off for long. So the cluster is
        pinged as well, and all watches start afresh as soon as it answers again.
        """
        while True:
            cause = await self._watch_until_lost()
            self.outage = Outage(self.outage.since if self.outage else datetime.now(UTC), cause)
            self.ready.set()
            while await self._ping():
                pass

    async def _watch_until_lost(self) -> str:
        for watch in self._watches:
            watch.tried.clear()
        async with asyncio.TaskGroup() as group:
            work = (self._end_outage_once_synced(), *(watch.run() for watch in self._watches))
            tasks = [group.create_task(each) for each in work]
            while not (cause := await self._ping()):
                pass
            for task in tasks:
                task.cancel()
        return cause

    async def _end_outage_once_synced(self) -> None:
        for watch in self._watches:
            await watch.tried.wait()
        self.outage = None
        self.ready.set()

    async def _ping(self) -> str | None:
        """Wait for the next ping, and return why it failed if it did."""
        await asyncio.sleep(PING_SECONDS)
        try:
            async with asyncio.timeout(PING_TIMEOUT_SECONDS):
                await self.client.request("GET", "/version")
        except TimeoutError:
            return f"{self.client.server} did not answer within {PING_TIMEOUT_SECONDS} s"
        except KubeError as error:
            return None if isinstance(error, Forbidden) else str(error)
        return None

    def _wake(self) -> None:
        self._pod_changed.set()
        self._pod_changed.clear()


def _owner_uid(pod: Pod) -> str:
    owner = pod.metadata.controller
    return owner.uid if owner else ""


def _api_version(kind: Kind) -> str:
    return str(kind.model.resource_type.api_version)
