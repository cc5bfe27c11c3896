"""Shows on a job that its pods are not being created, while the requests for them still hang."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from trainop.jobs.planner.inputs import CreateFailure
from trainop.jobs.reconcile.children import BatchResult
from trainop.jobs.reconcile.context import ReconcileContext
from trainop.jobs.reconcile.status_writer import save_waiting
from trainop_api import Waiting, WaitingReason

SHOWN_AFTER_SECONDS = 5


@asynccontextmanager
async def reporting_silence(context: ReconcileContext, batch: BatchResult) -> AsyncIterator[None]:
    """Write `status.waiting` if no request of the batch is answered for a while.

    The requests are left to go on, since an admission webhook may take up to 30 s and succeed.
    """
    async with asyncio.TaskGroup() as tasks:
        report = tasks.create_task(_report_when_silent(context, batch))
        yield
        report.cancel()


async def _report_when_silent(context: ReconcileContext, batch: BatchResult) -> None:
    answers, silent_for = batch.answers, 0
    while silent_for < SHOWN_AFTER_SECONDS:
        await asyncio.sleep(1)
        answers, silent_for = batch.answers, (silent_for + 1) * (answers == batch.answers)
    job = context.jobs.cache.get(context.cached.key)
    if job is None or job.metadata.uid != context.cached.metadata.uid or job.status.waiting:
        return
    reason, now = WaitingReason.POD_REFUSED.value, context.now().replace(microsecond=0)
    message = (
        f"the API server has not answered a request to create a pod or service for "
        f"{SHOWN_AFTER_SECONDS} s: look for an admission webhook that hangs"
    )
    waiting = Waiting(reason=reason, message=message, since=now)
    context.runtime.creates.failure = CreateFailure(waiting, now)
    await save_waiting(context, job, waiting)
