"""Pauses all jobs of a kind while its CRD would prune their status.

Training Operator's CRDs lack the fields in which we count restarts and record attempts. A job run
on one, as after a GitOps revert, would forget each failure at once and so restart for ever.
"""

import asyncio
import contextlib
import logging

from kubeloop import Client, Controller, Event
from trainop.jobs.model.kind import Kind
from trainop.jobs.reconcile.context import ReconcileContext
from trainop.jobs.reconcile.status_schemas import StatusSchemas
from trainop_api import Job

log = logging.getLogger(__name__)

RECHECK_SECONDS = 3


class CrdGuard:
    """Checks the CRD at the start and whenever it may have changed. Each status write does too."""

    def __init__(
        self, client: Client, kind: Kind, jobs: Controller[Job], schemas: StatusSchemas
    ) -> None:
        self._client, self._jobs, self._schemas = client, jobs, schemas
        self._model = jobs.cache.model
        resource = self._model.resource_type
        self.crd = f"{resource.plural}.{resource.group}"
        # A kind with references has several CRDs, which must be installed in order.
        how = "--apply" if kind.references else "| kubectl apply -f -"
        self.advice = (
            f"The CRD {self.crd} is not trainop's and drops fields of the status, so no "
            f"{resource.kind} is started, restarted or finished. Apply ours: python -m operator "
            f"crd --enable-scheme={resource.kind} {how}"
        )
        self.outdated = False
        self._write_was_pruned = False
        self._check_wanted, self._checked = asyncio.Event(), asyncio.Event()
        if schemas.has_read(self._model):
            self._finish_check()
        else:
            self._check_wanted.set()
        # The API server ends a kind's watches when its CRD changes.
        jobs.cache.on_reconnect(self._crd_may_have_changed)

    async def read_unpruned(self, context: ReconcileContext) -> Job | None:
        """Return the job with its whole status, or `None` if the wrong CRD is installed."""
        job, runtime = context.cached, context.runtime
        if not job.status.ending:
            await self._checked.wait()
            if self.outdated:
                runtime.pruned_version = job.metadata.resource_version
                context.warn_once([Event("CrdOutdated", self.advice, warning=True)])
                return None
        if runtime.pruned_version != job.metadata.resource_version:
            return job
        # The right CRD is back. etcd may still hold the fields that the wrong one hid from the
        # cache, and no watch event will bring them, since the object itself has not changed.
        return await self._client.get(self._model, job.key.name, job.key.namespace)

    def record_pruned_write(self) -> None:
        """Pause the jobs, because the reply to a status write lacked fields that were sent."""
        self._write_was_pruned = True
        self._set_outdated(True)

    async def run(self) -> None:
        """Check the CRD whenever asked. While it is wrong, also poll, as its schema can lag."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_SECONDS if self.outdated else None):
                    await self._check_wanted.wait()
            self._check_wanted.clear()
            await self._schemas.read(self._model)
            self._finish_check()

    def _crd_may_have_changed(self) -> None:
        self._write_was_pruned = False
        self._checked.clear()
        self._check_wanted.set()

    def _finish_check(self) -> None:
        self._set_outdated(self._write_was_pruned or self._schemas.prunes_status(self._model))
        self._checked.set()

    def _set_outdated(self, outdated: bool) -> None:
        if outdated == self.outdated:
            return
        self.outdated = outdated
        if outdated:
            log.error(self.advice)
        else:
            log.info("The CRD %s keeps the whole status again, so its jobs go on", self.crd)
        for job in self._jobs.cache.all():
            self._jobs.enqueue(job.key)
