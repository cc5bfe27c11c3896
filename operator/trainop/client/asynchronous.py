"""`AsyncJobClient`: what the commands do to jobs, as coroutines."""

import asyncio
import builtins
import contextlib
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from kubeloop import Client, Conflict, LabelSelector, NotFound, sole_cause
from trainop.client import submitting
from trainop.client.copying import copy_of
from trainop.client.finding import JobNotFound, JobReference, find, title
from trainop.client.listing import JobSummary, Listing
from trainop.client.logs import LogLine, RankLogs
from trainop.errors import UserError
from trainop.files import manifests, script_job
from trainop.files.script import Script
from trainop.jobs import ResolvedJob
from trainop.jobs.model.labels import CANCEL
from trainop.kinds import all_kinds
from trainop.scheduling.annotations import in_kueue
from trainop.views.rank_log import Since
from trainop.views.tracker import Tracker
from trainop_api import Job

Submission = Job | Script | Mapping[str, Any] | str | PathLike[str]
"""A model, a script, a manifest, or the path of a file with one job and whatever it needs."""


class AsyncJobClient:
    """Works on the jobs of every kind in one namespace. `cluster` is there for anything else.

    What the user must fix raises `UserError`, and a failed request one of kubeloop's errors.
    """

    def __init__(
        self,
        cluster: Client,
        namespace: str | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self.cluster, self.namespace, self.warn = cluster, namespace or cluster.namespace, warn
        self._kinds = all_kinds()

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(
        cls,
        namespace: str | None = None,
        *,
        kubeconfig: str | PathLike[str] | None = None,
        context: str | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> AsyncIterator[Self]:
        """Find the cluster as kubectl does, or from inside a pod."""
        async with Client.connect(kubeconfig, context, user_agent="trainop") as cluster:
            yield cls(cluster, namespace, warn)

    async def submit(self, job: Submission) -> Job:
        """Check and create one job, and return it as it was stored."""
        found = await asyncio.to_thread(self._check, job)
        if len(found.jobs) > 1:
            raise UserError(f"{job}: holds {len(found.jobs)} jobs, so submit them one by one")
        [created] = await self.submit_all(found)
        return created

    async def submit_all(self, found: manifests.Manifests) -> builtins.list[Job]:
        """For the commands: create jobs that have been checked, after what they need."""
        return await submitting.submit(self.cluster, found, self.namespace)

    async def get(self, job: JobReference) -> Job:
        """Return a job as it is now, or raise `JobNotFound`."""
        return (await self.resolve(job)).stored

    async def resolve(self, job: JobReference) -> ResolvedJob:
        """Like `get`, but with the job's defaults applied and its roles in one shape."""
        return await find(self.cluster, self._kinds, job, self.namespace)

    async def wait(self, job: JobReference, timeout: float | None = None) -> Job:
        """Return the job once it has succeeded or failed.

        Raise `TimeoutError` after `timeout` seconds, and `JobNotFound` if it is deleted first.
        """
        found = await self.resolve(job)
        if found.stored.status.ending:
            return found.stored
        try:
            async with (
                asyncio.timeout(timeout),
                Tracker.watch(self.cluster, found, with_pods=False) as tracker,
            ):
                await tracker.until(lambda: tracker.ended)
        except TimeoutError:
            raise TimeoutError(f"{title(found.stored)} has not ended after {timeout:g} s") from None
        if not tracker.job.stored.status.ending:
            raise JobNotFound(f"{title(found.stored)} was deleted before it ended")
        return tracker.job.stored

    async def logs(
        self,
        job: JobReference,
        *,
        follow: bool = False,
        ranks: Collection[int] = (),
        container: str | None = None,
        tail: int | None = None,
        since_seconds: int | None = None,
    ) -> AsyncGenerator[LogLine, None]:
        """Yield the ranks' lines in order of time, with `follow` until the job has ended."""
        found, since = await self.resolve(job), Since(since_seconds) if since_seconds else None
        logs = RankLogs(self.cluster, self.warn, ranks, container, since)
        parts = [logs.so_far(found, tail, will_follow=follow), *[logs.followed(found)] * follow]
        try:
            for part in parts:
                async with contextlib.aclosing(part):
                    async for time, rank, text in part:
                        yield LogLine(rank, time, text.decode(errors="replace"))
        except ExceptionGroup as group:
            raise sole_cause(group, or_first=True) from None

    async def suspend(self, job: JobReference) -> Job:
        """Have the job's pods deleted until it is resumed."""
        return await self._set_suspend(job, suspend=True)

    async def resume(self, job: JobReference) -> Job:
        """Let a suspended job run again."""
        return await self._set_suspend(job, suspend=False)

    async def cancel(self, job: JobReference) -> Job:
        """Ask the operator to fail the job and stop its pods, whose logs are kept."""
        found = await self._unfinished(job)
        if not found.kind.is_ours(found.stored):
            raise UserError(f"{title(found.stored)} is managed by {found.policy.managed_by}")
        return await self._patch(found, annotations={CANCEL: "true"})

    async def rerun(self, job: JobReference, name: str | None = None) -> Job:
        """Submit a copy of a job and its code, by default under its name with a new suffix."""
        found = await self.resolve(job)
        documents = await copy_of(self.cluster, found, name)
        [created] = await self.submit_all(manifests.check([("the copy", documents)], self._kinds))
        return created

    async def delete(self, job: JobReference) -> Job:
        """Delete a job with its pods, their logs and its code. Return it as it last was."""
        stored = await self.get(job)
        namespace, name = stored.key
        with contextlib.suppress(NotFound, Conflict):
            await self.cluster.delete(
                type(stored), name, namespace, uid=stored.metadata.uid, propagation="Background"
            )
        return stored

    async def watch(
        self,
        show: Callable[[list[JobSummary]], None],
        selector: str = "",
        *,
        states: Collection[str] = (),
        all_namespaces: bool = False,
    ) -> None:
        """Call `show` with what `list` returns, and then with each change, until cancelled."""
        await self.listing(selector, states, all_namespaces=all_namespaces).watch(show)

    async def list(
        self, selector: str = "", *, states: Collection[str] = (), all_namespaces: bool = False
    ) -> builtins.list[JobSummary]:
        """Return the jobs that match a label selector and are in any of `states`."""
        return await self.listing(selector, states, all_namespaces=all_namespaces).once()

    def listing(
        self, selector: str = "", states: Collection[str] = (), *, all_namespaces: bool = False
    ) -> Listing:
        """For the commands: return what `list` and `watch` read from."""
        try:
            labels = LabelSelector.parse(selector)
        except ValueError as error:
            raise UserError(str(error)) from None
        namespace = "" if all_namespaces else self.namespace
        states = [states] if isinstance(states, str) else states
        return Listing(self.cluster, self._kinds, namespace, labels, states, self.warn)

    def _check(self, job: Submission) -> manifests.Manifests:
        if isinstance(job, Script):
            return script_job.build(job)[0]
        if isinstance(job, Job):
            resource = job.resource_type
            job = {"apiVersion": resource.api_version, "kind": resource.kind, **job.to_wire()}
        if isinstance(job, Mapping):
            return manifests.check([("the manifest", [manifests.as_json(job)])], self._kinds)
        if Path(job).suffix == ".py":
            raise UserError(f"{job} is no manifest: submit Script({str(job)!r}, image=...)")
        return manifests.load(Path(job), self._kinds)

    async def _set_suspend(self, job: JobReference, *, suspend: bool) -> Job:
        found = await self._unfinished(job)
        if in_kueue(found):
            raise UserError(
                f"{title(found.stored)} is in a Kueue queue, and Kueue would undo that: "
                f"set spec.active of its Workload to {str(not suspend).lower()} instead"
            )
        return await self._patch(found, spec=found.stored.suspension(suspend))

    async def _unfinished(self, job: JobReference) -> ResolvedJob:
        found = await self.resolve(job)
        if ending := found.stored.status.ending:
            raise UserError(f"{title(found.stored)} has already {ending.type.lower()}")
        return found

    async def _patch(
        self,
        job: ResolvedJob,
        annotations: Mapping[str, str] | None = None,
        spec: Mapping[str, Any] | None = None,
    ) -> Job:
        metadata = {"uid": job.stored.metadata.uid, "annotations": annotations or {}}
        patch = {"metadata": metadata, "spec": spec or {}}
        patched: Job = await self.cluster.patch(job.kind.model, job.name, patch, job.namespace)
        return patched
