"""A consistent list, read in pages."""

from collections.abc import Callable
from typing import TypeVar

from kubeloop import wire
from kubeloop.errors import Expired
from kubeloop.paths import collection_path
from kubeloop.resource import Resource
from kubeloop.selectors import Selection
from kubeloop.transport import Request, Transport
from kubeloop.wire import Undecodable

R = TypeVar("R", bound=Resource)

PAGE_SIZE = 250
"""A page is decoded without yielding, so its size bounds both a stall and a peak in memory."""


async def list_all(
    transport: Transport,
    model: type[R],
    namespace: str,
    selection: Selection,
    keep: Callable[[list[R | Undecodable]], list[R | Undecodable]] = lambda page: page,
) -> tuple[list[R | Undecodable], str]:
    """Return `keep` of each page's objects, and the resource version to watch from.

    No resource version is sent, so the list is never older than a write that came before it.
    """
    path = collection_path(model.resource_type, namespace)
    accept = wire.accept(model, listing=True)
    paging = {"limit": str(PAGE_SIZE)}
    objects: list[R | Undecodable] = []
    while True:
        request = Request("GET", path, selection.params() | paging, accept=accept)
        try:
            page = wire.decode_page(model, await transport.send(request))
        except Expired:
            if "continue" not in paging:
                raise
            objects, paging = [], {}  # Paging again could be too slow again.
            continue
        objects += keep(page.items or [])
        if not page.metadata.next_page:
            return objects, page.metadata.resource_version
        paging["continue"] = page.metadata.next_page
