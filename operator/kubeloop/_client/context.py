"""Context variables that tell the client which reconcile, and which leader, a request is for.

Tasks inherit them, so user code never has to pass them along.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from kubeloop._client.credentials import Access
from kubeloop._model.resource import Key, ObjectMeta, ResourceType


class WriteObserver(Protocol):
    """Is told about each write of a reconcile. `access` says which cluster the write went to."""

    def begin(self) -> None:
        """Called before a write is sent."""

    def written(
        self, resource: ResourceType, key: Key, meta: ObjectMeta, reply: bytes, access: Access
    ) -> None:
        """Called when a create, update or patch has succeeded."""

    def deleted(
        self, resource: ResourceType, key: Key, meta: ObjectMeta, reply: bytes, access: Access
    ) -> None:
        """Called when a delete has succeeded."""

    def failed(
        self, resource: ResourceType, key: Key, error: BaseException, access: Access
    ) -> None:
        """Called when a write was sent, and then failed or was cancelled."""

    def end(self) -> None:
        """Called last, once for each `begin`."""


@dataclass(frozen=True, slots=True, eq=False)
class ReconcileScope:
    """Identifies one reconcile, for logging, fair queuing of requests and read-your-writes."""

    controller: str
    key: Key
    writes: WriteObserver


current_scope: ContextVar[ReconcileScope | None] = ContextVar("kubeloop.scope", default=None)

write_fence: ContextVar[Callable[[], None] | None] = ContextVar("kubeloop.fence", default=None)
"""Set for a leader's tasks. It is called before each write, and raises if the Lease is lost."""


def check_fence(method: str) -> None:
    """Raise if a request with this HTTP method is a write that the running task may not make."""
    if method != "GET" and (fence := write_fence.get()):
        fence()
