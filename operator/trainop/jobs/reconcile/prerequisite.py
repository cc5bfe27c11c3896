"""Creates what a job's pods need first, where the operator has no permission to watch it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from kubeloop import ApiError, Controller, Event, Forbidden, Manager, Resource, backoff
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.inputs import GangStatus
from trainop.jobs.reconcile.companion import Companion
from trainop_api import Waiting, WaitingReason

LONGEST_RETRY_SECONDS = 30


class _Outcome(NamedTuple):
    """How the last try went."""

    version: Hashable
    refusal: Waiting | None = None
    failures: int = 0
    retry_at: datetime | None = None


class Prerequisite(Companion, ABC):
    """Holds a job's pods until `create` has succeeded, and shows why it has not.

    With no watch, nothing tells that a permission was granted, so a refusal is tried again.
    """

    def __init__(self, manager: Manager, jobs: Controller[Any]) -> None:
        self.client, self._now, self._jobs = manager.client, manager.now, jobs
        self._outcomes: dict[str, _Outcome] = {}
        jobs.cache.on_change(self._forget_deleted)

    @abstractmethod
    def version(self, job: ResolvedJob[Any]) -> Hashable | None:
        """Return a value that changes when `create` is due again, or `None` if it never is."""

    @abstractmethod
    async def create(self, job: ResolvedJob[Any]) -> Waiting | None:
        """Create the objects unless they exist. Return why that was refused, if it was."""

    def gang_status(self, job: ResolvedJob, pods: Sequence[Pod]) -> GangStatus | None:
        if (version := self._wanted_version(job)) is None:
            return None
        last = self._outcomes.get(job.stored.metadata.uid)
        if last is None or last.version != version:
            return None if pods else GangStatus(hold_pods=True)
        is_complete = len(pods) >= job.size  # Then it has what it needs, and only we cannot tell.
        if last.refusal and not is_complete:
            return GangStatus(hold_pods=True, waiting=last.refusal)
        return None

    async def sync(self, job: ResolvedJob, pods: Sequence[Pod], *, wanted: bool) -> None:
        if not wanted or (version := self._wanted_version(job)) is None:
            return
        key, uid = job.stored.key, job.stored.metadata.uid
        last = self._outcomes.get(uid)
        if last and last.version == version:
            if last.retry_at is None:
                return
            if (left := (last.retry_at - self._now()).total_seconds()) > 0:
                self._jobs.enqueue(key, after=left)
                return
        outcome = _Outcome(version)
        if refusal := await self.create(job):
            failures = last.failures if last else 0
            wait = timedelta(seconds=backoff(failures, first=1, longest=LONGEST_RETRY_SECONDS))
            outcome = _Outcome(version, refusal, failures + 1, self._now() + wait)
            if not (last and last.refusal == refusal):
                self._jobs.record(job.stored, Event(refusal.reason, refusal.message, warning=True))
        if self._jobs.cache.get(key) is not None:
            self._outcomes[uid] = outcome
            self._jobs.enqueue(key)

    def _wanted_version(self, job: ResolvedJob) -> Hashable | None:
        return None if job.obstacle or job.blocker else self.version(job)

    def _forget_deleted(self, old: Resource | None, new: Resource | None) -> None:
        if old and (new is None or new.metadata.uid != old.metadata.uid):
            self._outcomes.pop(old.metadata.uid, None)


def owned_by(job: ResolvedJob, body: dict[str, Any]) -> dict[str, Any]:
    """Return the object in the job's namespace, to be deleted with the job."""
    added = {"namespace": job.namespace, "ownerReferences": [job.stored.owner_reference()]}
    return {**body, "metadata": {**body["metadata"], **added}}


def lacks_permission(error: ApiError) -> bool:
    """Tell a refusal by RBAC from one by a quota or a webhook, which has the same code."""
    return isinstance(error, Forbidden) and any(
        words in error.message for words in (" cannot ", "attempting to grant RBAC permissions")
    )


def refused(what: str, why: str) -> Waiting:
    return Waiting(reason=WaitingReason.POD_REFUSED, message=f"{what} was refused: {why}")
