"""Lets the launcher of a job over Exec run commands in that job's workers, and in no other pod."""

from collections.abc import Hashable
from typing import Any

from kubeloop import AlreadyExists, ApiError, Untyped
from trainop.jobs.reconcile.adoption import NameTaken
from trainop.jobs.reconcile.prerequisite import Prerequisite, lacks_permission, owned_by, refused
from trainop.kinds.mpi.kubectl_exec import access, own_account
from trainop.kinds.mpi.spec import Resolved, uses_ssh, worker_count
from trainop_api import Waiting, WaitingReason

_RBAC = "rbac.authorization.k8s.io"

ROLE = "mpi-exec"
RULES = [
    {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["create", "get"]},
    # RBAC lets an account grant only what it has itself.
    {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]},
    {
        "apiGroups": [_RBAC],
        "resources": ["rolebindings", "roles"],
        "verbs": ["create", "get", "patch"],
    },
]


class ServiceAccount(Untyped, plural="serviceaccounts"):
    pass


class Role(Untyped, group=_RBAC, plural="roles"):
    pass


class RoleBinding(Untyped, group=_RBAC, plural="rolebindings"):
    pass


class ExecAccess(Prerequisite):
    def version(self, job: Resolved) -> Hashable | None:
        if uses_ssh(job.stored):
            return None
        attempt = job.stored.status.attempt
        return (attempt and attempt.number) or 0, own_account(job), worker_count(job)

    async def create(self, job: Resolved) -> Waiting | None:
        for model, body in zip((ServiceAccount, Role, RoleBinding), access(job), strict=True):
            what = f"the {model.resource_type.kind} {body['metadata']['name']}"
            try:
                await self._create_or_update(job, model, body)
            except NameTaken:
                message = f"{what} exists and does not belong to this job"
                return Waiting(reason=WaitingReason.NAME_TAKEN, message=message)
            except ApiError as error:
                if not lacks_permission(error):
                    return refused(what, error.message)
                if not own_account(job):  # Otherwise, whoever made the account grants it access.
                    return _missing_permission(job, what)
        return None

    async def _create_or_update(
        self, job: Resolved, model: type[Untyped], body: dict[str, Any]
    ) -> None:
        name = body["metadata"]["name"]
        try:
            await self.client.create(model, owned_by(job, body))
            return
        except AlreadyExists:
            found = await self.client.get(model, name, job.namespace)
        if not job.stored.controls(found):
            # Any account will do, except one that is about to go with an earlier job of this name.
            owner = found.metadata.controller
            if model is ServiceAccount and not (owner and owner.name == job.name):
                return
            raise NameTaken(name)
        wanted = {field: value for field, value in body.items() if field != "metadata"}
        if any(found.get(field) != value for field, value in wanted.items()):
            guard = {"resourceVersion": found.metadata.resource_version}
            await self.client.patch(model, name, {**wanted, "metadata": guard}, job.namespace)


def _missing_permission(job: Resolved, what: str) -> Waiting:
    message = (
        f"the operator may not create {what}, which a launcher needs for kubectl exec. Bind the "
        f"role trainop-{ROLE} to it in the namespace {job.namespace}, or give the Launcher a "
        "serviceAccountName that may get pods and create pods/exec"
    )
    return Waiting(reason=WaitingReason.MISSING_PERMISSION, message=message)
