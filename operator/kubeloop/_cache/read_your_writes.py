"""Read-your-writes: a reconcile never sees the world as it was before its own last writes.

The client notes here what each write should make the caches show, and the controller holds the
key until they do. When that is in doubt (a lost reply, a conflict, a watch that is late) the
server is asked what is true. The hold has no time limit, since a stale read is never safe.

A write concerns only the caches of the cluster that it went to.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from kubeloop._cache.cache import Cache
from kubeloop._cache.reflector import Reflector, at_least
from kubeloop._client.client import Client
from kubeloop._client.credentials import Access
from kubeloop._model.errors import ApiError, KubeError, NotFound
from kubeloop._model.resource import Key, ObjectMeta, ResourceType
from kubeloop._util.backoff import backoff

PATIENCE_SECONDS = 5.0
"""How long a watch may take to show a write before it is suspected."""


@dataclass(slots=True)
class _Expectation:
    """Met once the watch passes `version`, or the cache holds `shown` (`None`: nothing)."""

    cache: Cache[Any]
    watch: Reflector[Any]
    key: Key
    version: str = ""
    shown: str | None = None
    deleted_uid: str = ""

    def met(self) -> bool:
        if at_least(self.watch.version, self.version):
            return True
        held = self.cache.store.metadata(self.key)
        if held is None:
            return self.shown is None
        return held.resource_version == self.shown or self.deleted_uid not in ("", held.uid)

    async def verify(self) -> None:
        """Expect what the server says now, asking until it answers."""
        failures = 0
        while True:
            try:
                live, self.version = await self.cache.look_up(self.key)
            except NotFound:  # The kind itself is gone, and its watch will never advance.
                live, self.version = None, self.watch.version
            except KubeError:
                await asyncio.sleep(backoff(failures, first=0.2, longest=PATIENCE_SECONDS))
                failures += 1
                continue
            self.shown, self.deleted_uid = live.resource_version if live else None, ""
            return

    async def wait(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self.watch.until(self.met)
                    return
            await self.verify()
            if not self.met():
                self.watch.reconnect_if_quiet(PATIENCE_SECONDS)


class PendingWrites:
    """The writes of one reconcile that some cache does not show yet.

    `writer` is the client that made a write. By default it is the caches' own.
    """

    def __init__(self, caches_of: Callable[[ResourceType], Sequence[Cache[Any]]]) -> None:
        self._caches_of = caches_of
        self._expected: deque[_Expectation] = deque()
        self._in_doubt: dict[tuple[Cache[Any], Key], _Expectation] = {}
        self._in_flight = 0
        self._landed: asyncio.Event | None = None

    def begin(self) -> None:
        """Note the start of a write, which a failed `gather` lets outlive its reconcile."""
        self._in_flight += 1

    def end(self) -> None:
        """Note that a write is over, and its outcome noted."""
        self._in_flight -= 1
        if self._landed and not self._in_flight:
            self._landed.set()

    def written(
        self,
        resource: ResourceType,
        key: Key,
        meta: ObjectMeta,
        reply: bytes,
        writer: Client | None = None,
    ) -> None:
        """Note a write that the server answered with an object."""
        if (
            meta.deletion_timestamp
            and not meta.finalizers
            and not meta.deletion_grace_period_seconds
        ):
            self._gone(writer, resource, key, meta.uid)
            return
        for expectation in self._each_cache(writer, resource, key):
            selection = expectation.cache.selection
            expectation.version = meta.resource_version
            # A `Scale` has none of its object's labels or fields to go by.
            if (b'"Scale"' in reply and from_json(reply).get("kind") == "Scale") or (
                selection.matches_labels(meta.labels)
                and (not selection.fields or selection.matches_fields(from_json(reply)))
            ):
                expectation.shown = meta.resource_version
            self._expect(expectation)

    def deleted(
        self,
        resource: ResourceType,
        key: Key,
        meta: ObjectMeta,
        reply: bytes,
        writer: Client | None = None,
    ) -> None:
        """Note a delete, which may only have marked the object."""
        if meta.deletion_timestamp:
            self.written(resource, key, meta, reply, writer)
        else:
            self._gone(writer, resource, key, meta.uid)

    def failed(
        self, resource: ResourceType, key: Key, error: BaseException, writer: Client | None = None
    ) -> None:
        """Note a write that may have happened, or whose refusal shows that a cache is behind."""
        if isinstance(error, NotFound):
            self._gone(writer, resource, key, "")
        elif not isinstance(error, ApiError) or error.code == 409 or error.code >= 500:
            for expectation in self._each_cache(writer, resource, key):
                self._in_doubt[expectation.cache, key] = expectation

    def visible(self) -> bool:
        """Tell whether the caches show every write."""
        self._drop_met()
        return not (self._in_flight or self._expected or self._in_doubt)

    async def catch_up(self) -> None:
        """Wait until the caches show every write."""
        while not self.visible():
            if self._in_flight:
                self._landed = asyncio.Event()
                await self._landed.wait()
            elif self._expected:
                await self._expected.popleft().wait()
            else:
                _, expectation = self._in_doubt.popitem()
                await expectation.verify()
                self._expected.append(expectation)

    def _gone(self, writer: Client | None, resource: ResourceType, key: Key, uid: str) -> None:
        for expectation in self._each_cache(writer, resource, key):
            expectation.deleted_uid = uid
            self._expect(expectation)

    def _expect(self, expectation: _Expectation) -> None:
        if expectation.version:
            self._in_doubt.pop((expectation.cache, expectation.key), None)
        self._expected.append(expectation)
        self._drop_met()

    def _drop_met(self) -> None:
        """Go in order: the absence that a delete expects also holds before its create shows."""
        while self._expected and self._expected[0].met():
            self._expected.popleft()

    def _each_cache(
        self, writer: Client | None, resource: ResourceType, key: Key
    ) -> Iterator[_Expectation]:
        """Yield an expectation for each cache that is sure to be of the writer's cluster.

        Another address may lead to the same cluster, unless its CA is another too. Resource
        versions of two clusters cannot be compared, so then the cache's own server is asked.
        """
        for cache in self._caches_of(resource) if key.name else ():
            if watch := cache.watch_of(key):
                ours = cache._client.transport.credentials.access
                theirs = writer.transport.credentials.access if writer else ours
                if ours is theirs or _route(ours) == _route(theirs):
                    yield _Expectation(cache, watch, key)
                elif not _have_different_authorities(ours, theirs):
                    self._in_doubt[cache, key] = _Expectation(cache, watch, key)


def _route(access: Access) -> tuple[str, str | None, str | None]:
    """Clusters behind a gateway can share an address, and differ in TLS name or proxy alone."""
    return access.server, access.tls_name, access.proxy


def _have_different_authorities(one: Access, other: Access) -> bool:
    both_known = bool(one.authorities and other.authorities)
    return both_known and one.authorities.isdisjoint(other.authorities)
