"""Reads one job, its pods and its events from the cluster, once or with a watch."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Self, TypeVar

from kubeloop import Cache, Client, Forbidden, Manager, Resource
from trainop.jobs import ResolvedJob, resolve_job
from trainop.jobs.model.labels import JOB_NAME
from trainop.jobs.model.objects import Pod
from trainop.views.last_lines import LastLineReader
from trainop.views.ranks import pods_of
from trainop.views.report import Report, report
from trainop.views.stack_reader import StackReader
from trainop.views.timeline import StoredEvent
from trainop_api import Job

T = TypeVar("T")
R = TypeVar("R", bound=Resource)


async def list_pods(client: Client, job: ResolvedJob) -> Sequence[Pod] | None:
    """Return the pods with the job's label, or None without permission to list them."""
    try:
        return await client.list(Pod, job.namespace, {JOB_NAME: job.name})
    except Forbidden:
        return None


async def snapshot(
    client: Client, job: ResolvedJob, logs: LastLineReader, stacks: StackReader
) -> Report:
    """Return a report on the job, leaving out what the user has no permission to read."""
    pods = await list_pods(client, job)
    missing = ["list pods"] if pods is None else []
    events: Sequence[StoredEvent] = ()
    try:
        events = await client.list(StoredEvent, job.namespace, fields=_event_selector(job))
    except Forbidden:
        missing.append("list events")
    await asyncio.gather(logs.read(job, pods or ()), stacks.read(job, pods or ()))
    missing += logs.missing_permissions
    return report(
        job,
        pods,
        events,
        last_lines=logs.lines,
        stacks=stacks.stacks(job),
        missing_permissions=missing,
    )


class Tracker:
    """The current state of one job and its pods. A deleted job keeps its last state."""

    def __init__(self, job: ResolvedJob) -> None:
        self.job = job
        self.deleted = False
        self._changed = asyncio.Event()
        self._pods: Cache[Pod] | None = None
        self._events: Cache[StoredEvent] | None = None
        self._missing_permissions: list[str] = []

    @classmethod
    @contextlib.asynccontextmanager
    async def watch(
        cls, client: Client, job: ResolvedJob, *, for_report: bool = False, with_pods: bool = True
    ) -> AsyncIterator[Self]:
        """Watch the job and its pods for the length of a block.

        With `for_report`, its events are watched too. A missing permission on pods or events is
        then listed in the report, where otherwise it raises `Forbidden`.
        """
        tracker = cls(job)
        async with contextlib.AsyncExitStack() as stack:

            async def start(
                model: type[R], listener: Callable[..., None], **selectors: Any
            ) -> Cache[R]:
                # Each cache gets its own manager, since a Forbidden error stops a whole manager.
                manager = Manager(client, namespaces=[job.namespace])
                cache = manager.cache(model, **selectors)
                cache.on_change(listener)
                await stack.enter_async_context(manager.running())
                return cache

            async def if_permitted(model: type[R], **selectors: Any) -> Cache[R] | None:
                try:
                    return await start(model, tracker._wake, **selectors)
                except Forbidden:
                    if not for_report:
                        raise
                    plural = model.resource_type.plural
                    tracker._missing_permissions.append(f"list and watch {plural}")
                    return None

            named = {"metadata.name": job.name}
            jobs = await start(job.kind.model, tracker._job_changed, fields=named)
            found = jobs.get(job.stored.key)
            tracker.deleted = found is None or found.metadata.uid != job.stored.metadata.uid
            if with_pods:
                tracker._pods = await if_permitted(Pod, labels={JOB_NAME: job.name})
            if for_report:
                tracker._events = await if_permitted(StoredEvent, fields=_event_selector(job))
            yield tracker

    @property
    def ended(self) -> bool:
        return self.deleted or self.job.stored.status.ending is not None

    @property
    def succeeded(self) -> bool:
        return bool(self.job.stored.status.holds("Succeeded"))

    @property
    def pods(self) -> dict[str, Pod]:
        return pods_of(self.job, self._pods.all() if self._pods else ())

    def pod(self, name: str) -> Pod | None:
        found = self._pods.get(self.job.stored.key._replace(name=name)) if self._pods else None
        return pods_of(self.job, [found] if found else []).get(name)

    def report(
        self, logs: LastLineReader | None = None, stacks: StackReader | None = None
    ) -> Report:
        """Report on the job as it is now, with what the two readers have found."""
        pods = self._pods.all() if self._pods else None
        events = self._events.all() if self._events else ()
        return report(
            self.job,
            pods,
            events,
            last_lines=logs.lines if logs and not self.ended else None,
            stacks=stacks.stacks(self.job) if stacks else None,
            deleted=self.deleted,
            missing_permissions=self._missing_permissions
            + (logs.missing_permissions if logs else []),
        )

    async def until(self, check: Callable[[], T | None]) -> T:
        """Call `check` now and after each change, until it returns something true."""
        while not (result := check()):
            await self._changed.wait()
        return result

    async def wait_until_finished(self, seconds: float = 5) -> None:
        """Wait for the job to end, and then at most this long for its pods to end too."""
        await self.until(lambda: self.ended)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.until(lambda: all(pod.finished for pod in self.pods.values()))

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        latest = new or old
        if latest and latest.metadata.uid == self.job.stored.metadata.uid:
            self.job = resolve_job(self.job.kind, latest)
            self.deleted = new is None
            self._wake()

    def _wake(self, *_: object) -> None:
        """Wake all who wait in `until`, and give them a new event for the next change."""
        self._changed.set()
        self._changed = asyncio.Event()


def _event_selector(job: ResolvedJob) -> dict[str, str]:
    return {"involvedObject.uid": job.stored.metadata.uid}
