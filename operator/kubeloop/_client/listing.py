"""Lists objects with pagination, from one consistent snapshot."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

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
_BRIEF_SECONDS = 0.002
_TURNS_BETWEEN_PAGES = 4
"""A health probe, like most I/O, takes the event loop several turns to read and to answer."""
_PAGE_BYTES = 3 << 19
_PAGE_BYTES_PER_OBJECT = 2048


def page_size(decoded: int, seconds: float, largest: int) -> int:
    """Return how many objects to ask for, given how long those of the last page took to decode.

    Decoding a page blocks the event loop, so large objects need small pages. Each page costs the
    server some work, so small objects get pages of up to `largest`.
    """
    fitting = round(decoded * _PAGE_SECONDS / max(seconds, 0.001)) if decoded else _FIRST_PAGE
    return min(max(fitting, _SMALLEST_PAGE), largest)


def page_bytes(listed: int) -> int:
    """Return how many bytes a page should have at most, after `listed` objects.

    This limits peak memory. A long list gets larger pages, since etcd counts all the remaining keys
    for each one, and by then a page is small beside the objects that are held anyway.
    """
    return max(_PAGE_BYTES, listed * _PAGE_BYTES_PER_OBJECT)


@dataclass
class _Decoder(Generic[R]):
    """Collects the objects of a list's pages, and times the last page for `page_size`."""

    model: type[R]
    keep: Callable[[list[R | Undecodable]], list[R | Undecodable]]
    lock: asyncio.Lock
    page: bytes
    """The page that is next to be decoded. Nothing else holds it, so it is freed right after."""
    objects: list[R | Undecodable] = field(default_factory=list)
    last_count: int = 0
    last_seconds: float = 0.0

    async def decode(self) -> None:
        """Decode the present page. If that took long, let other work run before any next page."""
        async with self.lock:
            started = time.thread_time()
            items, self.page = codec.decode_page(self.model, self.page).items or [], b""
            self.objects += self.keep(items)
            self.last_count, self.last_seconds = len(items), time.thread_time() - started
            if self.last_seconds > _BRIEF_SECONDS:
                for _ in range(_TURNS_BETWEEN_PAGES):
                    await asyncio.sleep(0)

    async def advance(self, next_page: Awaitable[bytes]) -> None:
        """Decode the present page while the server prepares the next, which takes its place."""
        decoding = asyncio.create_task(self.decode())  # It starts once the request has to wait.
        try:
            reply = await next_page
            await decoding
        finally:
            decoding.cancel()
        self.page = reply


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

    def get(paging: dict[str, str]) -> Awaitable[bytes]:
        return transport.send(ApiRequest("GET", path, selection.params() | paging, accept=accept))

    size = page_size(0, 0, min(first_page, transport.max_page_size))
    decoder = _Decoder(model, keep, transport.page_decoding, await get({"limit": str(size)}))
    while (listed := codec.decode_list_metadata(decoder.page)).next_page:
        if allow_stale:
            decoder.page, allow_stale = await get({"resourceVersion": "0"}), False
            continue
        fitting = max(size * page_bytes(len(decoder.objects)) // len(decoder.page), 1)
        largest = min(fitting, transport.max_page_size)
        size = page_size(decoder.last_count, decoder.last_seconds, largest)
        try:
            await decoder.advance(get({"limit": str(size), "continue": listed.next_page}))
        except Expired:  # List without pages, since a new continue token could expire too.
            decoder.objects.clear()
            decoder.page = await get({})
    await decoder.decode()
    return decoder.objects, listed.resource_version
