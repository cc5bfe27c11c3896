"""On whose behalf the running task acts. Tasks that it starts inherit this."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kubeloop._model.resource import Key

if TYPE_CHECKING:
    from kubeloop._cache.read_your_writes import PendingWrites


@dataclass(frozen=True, slots=True, eq=False)
class Scope:
    """One run of a reconciler."""

    controller: str
    key: Key
    writes: "PendingWrites"


current_scope: ContextVar[Scope | None] = ContextVar("kubeloop.scope", default=None)

write_fence: ContextVar[Callable[[], None] | None] = ContextVar("kubeloop.fence", default=None)
"""Set for a leader's tasks. It is called just before each write, and raises to prevent it."""


def check_fence(method: str) -> None:
    """Raise if a request with this HTTP method is a write that the running task may not make."""
    if method != "GET" and (fence := write_fence.get()):
        fence()
