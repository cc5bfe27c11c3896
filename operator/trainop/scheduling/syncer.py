"""Keeps an object that has its job's name, such as a PodGroup, in step with that job."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from kubeloop import (
    AlreadyExists,
    ApiError,
    Conflict,
    Controller,
    Event,
    Invalid,
    NotFound,
    Resource,
)
from trainop.jobs import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.jobs.reconcile.companion import Companion

C = TypeVar("C", bound=Resource)

Spec = dict[str, Any]


class _SyncError(NamedTuple):
    message: str
    name_taken: bool = False
    invalid_spec: Spec | None = None
    """A spec that the API server rejected as invalid, so that sending it again is no use."""


class OwnedObjectSyncer(Companion, ABC, Generic[C]):
    """Creates, patches and deletes the object, and reports its errors on the job.

    An object of that name which the job does not control is never touched.
    """

    def __init__(self, controller: Controller[Any], model: type[C]) -> None:
        self._controller = controller
        self._kind = model.resource_type.kind
        self._errors: dict[str, _SyncError] = {}
        self._objects = controller.owns(model, when=_more_than_metadata_changed)
        # An object that holds the name and belongs to something else blocks the job until it goes.
        controller.watches(model, to=lambda same_name: [same_name.key], when=_created_or_deleted)
        controller.cache.on_change(self._forget_deleted)

    @abstractmethod
    def spec(self, job: ResolvedJob, pods: Sequence[Pod]) -> Spec | None:
        """Return the object's spec, or `None` if the job needs no such object."""

    @abstractmethod
    def changes(self, live: C, spec: Spec) -> Spec:
        """Return the merge patch for the spec, which is empty if none of our fields differs."""

    def annotations(self, job: ResolvedJob) -> Mapping[str, str]:
        """Return the annotations that the object is created with."""
        return {}

    def on_deleted(self, job: ResolvedJob, *, ended: bool) -> None:
        """React to the object's deletion. `ended` says that the job is finished or suspended."""

    def existing(self, job: ResolvedJob) -> C | None:
        """Return the object that has the job's name, whoever owns it."""
        return self._objects.cache.get(job.stored.key)

    def name_taken_message(self, job: ResolvedJob) -> str:
        return f"the {self._kind} {job.name} exists and does not belong to this job"

    def rejection(self, job: ResolvedJob) -> str | None:
        """Return why the API server rejected the last write of the object, if it did."""
        error = self._errors.get(job.stored.metadata.uid)
        return error.message if error and not error.name_taken else None

    async def sync(self, job: ResolvedJob, pods: Sequence[Pod], *, wanted: bool) -> None:
        live, spec = self.existing(job), self.spec(job, pods) if wanted else None
        uid = job.stored.metadata.uid
        if live is not None and not job.stored.controls(live):
            if spec is not None:
                self._report(job, "Create", _SyncError(self.name_taken_message(job), True))
            return
        if spec is not None and uid in self._errors and self._errors[uid].invalid_spec == spec:
            return
        try:
            if spec is not None:
                await self._create_or_patch(job, spec)
            elif live and not live.terminating and await self._objects.delete(live):
                self.on_deleted(job, ended=not wanted)
        except (AlreadyExists, Conflict):
            return  # The cache is behind. When it catches up, the job is reconciled again.
        except ApiError as error:
            if live is not None and isinstance(error, NotFound):
                return
            verb = "Create" if live is None else "Delete" if spec is None else "Update"
            message = f"Error {verb.lower()[:-1]}ing {self._kind} {job.name}: {error.message}"
            invalid_spec = spec if isinstance(error, Invalid) else None
            if error.code < 500 and error.code != 429:
                self._report(job, verb, _SyncError(message, invalid_spec=invalid_spec))
            if invalid_spec is None:
                raise
        else:
            self._errors.pop(uid, None)

    async def _create_or_patch(self, job: ResolvedJob, spec: Spec) -> None:
        def patch(live: C) -> Spec:
            changes = self.changes(live, spec)
            return {"spec": changes} if changes else {}

        body = {"metadata": {"name": job.name, "annotations": self.annotations(job)}, "spec": spec}
        await self._objects.create_or_patch(body, owner=job.stored, changes=patch)

    def _report(self, job: ResolvedJob, verb: str, error: _SyncError) -> None:
        """Emit a Warning for a new error, and reconcile the job again so its status shows it."""
        before = self._errors.get(job.stored.metadata.uid)
        if before is None or before.message != error.message:
            event = Event(f"Failed{verb}{self._kind}", error.message, warning=True)
            self._controller.record(job.stored, event)
        if before is None:
            self._controller.enqueue(job.stored.key)
        if self._controller.cache.get(job.stored.key) is not None:
            self._errors[job.stored.metadata.uid] = error

    def _forget_deleted(self, old: Resource | None, new: Resource | None) -> None:
        if old is not None and new is None:
            self._errors.pop(old.metadata.uid, None)


def _created_or_deleted(old: Resource | None, new: Resource | None) -> bool:
    return old is None or new is None


def _more_than_metadata_changed(old: Resource | None, new: Resource | None) -> bool:
    """Ignore a change that only moves the resource version.

    Schedulers rewrite counts and timestamps all the time, in fields that our models leave out.
    """
    return old is None or new is None or new.model_copy(update={"metadata": old.metadata}) != old
