"""Lists objects with pagination, from one consistent snapshot."""

import time
from collections.abc import Callable
from typing import TypeVar

from kubeloop._client import codec
from kubeloop._client.codec import Undecodable
from kubeloop._client.paths import collection_path
from kubeloop._client.request import ApiRequest
from kubeloop._client.transport import Transport
from kubeloop._model.errors import Expired
from kubeloop._model.resource import Resource
from kubeloop._model.selectors import Selection

R = TypeVar("R", bound=Resource)

_FIRST_PAGE, _SMALLEST_PAGE = 100, 10
_PAGE_SECONDS = 0.015
_PAGE_BYTES = 3 << 19


def page_size(decoded: int, seconds: float, largest: int) -> int:
    """Return how many objects to ask for, given how long those of the last page took to decode.

    Decoding a page blocks the event loop, so large objects need small pages. Each page costs the
    server some work, so small objects get pages of up to `largest`.
    """
    fitting = round(decoded * _PAGE_SECONDS / max(seconds, 0.001)) if decoded else _FIRST_PAGE
    return min(max(fitting, _SMALLEST_PAGE), largest)


async def list_all(
    transport: Transport,
    model: type[R],
    namespace: str,
    selection: Selection,
    keep: Callable[[list[R | Undecodable]], list[R | Undecodable]] = lambda page: page,
    *,
    allow_stale: bool = False,
    first_page: int = _FIRST_PAGE,
) -> tuple[list[R | Undecodable], str]:
    """Return the objects, each page passed through `keep`, and the resource version to watch from.

    The request has no resource version, so the list includes every write that finished before it.
    With `allow_stale`, one that is longer than a page is taken from the server's own cache instead.
    """
    path = collection_path(model.resource_type, namespace)
    accept = codec.accept(model, listing=True)
    size = page_size(0, 0, min(first_page, transport.max_page_size))
    paging = {"limit": str(size)}
    objects: list[R | Undecodable] = []
    while True:
        request = ApiRequest("GET", path, selection.params() | paging, accept=accept)
        try:
            reply = await transport.send(request)
        except Expired:
            if "continue" not in paging:
                raise
            # The continue token expired. List without pages, since a new one could expire too.
            objects, paging = [], {}
            continue
        started = time.thread_time()
        page = codec.decode_page(model, reply)
        objects += keep(page.items or [])
        if not page.metadata.next_page:
            return objects, page.metadata.resource_version
        if allow_stale:
            objects, paging, allow_stale = [], {"resourceVersion": "0"}, False
            continue
        seconds = time.thread_time() - started
        count = len(page.items or ())
        fitting = max(count * _PAGE_BYTES // len(reply), 1) if count else size  # limits peak memory
        size = page_size(count, seconds, min(fitting, transport.max_page_size))
        paging = {"limit": str(size), "continue": page.metadata.next_page}
