"""Lists and then watches one kind, for as long as the manager runs, like client-go's Reflector.

    LISTING -------------------> WATCHING <----+
       ^                          |   |        | the watch ended after making progress
       | the version is unusable  |   +--------+
       |                          v
       +------------------- BACKING_OFF <--- any state that fails without progress
       |                          |
       +---- CHECKING_VERSION <---+ the connection was lost

Each state is one method, which returns the next state. `_resume` picks the state to continue in,
so a relist or a version check can also follow a watch directly, with no backoff.

A watch resumes from the resource version of the list or of the latest event. The version of a
listed item is never used, since it can be older than anything that the server still remembers.
"""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from enum import Enum, auto
from typing import Generic, Protocol, TypeVar

from kubeloop._client import codec
from kubeloop._client.codec import Undecodable
from kubeloop._client.listing import list_all
from kubeloop._client.paths import collection_path
from kubeloop._client.request import ApiRequest
from kubeloop._client.transport import Transport
from kubeloop._model.errors import (
    ApiError,
    Expired,
    Forbidden,
    KubeError,
    NotFound,
    NotServed,
    Unauthorized,
    Unreachable,
    is_outage,
)
from kubeloop._model.resource import Resource
from kubeloop._model.selectors import Selection
from kubeloop._util.backoff import backoff, jitter
from kubeloop._util.callbacks import call_logged
from kubeloop._util.timers import Timers

log = logging.getLogger("kubeloop.watch")

R = TypeVar("R", bound=Resource)

_EVENTS_BETWEEN_YIELDS = 32
_FIRST_PAGE = 5
"""Small, since nothing is known yet of how large the objects are."""


class ReflectorState(Enum):
    """What a reflector is doing."""

    LISTING = auto()
    """Reading all objects, to replace the sink's content. This is the first state. It is entered
    again when the server cannot resume from our resource version, or on `request_list`."""

    WATCHING = auto()
    """Delivering changes to the sink, until the stream closes, fails or stays silent too long."""

    CHECKING_VERSION = auto()
    """Making sure, after a lost connection, that the server's resource version is not behind ours.
    That happens when etcd is restored from a backup. A watch would then stay silent instead of
    failing, so only a relist helps."""

    BACKING_OFF = auto()
    """Waiting after an attempt that made no progress: 0.8 s at first, doubling up to 24 s."""


class Connected(Protocol):
    """The part of `Client` that a reflector uses. An offline one raises only when it is read."""

    @property
    def transport(self) -> Transport:
        """The HTTP layer."""


class Sink(Protocol[R]):
    """Receives what a reflector reads."""

    def reuse_page(self, page: list[R | Undecodable]) -> list[R | Undecodable]:
        """Return a page of a list, with each unchanged object replaced by the copy already held."""

    async def replace(self, namespace: str, objects: Sequence[R | Undecodable]) -> None:
        """Take a complete list of one namespace, or of all namespaces if `namespace` is empty."""

    def put(self, obj: R | Undecodable) -> None:
        """Take a new or changed object."""

    def remove(self, obj: R | Undecodable) -> None:
        """Take the last state of an object that is gone or no longer selected."""


def at_least(version: str, other: str) -> bool:
    """Tell whether a resource version is as new as another of the same kind.

    Versions that are not numbers cannot be ordered, so they must be equal.
    """
    if version.isdecimal() and other.isdecimal():
        return int(version) >= int(other)
    return bool(version) and version == other


class Reflector(Generic[R]):
    """Keeps a sink equal to the selected objects of one kind, in one namespace or in all."""

    def __init__(
        self,
        client: Connected,
        model: type[R],
        namespace: str,
        selection: Selection,
        sink: Sink[R],
        timers: Timers,
    ) -> None:
        self.client, self.model, self.namespace, self.timers = client, model, namespace, timers
        self.state = ReflectorState.LISTING
        self.version = ""
        """Every change up to this resource version has reached the sink."""
        self.established = False
        """Whether a list and a watch have both succeeded at least once."""
        self.error: KubeError | None = None
        """Why the latest attempt failed, if it did."""
        self.reconnect_listeners: list[Callable[[], object]] = []
        self._selection, self._sink = selection, sink
        # Lists are numbered, because one that is already running cannot serve a later request.
        self._last_list_wanted = 1
        self._last_list_requested = 0
        self._last_list_done = 0
        self._connection_was_lost = False
        self._failures = 0
        self._last_message_at = self._last_healthy_at = time.monotonic()
        self._interruption: asyncio.Timeout | None = None
        self._progress = asyncio.Event()

    def __str__(self) -> str:
        resource = self.model.resource_type
        name = f"{resource.plural}.{resource.group}".rstrip(".")
        return f"{name} in {self.namespace}" if self.namespace else name

    @property
    def stuck(self) -> bool:
        """Whether it has made no progress for minutes, for a reason other than an outage."""
        return time.monotonic() - self._last_healthy_at > self.timers.watch_stuck

    @property
    def unavailable(self) -> bool:
        """Whether the server's latest answer was that this API is down or overloaded."""
        return isinstance(self.error, ApiError) and is_outage(self.error)

    @property
    def caught_up(self) -> bool:
        """Whether the sink is at least as new as the server was at the last `request_list`."""
        return self._last_list_done >= self._last_list_requested or isinstance(self.error, NotFound)

    def permanent_error(self) -> KubeError | None:
        """Return the latest error if waiting would not fix it, such as a missing permission."""
        error = self.error
        if isinstance(error, NotFound):
            return NotServed.of(self.model.resource_type)
        if isinstance(error, Forbidden):
            error.advice = f"bind this account to a role that may list and watch {self}"
        if isinstance(error, Forbidden | Unauthorized) or getattr(error, "code", 0) == 400:
            return error
        return error if is_outage(error) and not self.client.transport.has_answered else None

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition, which is checked whenever the watch advances or fails."""
        while not condition():
            await self._progress.wait()

    def request_list(self) -> None:
        """Start a relist, without waiting for it. `caught_up` is false until it is done."""
        self._last_list_wanted += 1
        self._last_list_requested = self._last_list_wanted
        self._interrupt()

    def reconnect_if_quiet(self, seconds: float) -> None:
        """Reopen the watch if it has been silent this long. For a watch known to be behind."""
        if time.monotonic() - self._last_message_at >= seconds:
            self._last_message_at = time.monotonic()
            self._interrupt()

    async def run(self) -> None:
        """Keep the sink current until cancelled, through any failure of the server."""
        steps = {
            ReflectorState.LISTING: self._list,
            ReflectorState.WATCHING: self._watch,
            ReflectorState.CHECKING_VERSION: self._check_version,
            ReflectorState.BACKING_OFF: self._back_off,
        }
        self.state = self._resume()
        while True:
            self.state = await steps[self.state]()

    async def _list(self) -> ReflectorState:
        number, self._connection_was_lost = self._last_list_wanted, False
        try:
            objects, version = await list_all(
                self.client.transport,
                self.model,
                self.namespace,
                self._selection,
                self._on_page,
                first_page=_FIRST_PAGE,
            )
        except KubeError as error:
            self._record_error(error)
            return self._reconnect(made_progress=False)
        await self._sink.replace(self.namespace, objects)
        self.version, self._last_list_done = version, number
        self._notify_waiters()
        return self._resume()

    async def _watch(self) -> ReflectorState:
        first_version, opened_at = self.version, time.monotonic()

        def made_progress() -> bool:
            stayed_open = not self.error and time.monotonic() - opened_at > 1
            return stayed_open or self.version != first_version

        try:
            async with self._interruptible():
                await self._read_stream()
        except KubeError as error:
            progress = made_progress()  # Until the next line, `self.error` says if it ever opened.
            self._record_error(error)
            return self._reconnect(made_progress=progress)
        return self._reconnect(made_progress=made_progress() or self._needs_list)

    async def _check_version(self) -> ReflectorState:
        path = collection_path(self.model.resource_type, self.namespace)
        request = ApiRequest(
            "GET", path, {"limit": "1"}, accept=codec.accept(Resource, listing=True)
        )
        try:
            listed = codec.decode_list_metadata(await self.client.transport.send(request))
        except KubeError as error:
            self._record_error(error)
            return self._reconnect(made_progress=False)
        self._connection_was_lost = False
        if not at_least(listed.resource_version, self.version):
            self._last_list_wanted += 1
        return self._resume()

    async def _back_off(self) -> ReflectorState:
        delay = jitter(backoff(self._failures, first=0.8, longest=24), 0.25)
        self._failures += 1
        level = logging.WARNING if self._failures > 1 else logging.DEBUG
        log.log(level, "Watching %s again in %.1f s: %s", self, delay, self.error or "closed")
        async with self._interruptible():
            await asyncio.sleep(delay)
        return self._resume()

    def _resume(self) -> ReflectorState:
        """Return the first state that has work to do."""
        if self._needs_list:
            return ReflectorState.LISTING
        if self._connection_was_lost:
            return ReflectorState.CHECKING_VERSION
        return ReflectorState.WATCHING

    def _reconnect(self, *, made_progress: bool) -> ReflectorState:
        """Tell the listeners that an attempt has ended, and return the next state."""
        for listener in self.reconnect_listeners:
            call_logged("A reconnect listener", listener)
        if not made_progress:
            return ReflectorState.BACKING_OFF
        self._failures = 0
        return self._resume()

    @property
    def _needs_list(self) -> bool:
        return self._last_list_done < self._last_list_wanted

    def _record_error(self, error: KubeError) -> None:
        self.error = error
        if _may_be_bad_version(error):
            self._last_list_wanted += 1
        elif isinstance(error, Unreachable) and not isinstance(error.__cause__, TimeoutError):
            self._connection_was_lost = True
        # Restarting the process would not fix these, so they must not fail the liveness probe.
        if is_outage(error) or isinstance(error, NotFound):
            self._last_healthy_at = time.monotonic()
        self._notify_waiters()

    def _on_page(self, page: list[R | Undecodable]) -> list[R | Undecodable]:
        self._last_message_at = time.monotonic()
        return self._sink.reuse_page(page)

    async def _read_stream(self) -> None:
        params = self._selection.params() | {
            "watch": "true",
            "resourceVersion": self.version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(random.randint(*self.timers.watch_lifetime)),
        }
        path = collection_path(self.model.resource_type, self.namespace)
        request = ApiRequest("GET", path, params, accept=codec.accept(self.model, listing=False))
        stream = self.client.transport.stream(request, silence=self.timers.watch_silence)
        async with stream as chunks:
            self.established, self.error = True, None
            self._record_progress()
            lines = codec.Lines()
            async for chunk in chunks:
                for count, line in enumerate(lines.feed(chunk), 1):
                    self._deliver(codec.decode_frame(self.model, line))
                    if count % _EVENTS_BETWEEN_YIELDS == 0:
                        await asyncio.sleep(0)
                self._record_progress()

    def _deliver(self, frame: codec.Frame[R | Undecodable]) -> None:
        if frame.type == "DELETED":
            self._sink.remove(frame.object)
        elif frame.type != "BOOKMARK":
            self._sink.put(frame.object)
        self.version = frame.object.metadata.resource_version or self.version

    def _record_progress(self) -> None:
        self._last_message_at = self._last_healthy_at = time.monotonic()
        self._notify_waiters()

    def _notify_waiters(self) -> None:
        self._progress.set()
        self._progress.clear()

    @asynccontextmanager
    async def _interruptible(self) -> AsyncIterator[None]:
        """Run a block that `_interrupt` may end early, without an error."""
        try:
            async with asyncio.timeout(None) as interruption:
                self._interruption = interruption
                yield
        except TimeoutError:
            if not interruption.expired():
                raise
        finally:
            self._interruption = None

    def _interrupt(self) -> None:
        if self._interruption and not self._interruption.expired():
            self._interruption.reschedule(0)


def _may_be_bad_version(error: KubeError) -> bool:
    """Tell whether our resource version may have caused an error: too old, too new or invalid."""
    if not isinstance(error, ApiError):
        return False
    too_new = any(cause.reason == "ResourceVersionTooLarge" for cause in error.causes)
    return too_new or isinstance(error, Expired | NotFound) or error.code == 500
