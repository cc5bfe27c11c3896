"""Tells PyTorch workers that their master has an address. `kinds/master_address.py` says why."""

from collections.abc import Sequence
from typing import Any

from kubeloop import ApiError, Controller, Event, Key, Manager, for_each
from trainop.jobs import Kind, Replica, ResolvedJob
from trainop.jobs.model.labels import ANY_JOB
from trainop.jobs.model.objects import Pod
from trainop.jobs.reconcile.annotate import annotate
from trainop.jobs.reconcile.companion import Companion
from trainop.kinds import master_wait
from trainop.kinds.master_address import announcement, hold_if_early, master_name, workers_to_tell
from trainop_api import Job

_REFUSED = (400, 403, 422)


def announcers(manager: Manager, kind: Kind, jobs: Controller[Any]) -> Sequence[Companion]:
    """Return the companion for a kind whose workers wait for a master, and none for any other."""
    waits = kind.waits_for_leader == master_wait.CONTAINER
    return [MasterAnnouncer(manager, jobs)] if waits else []


class MasterAnnouncer(Companion):
    """Holds the workers that are created early, and patches each once the master has an address."""

    def __init__(self, manager: Manager, jobs: Controller[Any]) -> None:
        self._client, self._jobs = manager.client, jobs
        self._pods = manager.cache(Pod, labels=ANY_JOB)  # The engine's own, so no further watch.
        self._refused: set[str] = set()
        """The UIDs of jobs whose pods may not be patched. Their later workers are not held."""
        jobs.cache.on_change(self._forget_deleted)

    def decorate(self, job: ResolvedJob, replica: Replica, pod: dict[str, Any]) -> None:
        if job.stored.metadata.uid not in self._refused:
            hold_if_early(job, self._master(job), pod)

    async def sync(self, job: ResolvedJob, pods: Sequence[Pod], *, wanted: bool) -> None:
        master = self._master(job) if wanted else None
        if master is None or job.stored.metadata.uid in self._refused:
            return
        if workers := workers_to_tell(job, master, pods):
            await self._announce(job, master, workers)

    async def _announce(self, job: ResolvedJob, master: Pod, workers: Sequence[Pod]) -> None:
        """Patch the workers. A refusal is final and no error, since they go on by themselves."""
        failures = await for_each(
            workers,
            lambda pod: annotate(self._client, pod, announcement(master, pod)),
            give_up=True,
        )
        for pod, error in failures:
            if not (isinstance(error, ApiError) and error.code in _REFUSED):
                raise error
            self._refused.add(job.stored.metadata.uid)
            message = (
                f"Workers may start late, as pod {pod.metadata.name} could not be told "
                f"that the master has an address: {error.message}"
            )
            self._jobs.record(job.stored, Event("FailedAnnotatePod", message, warning=True))
            return

    def _master(self, job: ResolvedJob) -> Pod | None:
        return self._pods.get(Key(job.namespace, master_name(job)))

    def _forget_deleted(self, old: Job | None, new: Job | None) -> None:
        if old and new is None:
            self._refused.discard(old.metadata.uid)
