"""Keeps one object that is named after its job in step with that job."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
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
from trainop.jobs.reconcile.companion import Companion

C = TypeVar("C", bound=Resource)

Spec = dict[str, Any]


class _Trouble(NamedTuple):
    message: str
    futile: Spec | None
    """A spec that the API server found invalid, so that sending it again is no use."""


class OwnedObjectSyncer(Companion, ABC, Generic[C]):
    """Creates the object, patches only what differs, and deletes it once it is unwanted.

    An object of that name which the job does not control is never touched.
    """

    def __init__(self, controller: Controller[Any], model: type[C]) -> None:
        self._controller = controller
        self._kind = model.resource_type.kind
        self._troubles: dict[str, _Trouble] = {}
        self._objects = controller.owns(model, when=_more_than_metadata_changed)
        controller.watches(model, to=lambda namesake: [namesake.key], when=_came_or_went)
        controller.cache.on_change(self._forget_deleted)

    @abstractmethod
    def spec(self, job: ResolvedJob) -> Spec | None:
        """Return the object's spec, or `None` if the job has no use for the object."""

    @abstractmethod
    def changes(self, live: C, spec: Spec) -> Spec:
        """Return the merge patch for the spec, which is empty if nothing of ours differs."""

    def annotations(self, job: ResolvedJob) -> Mapping[str, str]:
        """Return the annotations that the object is created with."""
        return {}

    def deleted(self, job: ResolvedJob, *, ended: bool) -> None:
        """Called after the object was deleted. `ended` if the job is finished or suspended."""

    def namesake(self, job: ResolvedJob) -> C | None:
        """Return the object that has the job's name, whoever owns it."""
        return self._objects.cache.get(job.stored.key)

    def name_taken(self, job: ResolvedJob) -> str:
        return f"the {self._kind} {job.name} exists and does not belong to this job"

    def refusal(self, job: ResolvedJob) -> str | None:
        """Say why the last attempt to write the object failed, if it did."""
        trouble = self._troubles.get(job.stored.metadata.uid)
        return trouble.message if trouble and trouble.message != self.name_taken(job) else None

    async def sync(self, job: ResolvedJob, *, wanted: bool) -> None:
        live, spec = self.namesake(job), self.spec(job) if wanted else None
        uid = job.stored.metadata.uid
        if live is not None and not job.stored.controls(live):
            if spec is not None:
                self._report(job, "Create", _Trouble(self.name_taken(job), None))
            return
        if spec is not None and uid in self._troubles and self._troubles[uid].futile == spec:
            return
        try:
            await self._write(job, live, spec, ended=not wanted)
        except (AlreadyExists, Conflict):
            return  # The cache is behind. When it catches up, it wakes the job.
        except ApiError as error:
            if live is not None and isinstance(error, NotFound):
                return
            verb = "Create" if live is None else "Delete" if spec is None else "Update"
            message = f"Error {verb.lower()[:-1]}ing {self._kind} {job.name}: {error.message}"
            futile = spec if isinstance(error, Invalid) else None
            if error.code < 500 and error.code != 429:
                self._report(job, verb, _Trouble(message, futile))
            if futile is None:
                raise
        else:
            self._troubles.pop(uid, None)

    async def _write(
        self, job: ResolvedJob, live: C | None, spec: Spec | None, *, ended: bool
    ) -> None:
        if live is None:
            if spec is not None:
                metadata = {"name": job.name, "annotations": self.annotations(job)}
                await self._objects.create({"metadata": metadata, "spec": spec}, owner=job.stored)
        elif live.terminating:
            return
        elif spec is None:
            if await self._objects.delete(live):
                self.deleted(job, ended=ended)
        elif changes := self.changes(live, spec):
            await self._objects.patch(live, {"spec": changes})

    def _report(self, job: ResolvedJob, verb: str, trouble: _Trouble) -> None:
        """Warn of a new trouble, and run the job again so that its status can show it."""
        before = self._troubles.get(job.stored.metadata.uid)
        if before is None or before.message != trouble.message:
            event = Event(f"Failed{verb}{self._kind}", trouble.message, warning=True)
            self._controller.record(job.stored, event)
        if before is None:
            self._controller.enqueue(job.stored.key)
        if self._controller.cache.get(job.stored.key) is not None:
            self._troubles[job.stored.metadata.uid] = trouble

    def _forget_deleted(self, old: Resource | None, new: Resource | None) -> None:
        if old is not None and new is None:
            self._troubles.pop(old.metadata.uid, None)


def _came_or_went(old: Resource | None, new: Resource | None) -> bool:
    return old is None or new is None


def _more_than_metadata_changed(old: Resource | None, new: Resource | None) -> bool:
    """The models leave out the counts and clocks that schedulers rewrite all the time."""
    return old is None or new is None or new.model_copy(update={"metadata": old.metadata}) != old
