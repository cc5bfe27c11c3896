"""Deletes the pods and services of a job that is gone, as a cluster's garbage collector would."""

import contextlib
from collections.abc import Iterable

from kubeloop import KubeError, Manager, NotFound, OwnerReference, Resource
from trainop.jobs.model.objects import Service
from trainop.local.objects import RawPod

_INTERVAL = 0.5


def collect_garbage(manager: Manager, job_models: Iterable[type[Resource]]) -> None:
    """Add a periodic task to `manager` that deletes the children of deleted jobs."""
    jobs = {model.resource_type.kind: (model, manager.cache(model)) for model in job_models}
    pods, services = manager.cache(RawPod), manager.cache(Service)

    async def is_gone(owner: OwnerReference, child: Resource) -> bool:
        model, cache = jobs[owner.kind]
        cached = cache.get(child.key._replace(name=owner.name))
        if cached and cached.metadata.uid == owner.uid:
            return False
        # A cache may lag, so confirm with the API server.
        with contextlib.suppress(NotFound):
            job = await manager.client.get(model, owner.name, child.metadata.namespace)
            return job.metadata.uid != owner.uid
        return True

    async def collect(child: Resource) -> None:
        metadata = child.metadata
        owner = metadata.controller
        if owner and owner.kind in jobs and not child.terminating:
            with contextlib.suppress(KubeError):
                if await is_gone(owner, child):
                    await manager.client.delete(
                        type(child), metadata.name, metadata.namespace, uid=metadata.uid
                    )

    async def sweep() -> None:
        for child in (*pods.all(), *services.all()):
            await collect(child)

    manager.task(sweep, every=_INTERVAL)
