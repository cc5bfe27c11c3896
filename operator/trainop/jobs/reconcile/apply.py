"""Carries out a plan. Nothing else in the engine writes a pod, a service or a job's deletion."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from kubeloop import (
    AlreadyExists,
    ApiError,
    Client,
    Conflict,
    Controller,
    Event,
    Forbidden,
    Invalid,
    KubeError,
    NotFound,
    ObjectMeta,
    Owned,
    for_each,
)
from trainop.jobs.model.labels import OPERATOR_NAME
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.resolve import Replica, ResolvedJob
from trainop.jobs.model.settings import Settings
from trainop.jobs.planner.plan import STOPPED_DEADLINE, Plan
from trainop.jobs.reconcile.adoption import Claim, claim
from trainop.jobs.reconcile.companion import Companion
from trainop.jobs.reconcile.errors import LabelsRemoved
from trainop.jobs.render.children import build_pod, build_service, replica_labels, service_labels
from trainop.jobs.render.events import child_events
from trainop.jobs.render.node_avoidance import nodes_to_avoid
from trainop_api import Waiting, WaitingReason


class NameTaken(ApiError):
    """Another object has the name that a replica needs."""

    code, reason = 409, "NameTaken"


@dataclass
class Created:
    """How one batch went."""

    pods: list[str] = field(default_factory=list)
    services: list[str] = field(default_factory=list)
    found: bool = False
    """Some existed already, so the cache is behind."""
    refusal: Waiting | None = None
    passing: bool = False
    """The refusal is of a sort that tends to go away by itself."""
    event: Event | None = None
    labels_removed: bool = False


@dataclass(frozen=True)
class Writer:
    client: Client
    jobs: Controller[Any]
    pods: Owned[Pod]
    services: Owned[Service]
    settings: Settings
    companions: Sequence[Companion]

    async def remove(self, job: ResolvedJob, plan: Plan) -> list[KubeError]:
        """Stop and delete all that the plan says, and return the errors met on the way."""
        failed = await for_each(plan.stop_pods, lambda pod: self._stop(job, pod))
        errors = [error for _, error in failed]
        errors += await self._delete(job, self.pods, plan.delete_pods)
        errors += await self._delete(job, self.services, plan.delete_services)
        errors += await self._delete(job, self.pods, plan.force_delete_pods, grace_seconds=0)
        if plan.delete_job:
            errors += await self._delete_job(job)
        return errors

    async def create(self, job: ResolvedJob, plan: Plan) -> Created:
        """Create a batch. A service precedes its pod, lest a look-up fail and that be cached."""
        created = Created()
        number = (plan.status.attempt and plan.status.attempt.number) or 0
        avoid = nodes_to_avoid(job.failure_policy, plan.status)

        def pod(replica: Replica) -> dict[str, Any]:
            body = build_pod(job, replica, self.settings, attempt=number, avoid=avoid)
            for companion in self.companions:
                companion.decorate(job, replica, body)
            return body

        created.services, unserved = await self._create(
            job, self.services, plan.create_services, lambda r: build_service(job, r), created
        )
        ready = [each for each in plan.create_pods if job.service_name(each) not in unserved]
        created.pods, _ = await self._create(job, self.pods, ready, pod, created)
        return created

    async def find_any(self, job: ResolvedJob, replicas: Sequence[Replica]) -> bool:
        """Tell whether a pod that the cache lacks exists after all, and is the job's again."""
        found = False

        async def look(replica: Replica) -> None:
            nonlocal found
            with suppress(NotFound, NameTaken):
                await self._claim(job, self.pods, replica)
                found = True

        for _, error in await for_each(replicas, look, give_up=True):
            raise error
        return found

    async def _create(
        self,
        job: ResolvedJob,
        children: Owned[Any],
        replicas: Sequence[Replica],
        build: Callable[[Replica], dict[str, Any]],
        created: Created,
    ) -> tuple[list[str], set[str]]:
        """Return the names that were created, and those that still do not exist."""
        made, absent = set(), {replica.name for replica in replicas}

        async def create(replica: Replica) -> None:
            try:
                child = await children.create(build(replica), owner=job.stored)
                if not _is_tracked(job, child.metadata):
                    await self._recover(job, children, replica, child)
                made.add(replica.name)
            except AlreadyExists:
                await self._claim(job, children, replica)
                created.found = True
            absent.discard(replica.name)

        failures = await for_each(replicas, create, give_up=True)
        if failures and created.refusal is None:
            _note_refusal(created, children.cache.model.resource_type.kind, *failures[0])
        return [replica.name for replica in replicas if replica.name in made], absent

    async def _recover(
        self, job: ResolvedJob, children: Owned[Any], replica: Replica, child: Pod | Service
    ) -> None:
        """Label a new child again. If that is undone too, delete it, as nothing would stop it."""
        try:
            await self._claim(job, children, replica)
        except (LabelsRemoved, NameTaken):
            await children.delete(child)
            raise _labels_removed(child.metadata.name) from None

    async def _claim(self, job: ResolvedJob, children: Owned[Any], replica: Replica) -> None:
        """Make the existing object of the replica's name visible as the job's, or raise."""
        model = children.cache.model
        labels = (replica_labels if children is self.pods else service_labels)(job, replica)
        meta = (await self.client.get(model, replica.name, job.namespace)).metadata
        patch: dict[str, Any] = {"resourceVersion": meta.resource_version}
        match claim(meta, job.stored.metadata.uid, labels):
            case Claim.OURS:
                return
            case Claim.RELABEL:
                patch["labels"] = labels
            case Claim.ADOPT:
                await self._confirm_alive(job)
                patch["ownerReferences"] = [job.stored.owner_reference()]
            case Claim.TAKEN:
                owner, noun = meta.controller, model.resource_type.kind.lower()
                whose = f"the {owner.kind} {owner.name} ({owner.uid})" if owner else "no job"
                message = f"a {noun} of that name exists, and belongs to {whose}"
                raise NameTaken(message)
        patched = await self.client.patch(
            model, replica.name, {"metadata": patch}, job.namespace, type="strategic"
        )
        if not _is_tracked(job, patched.metadata):
            raise _labels_removed(replica.name)

    async def _confirm_alive(self, job: ResolvedJob) -> None:
        """A job that is being deleted with its pods orphaned must not take them back."""
        meta = (await self.client.get(job.kind.model, job.name, job.namespace)).metadata
        if meta.uid != job.stored.metadata.uid or meta.deletion_timestamp:
            raise Conflict(f"{job.stored.key} is being deleted")

    async def _stop(self, job: ResolvedJob, pod: Pod) -> None:
        try:
            await self.pods.patch(pod, {"spec": {"activeDeadlineSeconds": STOPPED_DEADLINE}})
        except (NotFound, Conflict):
            pass
        except ApiError as error:
            if not isinstance(error, Forbidden | Invalid) and error.code != 400:
                raise
            await self.pods.delete(pod)
            message = (
                f"Deleted pod {pod.metadata.name}, which could not be stopped: {error.message}"
            )
            self.jobs.record(job.stored, Event("FailedStopPod", message, warning=True))

    async def _delete(
        self,
        job: ResolvedJob,
        children: Owned[Any],
        doomed: Sequence[Pod | Service],
        grace_seconds: int | None = None,
    ) -> list[KubeError]:
        deleted = []

        async def delete(child: Pod | Service) -> None:
            if await children.delete(child, grace_seconds=grace_seconds):
                deleted.append(child.metadata.name)

        errors = [error for _, error in await for_each(doomed, delete)]
        kind = children.cache.model.resource_type.kind
        events = child_events(
            "Delete" if grace_seconds is None else "ForceDelete", kind, sorted(deleted)
        )
        events += [Event(f"FailedDelete{kind}", f"Error deleting: {e}", True) for e in errors[:1]]
        for event in events:
            self.jobs.record(job.stored, event)
        return errors

    async def _delete_job(self, job: ResolvedJob) -> list[KubeError]:
        uid = job.stored.metadata.uid
        try:
            await self.client.delete(
                job.kind.model, job.name, job.namespace, uid=uid, propagation="Background"
            )
        except (NotFound, Conflict):
            return []
        except ApiError as error:
            self.jobs.record(job.stored, Event("FailedDeleteJob", f"Error deleting: {error}", True))
            return [error]
        self.jobs.record(job.stored, Event("SuccessfulDeleteJob", f"Deleted job: {job.name}"))
        return []


def _is_tracked(job: ResolvedJob, child: ObjectMeta) -> bool:
    """Tell whether the cache will show this as a child of the job."""
    owner = child.controller
    return OPERATOR_NAME in child.labels and bool(owner and owner.uid == job.stored.metadata.uid)


def _labels_removed(name: str) -> LabelsRemoved:
    return LabelsRemoved(
        f"a mutating webhook or policy removes the label {OPERATOR_NAME} or the owner reference "
        f"from {name}, so the operator cannot watch it: exempt this job's pods and services"
    )


def _note_refusal(created: Created, kind: str, replica: Replica, error: KubeError) -> None:
    taken = isinstance(error, NameTaken)
    said = error.message if isinstance(error, ApiError) else str(error)
    reason = WaitingReason.NAME_TAKEN if taken else WaitingReason.POD_REFUSED
    created.refusal = Waiting(reason=reason.value, message=f"{replica.name}: {said}")
    created.passing = not taken and getattr(error, "code", None) not in (400, 403, 413, 422)
    created.labels_removed = isinstance(error, LabelsRemoved)
    created.event = Event(f"FailedCreate{kind}", f"Error creating: {said}", warning=True)
