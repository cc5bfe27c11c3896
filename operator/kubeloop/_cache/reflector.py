"""List, then watch, for ever.

    list --> watch --(closed, silent or failed)--> watch again from the last version
      ^________|  410, or the server's history went back

The version to watch from is always the list's or an event's, never a listed item's.
"""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Generic, Protocol, TypeVar

from kubeloop._cache.gc import exempt
from kubeloop._client import codec
from kubeloop._client.client import Client
from kubeloop._client.codec import Undecodable
from kubeloop._client.listing import list_all
from kubeloop._client.paths import collection_path
from kubeloop._client.transport import ApiRequest
from kubeloop._model.errors import ApiError, Expired, KubeError, NotFound, Unreachable, is_outage
from kubeloop._model.resource import Resource
from kubeloop._model.selectors import Selection
from kubeloop._util.backoff import backoff, jitter
from kubeloop._util.callbacks import call_logged

log = logging.getLogger("kubeloop.watch")

R = TypeVar("R", bound=Resource)

SILENCE_SECONDS = 70.0
"""A stream this quiet is opened anew. The server aims at a bookmark every minute."""

LIFETIME_SECONDS = (300, 600)
STUCK_SECONDS = 180.0
_BURST = 32


class Sink(Protocol[R]):
    """Where a watch delivers."""

    def reuse(self, obj: R | Undecodable) -> R | Undecodable:
        """Return the copy of this very version that is held already, or else `obj`."""

    async def replace(self, namespace: str, objects: Sequence[R | Undecodable]) -> None:
        """Take a complete list of one namespace, or of all if that is empty."""

    def put(self, obj: R | Undecodable) -> None:
        """Take a new or changed object."""

    def remove(self, obj: R | Undecodable) -> None:
        """Take the last state of an object that is gone or no longer selected."""


def at_least(version: str, other: str) -> bool:
    """Compare two resource versions of one kind. Those that are not numbers can only be equal."""
    if version.isdecimal() and other.isdecimal():
        return int(version) >= int(other)
    return bool(version) and version == other


class Reflector(Generic[R]):
    """Keeps a sink equal to the selected objects of one kind, in one namespace or in all."""

    def __init__(
        self, client: Client, model: type[R], namespace: str, selection: Selection, sink: Sink[R]
    ) -> None:
        self.model, self.namespace = model, namespace
        self.version = ""
        """Every change up to this resource version has reached the sink."""
        self.established = False
        """Whether a list and a watch have both succeeded, at any time."""
        self.error: KubeError | None = None
        """Why the latest attempt failed, if it did."""
        self.reconnect_listeners: list[Callable[[], object]] = []
        self._client, self._selection, self._sink = client, selection, sink
        self._lists_wanted, self._lists_done = 1, 0
        self._lists_required = 0
        self._check_history = False
        self._last_message_at = self._last_healthy_at = time.monotonic()
        self._interrupt: asyncio.Timeout | None = None
        self._progress = asyncio.Event()

    def __str__(self) -> str:
        resource = self.model.resource_type
        name = f"{resource.plural}.{resource.group}".rstrip(".")
        return f"{name} in {self.namespace}" if self.namespace else name

    @property
    def stuck(self) -> bool:
        """Whether it has got nowhere for minutes, for a reason other than an outage."""
        return time.monotonic() - self._last_healthy_at > STUCK_SECONDS

    @property
    def unavailable(self) -> bool:
        """Whether the server's latest answer was that this API is down or overloaded."""
        return isinstance(self.error, ApiError) and is_outage(self.error)

    @property
    def caught_up(self) -> bool:
        """Whether the sink is at least as new as the server was at the last `request_list`."""
        return self._lists_done >= self._lists_required or isinstance(self.error, NotFound)

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition, which is checked whenever the watch advances or fails."""
        while not condition():
            await self._progress.wait()

    def request_list(self) -> None:
        """Start a new list, without waiting for it."""
        self._lists_wanted = self._lists_required = self._lists_wanted + 1
        self._wake()

    def reconnect_if_quiet(self, seconds: float) -> None:
        """Give up on a stream that has been quiet this long though it is known to be behind."""
        if time.monotonic() - self._last_message_at >= seconds:
            self._last_message_at = time.monotonic()
            self._wake()

    async def run(self) -> None:
        """Keep the sink current until cancelled, through any failure of the server."""
        failures = 0
        while True:
            useful = await self._attempt()
            for listener in self.reconnect_listeners:
                call_logged("A reconnect listener", listener)
            if useful:
                failures = 0
                continue
            delay = jitter(backoff(failures, first=0.8, longest=24), 0.25)
            failures += 1
            level = logging.WARNING if failures > 1 else logging.DEBUG
            log.log(level, "Watching %s again in %.1f s: %s", self, delay, self.error or "closed")
            async with self._interruptible():
                await asyncio.sleep(delay)

    async def _attempt(self) -> bool:
        """List if need be, and follow one stream to its end. Return whether that was any use."""
        useful = False
        try:
            await self._list_if_needed()
            start, opened = self.version, time.monotonic()
            try:
                async with self._interruptible():
                    await self._follow()
            finally:
                lasted = not self.error and time.monotonic() - opened > 1
                useful = lasted or self.version != start
        except KubeError as error:
            self._failed(error)
            return useful
        return useful or self._lists_done < self._lists_wanted

    def _failed(self, error: KubeError) -> None:
        self.error = error
        if _needs_list(error):
            self._lists_wanted += 1
        elif isinstance(error, Unreachable) and not isinstance(error.__cause__, TimeoutError):
            self._check_history = True
        if is_outage(error) or isinstance(error, NotFound):  # A restart would not fix these.
            self._last_healthy_at = time.monotonic()
        self._announce()

    async def _list_if_needed(self) -> None:
        if self._check_history and self._lists_done == self._lists_wanted:
            self._lists_wanted += await self._history_went_back()
        self._check_history = False
        while self._lists_done < (wanted := self._lists_wanted):
            objects, version = await list_all(
                self._client.transport, self.model, self.namespace, self._selection, self._keep
            )
            await self._sink.replace(self.namespace, objects)
            self.version, self._lists_done = version, wanted
            self._announce()

    def _keep(self, page: list[R | Undecodable]) -> list[R | Undecodable]:
        self._last_message_at = time.monotonic()
        kept = list(map(self._sink.reuse, page))
        exempt(obj for obj in kept if not isinstance(obj, Undecodable))
        return kept

    async def _history_went_back(self) -> bool:
        """Detect a restored etcd. A watch from a version yet to come would just stay silent."""
        path = collection_path(self.model.resource_type, self.namespace)
        request = ApiRequest(
            "GET", path, {"limit": "1"}, accept=codec.accept(Resource, listing=True)
        )
        page = codec.decode_page(Resource, await self._client.transport.send(request))
        return not at_least(page.metadata.resource_version, self.version)

    async def _follow(self) -> None:
        params = self._selection.params() | {
            "watch": "true",
            "resourceVersion": self.version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(random.randint(*LIFETIME_SECONDS)),
        }
        path = collection_path(self.model.resource_type, self.namespace)
        request = ApiRequest("GET", path, params, accept=codec.accept(self.model, listing=False))
        async with self._client.transport.stream(request, silence=SILENCE_SECONDS) as chunks:
            self.established, self.error = True, None
            self._advanced()
            lines = codec.Lines()
            async for chunk in chunks:
                for count, line in enumerate(lines.feed(chunk), 1):
                    self._deliver(codec.decode_frame(self.model, line))
                    if count % _BURST == 0:
                        await asyncio.sleep(0)
                self._advanced()

    def _deliver(self, frame: codec.Frame[R | Undecodable]) -> None:
        if frame.type == "DELETED":
            self._sink.remove(frame.object)
        elif frame.type != "BOOKMARK":
            exempt([frame.object])
            self._sink.put(frame.object)
        self.version = frame.object.metadata.resource_version or self.version

    def _advanced(self) -> None:
        self._last_message_at = self._last_healthy_at = time.monotonic()
        self._announce()

    def _announce(self) -> None:
        self._progress.set()
        self._progress.clear()

    @asynccontextmanager
    async def _interruptible(self) -> AsyncIterator[None]:
        """Run a block that `_wake` may end early."""
        try:
            async with asyncio.timeout(None) as interrupt:
                self._interrupt = interrupt
                yield
        except TimeoutError:
            if not interrupt.expired():
                raise
        finally:
            self._interrupt = None

    def _wake(self) -> None:
        if self._interrupt and not self._interrupt.expired():
            self._interrupt.reschedule(0)


def _needs_list(error: KubeError) -> bool:
    """Tell whether the version to resume from may be at fault: too old, too new or unreadable."""
    if not isinstance(error, ApiError):
        return False
    too_new = any(cause.reason == "ResourceVersionTooLarge" for cause in error.causes)
    return too_new or isinstance(error, Expired | NotFound) or error.code == 500
