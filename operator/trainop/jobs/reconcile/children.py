"""Creates, stops and deletes a job's pods and services."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic_core import to_json

from kubeloop import (
    AlreadyExists,
    ApiError,
    Client,
    Conflict,
    Event,
    Forbidden,
    Invalid,
    KubeError,
    NotFound,
    Owned,
    Resource,
    for_each,
)
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.roles import Replica
from trainop.jobs.model.settings import Settings
from trainop.jobs.planner.plan import STOPPED_DEADLINE, CreateReplicas, NewOrder
from trainop.jobs.reconcile.adoption import LabelsRemoved, NameTaken, is_watched, reclaim
from trainop.jobs.reconcile.companion import Companion
from trainop.jobs.reconcile.context import ReconcileContext
from trainop.jobs.render.children import build_pod, build_service, replica_labels, service_labels
from trainop.jobs.render.events import child_events
from trainop.jobs.render.supervisor import order_patch
from trainop_api import Waiting, WaitingReason

_REJECTED = (400, 403, 413, 422)
_CREATES_AT_ONCE = 32
_BYTES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class CreateError:
    """Why a pod or service could not be created, as the job's user is told."""

    waiting: Waiting
    event: Event
    transient: bool
    """It is the sort of error that goes away by itself, and not a rejection of this object."""
    labels_removed: bool

    @classmethod
    def of(cls, kind: str, replica: Replica, error: KubeError) -> Self:
        taken = isinstance(error, NameTaken)
        text = error.message if isinstance(error, ApiError) else str(error)
        reason = WaitingReason.NAME_TAKEN if taken else WaitingReason.POD_REFUSED
        return cls(
            Waiting(reason=reason.value, message=f"{replica.name}: {text}"),
            Event(f"FailedCreate{kind}", f"Error creating: {text}", warning=True),
            transient=not taken and getattr(error, "code", None) not in _REJECTED,
            labels_removed=isinstance(error, LabelsRemoved),
        )


@dataclass
class BatchResult:
    """The names that one batch created, and its first error."""

    pods: list[str] = field(default_factory=list)
    services: list[str] = field(default_factory=list)
    cache_is_behind: bool = False
    """Some of them existed already."""
    error: CreateError | None = None
    answers: int = 0
    """How many of its pods and services the API server has accepted so far."""


@dataclass(frozen=True)
class ChildWriter:
    client: Client
    pods: Owned[Pod]
    services: Owned[Service]
    settings: Settings
    companions: Sequence[Companion]

    async def create(self, job: ResolvedJob, batch: CreateReplicas, result: BatchResult) -> None:
        """Create a batch and fill in `result`. Create no pod whose service could not be created.

        If a peer looked the pod's name up before its service existed, DNS would cache the failure.
        """

        def pod(replica: Replica) -> dict[str, Any]:
            body = batch_pod(job, replica, self.settings, batch)
            for companion in self.companions:
                companion.decorate(job, replica, body)
            return body

        result.services, no_service = await self._create_all(
            job, self.services, batch.services, lambda each: build_service(job, each), result
        )
        ready = [each for each in batch.pods if job.service_name(each) not in no_service]
        result.pods, _ = await self._create_all(job, self.pods, ready, pod, result)

    async def reclaim_any(self, job: ResolvedJob, replicas: Sequence[Replica]) -> bool:
        """Take back the pods that exist although the cache lacks them. Tell if there were any."""
        found = False

        async def look_up(replica: Replica) -> None:
            nonlocal found
            with suppress(NotFound, NameTaken):
                await self._reclaim(job, self.pods, replica)
                found = True

        for _, error in await for_each(replicas, look_up, give_up=True):
            raise error
        return found

    async def give_orders(
        self, context: ReconcileContext, orders: Sequence[NewOrder]
    ) -> list[KubeError]:
        """Annotate pods with their orders. If that is rejected, have the job planned again."""

        async def give(each: NewOrder) -> None:
            with suppress(NotFound, Conflict):
                await self.pods.patch(
                    each.pod, order_patch(each.order, has_answered=each.has_answered)
                )

        errors = [error for _, error in await for_each(orders, give)]
        for error in errors:
            if isinstance(error, ApiError) and error.code in _REJECTED:
                context.runtime.orders_refused = error.message
                context.run_again_in(0)
                return []
        return errors

    async def stop_pods(self, context: ReconcileContext, pods: Sequence[Pod]) -> list[KubeError]:
        """Stop pods through their deadline, and delete any on which that patch is rejected."""

        async def stop(pod: Pod) -> None:
            try:
                await self.pods.patch(pod, {"spec": {"activeDeadlineSeconds": STOPPED_DEADLINE}})
            except (NotFound, Conflict):
                pass
            except ApiError as error:
                if not isinstance(error, Forbidden | Invalid) and error.code != 400:
                    raise
                await self.pods.delete(pod)
                name = pod.metadata.name
                message = f"Deleted pod {name}, which could not be stopped: {error.message}"
                context.emit(Event("FailedStopPod", message, warning=True))

        return [error for _, error in await for_each(pods, stop)]

    async def delete_pods(
        self, context: ReconcileContext, pods: Sequence[Pod], grace_seconds: int | None
    ) -> list[KubeError]:
        """Delete pods. A grace period of 0 forces them out, and `None` leaves them their own."""
        return await _delete_all(context, self.pods, pods, grace_seconds)

    async def delete_services(
        self, context: ReconcileContext, services: Sequence[Service]
    ) -> list[KubeError]:
        return await _delete_all(context, self.services, services, None)

    async def _create_all(
        self,
        job: ResolvedJob,
        children: Owned[Any],
        replicas: Sequence[Replica],
        build: Callable[[Replica], dict[str, Any]],
        result: BatchResult,
    ) -> tuple[list[str], set[str]]:
        """Return the names that were created, and those that still do not exist."""
        created, absent = set(), {replica.name for replica in replicas}

        async def create(replica: Replica) -> None:
            try:
                child = await children.create_metadata_only(build(replica), owner=job.stored)
                if not is_watched(job, child):
                    await self._relabel_or_delete(job, children, replica, child)
                created.add(replica.name)
            except AlreadyExists:
                await self._reclaim(job, children, replica)
                result.cache_is_behind = True
            absent.discard(replica.name)
            result.answers += 1

        failures = await for_each(replicas, create, at_once=_at_once(replicas), give_up=True)
        if failures and result.error is None:
            result.error = CreateError.of(children.cache.model.resource_type.kind, *failures[0])
        return [replica.name for replica in replicas if replica.name in created], absent

    async def _relabel_or_delete(
        self, job: ResolvedJob, children: Owned[Any], replica: Replica, child: Resource
    ) -> None:
        """Put back what a webhook removed from a new child. If it is removed again, delete it.

        We could not watch such a pod, so nothing would ever stop it.
        """
        try:
            await self._reclaim(job, children, replica)
        except (LabelsRemoved, NameTaken):
            await children.delete(child)
            raise LabelsRemoved.from_object(child.metadata.name) from None

    async def _reclaim(self, job: ResolvedJob, children: Owned[Any], replica: Replica) -> None:
        labels = (replica_labels if children is self.pods else service_labels)(job, replica)
        await reclaim(self.client, job, children.cache.model, replica.name, labels)


def batch_pod(
    job: ResolvedJob, replica: Replica, settings: Settings, batch: CreateReplicas
) -> dict[str, Any]:
    """Build one of the pods that a batch creates."""
    return build_pod(
        job,
        replica,
        settings,
        attempt=batch.attempt,
        avoid=batch.avoid_nodes,
        supervised=batch.supervised,
        joins=batch.joins,
    )


def _at_once(replicas: Sequence[Replica]) -> int:
    """Use few connections for large pods, since each keeps buffers as large as what it has sent."""
    roles = {replica.role.name: replica.role for replica in replicas}.values()
    largest = max((len(to_json(role.template)) for role in roles), default=1)
    return min(max(_BYTES_AT_ONCE // largest, 2), _CREATES_AT_ONCE)


async def _delete_all(
    context: ReconcileContext,
    children: Owned[Any],
    unwanted: Sequence[Pod | Service],
    grace_seconds: int | None,
) -> list[KubeError]:
    """Delete children, emit the events for that, and return the errors."""
    deleted = []

    async def delete(child: Pod | Service) -> None:
        if await children.delete(child, grace_seconds=grace_seconds):
            deleted.append(child.metadata.name)

    errors = [error for _, error in await for_each(unwanted, delete)]
    kind = children.cache.model.resource_type.kind
    verb = "ForceDelete" if grace_seconds == 0 else "Delete"
    context.emit(*child_events(verb, kind, sorted(deleted)))
    if errors:
        context.emit(Event(f"FailedDelete{kind}", f"Error deleting: {errors[0]}", warning=True))
    return errors
