"""A stream of the changes to some objects, for code that has no manager."""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Generic, Literal, Self, TypeAlias, TypeVar

from kubeloop._client.codec import Undecodable
from kubeloop._client.reflector import Connected, Reflector
from kubeloop._model.resource import Key, Resource
from kubeloop._model.selectors import Selection
from kubeloop._util.exception_groups import unwrapping_task_group
from kubeloop._util.tasks import TaskSet
from kubeloop._util.timers import DEFAULT_TIMERS

R = TypeVar("R", bound=Resource)
ChangeType: TypeAlias = Literal["ADDED", "MODIFIED", "DELETED"]


@dataclass(frozen=True, slots=True)
class Change(Generic[R]):
    """One event of `Client.watch`."""

    type: ChangeType
    """`ADDED`, `MODIFIED` or `DELETED`. An object that is no longer selected counts as deleted."""
    object: R
    """The object after the change, or as it was last seen if it is deleted."""


class _Changes(Generic[R]):
    """A reflector's sink that queues changes. After a relist it works out what was missed."""

    def __init__(
        self, client: Connected, model: type[R], namespace: str, selection: Selection
    ) -> None:
        self.reflector = Reflector(client, model, namespace, selection, self, DEFAULT_TIMERS)
        self._known: dict[Key, R | Undecodable] = {}
        self._unread: deque[tuple[ChangeType, R | Undecodable]] = deque()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change[R]:
        await self.reflector.until(lambda: self._unread or self.reflector.permanent_error())
        if not self._unread and (error := self.reflector.permanent_error()):
            raise error
        change_type, obj = self._unread.popleft()
        if isinstance(obj, Undecodable):
            raise obj
        return Change(change_type, obj)

    def reuse_page(self, page: list[R | Undecodable]) -> list[R | Undecodable]:
        return page

    async def replace(self, namespace: str, objects: Sequence[R | Undecodable]) -> None:
        for key in self._known.keys() - {obj.key for obj in objects}:
            self.remove(self._known[key])
        for obj in objects:
            self.put(obj)

    def put(self, obj: R | Undecodable) -> None:
        old = self._known.get(obj.key)
        if old is not None and old.metadata.uid != obj.metadata.uid:
            self.remove(old)
            old = None
        if old is None or old.metadata.resource_version != obj.metadata.resource_version:
            self._known[obj.key] = obj
            self._unread.append(("ADDED" if old is None else "MODIFIED", obj))

    def remove(self, obj: R | Undecodable) -> None:
        self._known.pop(obj.key, None)
        self._unread.append(("DELETED", obj))


@asynccontextmanager
async def watching(
    client: Connected, model: type[R], namespace: str, selection: Selection
) -> AsyncIterator[AsyncIterator[Change[R]]]:
    """Yield the stream once its watch is open, and close it when the block ends."""
    changes = _Changes(client, model, namespace, selection)
    reflector = changes.reflector
    with unwrapping_task_group():
        async with TaskSet(reflector.run).running():
            await reflector.until(lambda: reflector.established or reflector.permanent_error())
            if error := reflector.permanent_error():
                raise error
            yield changes
