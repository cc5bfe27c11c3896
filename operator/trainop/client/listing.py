"""Lists the jobs of every kind, once or with a watch."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Self

from kubeloop import Client, Forbidden, LabelSelector, Manager, NotFound
from trainop.errors import UserError
from trainop.jobs import Kind, resolve_job
from trainop.scheduling.gpus import gpus_of_job
from trainop_api import Job

STATES = ("New", "Created", "Running", "Restarting", "Suspended", "Succeeded", "Failed")

_NO_JOB = {"metadata.name": "-"}
"""Selects nothing, for a list that only finds out which kinds the user may read."""


@dataclass(frozen=True, slots=True)
class JobSummary:
    """One row of `trainop list`."""

    kind: str
    namespace: str
    name: str
    state: str
    """New until an operator has seen the job. In a watch it can also be Deleted."""
    ready_replicas: int
    wanted_replicas: int
    restarts: int
    gpus: int
    """What all its pods ask for, whether or not they run."""
    created_at: datetime | None
    reason: str | None
    """Why it waits, or why it failed."""

    @classmethod
    def of(cls, kind: Kind, stored: Job, *, deleted: bool = False) -> Self:
        job, status = resolve_job(kind, stored), stored.status
        return cls(
            kind=kind.name,
            namespace=job.namespace,
            name=job.name,
            state="Deleted" if deleted else status.state or "New",
            ready_replicas=status.ready_replicas or 0,
            wanted_replicas=job.size,
            restarts=status.restarts or 0,
            gpus=gpus_of_job(job),
            created_at=job.created_at,
            reason=status.current_reason,
        )


@dataclass(frozen=True)
class Listing:
    """The jobs that a user asks for. An empty `namespace` means all."""

    client: Client
    kinds: Sequence[Kind]
    namespace: str
    selector: LabelSelector
    states: Collection[str]
    warn: Callable[[str], None]

    def __post_init__(self) -> None:
        for state in self.states:
            if state.title() not in STATES:
                raise UserError(f"{state!r} is not a state: choose among {', '.join(STATES)}")

    async def once(self) -> list[JobSummary]:
        """Return the jobs by namespace, the oldest first."""
        rows = [JobSummary.of(kind, job) for kind, job in await self.jobs()]
        return sorted(filter(self._has_state, rows), key=_position)

    async def jobs(self) -> list[tuple[Kind, Job]]:
        """Return the jobs that the selector matches, as they are stored."""
        return [(kind, job) for kind, jobs in (await self._read()).items() for job in jobs]

    async def check(self) -> None:
        """Raise an error unless some kind of job can be listed."""
        await replace(self, warn=lambda _: None)._read(fields=_NO_JOB)

    async def watch(self, show: Callable[[list[JobSummary]], None]) -> None:
        """Call `show` with all jobs, and then with each whose row changes, until cancelled.

        A job that leaves the states that were asked for is shown one last time.
        """
        shown: dict[str, JobSummary] = {}
        is_synced = False

        def changed(kind: Kind, old: Job | None, new: Job | None) -> None:
            if (job := new or old) is None:
                return
            row, before = (
                JobSummary.of(kind, job, deleted=not new),
                shown.pop(job.metadata.uid, None),
            )
            if is_wanted := bool(new) and self._has_state(row):
                shown[job.metadata.uid] = row
            if is_synced and row != before and (is_wanted or before):
                show([row])

        async with self._caches(changed):
            show(sorted(shown.values(), key=_position))
            is_synced = True
            await asyncio.Future()

    @contextlib.asynccontextmanager
    async def _caches(
        self, listener: Callable[[Kind, Job | None, Job | None], None]
    ) -> AsyncIterator[None]:
        manager = Manager(self.client, namespaces=[self.namespace] if self.namespace else [])
        for kind in await self._read(fields=_NO_JOB):
            cache = manager.cache(kind.model, labels=self.selector)
            cache.on_change(partial(listener, kind))
        async with manager.running():
            yield

    async def _read(self, fields: dict[str, str] | None = None) -> dict[Kind, list[Job]]:
        """List each kind that the cluster serves, and warn of those that the user may not list."""
        lists = (
            self.client.list(k.model, self.namespace, self.selector, fields, allow_stale=True)
            for k in self.kinds
        )
        results = await asyncio.gather(*lists, return_exceptions=True)
        found, forbidden = {}, {}
        for kind, result in zip(self.kinds, results, strict=True):
            if isinstance(result, Forbidden):
                forbidden[kind.model.resource_type.plural] = result
            elif isinstance(result, ValueError):
                raise UserError(str(result))
            elif not isinstance(result, BaseException):
                found[kind] = result
            elif not isinstance(result, NotFound):
                raise result
        if not found:
            not_installed = UserError(f"{self.client.server} has no CRD of any kind of job")
            raise next(iter(forbidden.values()), not_installed)
        if forbidden:
            self.warn(f"you have no permission to list {', '.join(forbidden)}")
        return found

    def _has_state(self, row: JobSummary) -> bool:
        return not self.states or row.state in map(str.title, self.states)


def _position(row: JobSummary) -> tuple[str, float, str]:
    return row.namespace, row.created_at.timestamp() if row.created_at else 0, row.name
