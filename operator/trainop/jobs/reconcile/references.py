"""Reads the object that a job names, such as its runtime, and saves what it needs of that."""

from kubeloop import Client, NotFound
from trainop.jobs.model.kind import Kind
from trainop.jobs.reconcile.context import ReconcileContext
from trainop_api import Job

RETRY_SECONDS = 3


async def with_reference(client: Client, context: ReconcileContext, kind: Kind, job: Job) -> Job:
    """Return the job as it is stored once its status has what the kind wants of its reference.

    A job reads that about once, which is cheaper than a watch and is never out of date. So one that
    is missing or unusable is asked for again after a while.
    """
    if job.status.ending or (reference := kind.reference(job)) is None:
        return job
    namespace, name = reference.key
    try:
        found = await client.get(reference.model, name, namespace)
    except (NotFound, ValueError):  # The second is for a name that no object can have.
        pass
    else:
        job = await context.jobs.set_status(job, kind.with_reference(job, found))
    if kind.reference(job):
        context.run_again_in(RETRY_SECONDS, urgent=False)
    return job
