"""Creates the PersistentVolumeClaims that a job's kind asks for, before any of its pods."""

from collections.abc import Hashable, Sequence
from typing import Any

from kubeloop import AlreadyExists, ApiError, Controller, Manager, Resource
from trainop.jobs import Kind, ResolvedJob
from trainop.jobs.reconcile.companion import Companion
from trainop.jobs.reconcile.prerequisite import Prerequisite, lacks_permission, owned_by, refused
from trainop_api import Waiting, WaitingReason

ROLE = "claims"
RULES = [{"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["create", "get"]}]


class PersistentVolumeClaim(Resource, plural="persistentvolumeclaims"):
    pass


def claim_companions(manager: Manager, kind: Kind, jobs: Controller[Any]) -> Sequence[Companion]:
    """Return the companion for a kind that can have claims, and none for any other."""
    return [] if type(kind).claims is Kind.claims else [Claims(manager, jobs)]


class Claims(Prerequisite):
    def version(self, job: ResolvedJob) -> Hashable | None:
        return tuple(claim["metadata"]["name"] for claim, _ in job.kind.claims(job)) or None

    async def create(self, job: ResolvedJob) -> Waiting | None:
        for claim, is_owned in job.kind.claims(job):
            what = f"the PersistentVolumeClaim {claim['metadata']['name']}"
            try:
                if not await self._create(job, owned_by(job, claim) if is_owned else claim):
                    message = f"{what} is being deleted, or belongs to something else"
                    return Waiting(reason=WaitingReason.NAME_TAKEN, message=message)
            except ApiError as error:
                if not lacks_permission(error):
                    return refused(what, error.message)
                message = (
                    f"the operator may not create {what}. "
                    f"Bind the role trainop-{ROLE} to it in the namespace {job.namespace}"
                )
                return Waiting(reason=WaitingReason.MISSING_PERMISSION, message=message)
        return None

    async def _create(self, job: ResolvedJob, claim: dict[str, Any]) -> bool:
        """Tell whether the job may use the claim, as it may one that an earlier job retained."""
        try:
            found = await self.client.create(PersistentVolumeClaim, claim, job.namespace)
        except AlreadyExists:
            name = claim["metadata"]["name"]
            found = await self.client.get(PersistentVolumeClaim, name, job.namespace)
        is_foreign = found.metadata.controller and not job.stored.controls(found)
        return not (found.terminating or is_foreign)
