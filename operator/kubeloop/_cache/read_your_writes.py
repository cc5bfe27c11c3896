"""Read-your-writes: a reconcile never sees the world as it was before its own last writes.

The client reports each write here, and the controller delays that object's next reconcile until
the caches show them all. If a write's outcome is unknown (a lost reply, a conflict), or a watch is
late, the server is asked what the cache should hold. The delay has no time limit, because
reconciling from a stale cache can create duplicates.

A write affects only the caches of the cluster that it went to.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from kubeloop._cache.cache import Cache
from kubeloop._client.credentials import Access
from kubeloop._client.reflector import Reflector, at_least
from kubeloop._model.errors import ApiError, KubeError, NotFound
from kubeloop._model.resource import Key, ObjectMeta, ResourceType
from kubeloop._util.backoff import backoff


@dataclass(slots=True)
class _Expectation:
    """What one cache must show before it counts as having seen one write."""

    cache: Cache[Any]
    watch: Reflector[Any]
    key: Key
    version: str = ""
    """The expectation is met once the watch has reached this resource version."""
    cached_version: str | None = None
    """It is also met if the cached object has this resource version, or for `None`, is absent."""
    deleted_uid: str = ""
    """After a delete, it is also met if the cached object has any other UID."""

    def met(self) -> bool:
        if at_least(self.watch.version, self.version):
            return True
        held = self.cache.store.metadata(self.key)
        if held is None:
            return self.cached_version is None
        if self.deleted_uid and held.uid != self.deleted_uid:
            return True
        return held.resource_version == self.cached_version

    async def verify(self) -> None:
        """Replace the expectation with the server's current state. Retry until it answers."""
        failures, longest = 0, self.watch.timers.own_write
        while True:
            try:
                live, self.version = await self.cache.look_up(self.key)
            except NotFound:  # The kind itself is gone, and its watch will never advance.
                live, self.version = None, self.watch.version
            except KubeError:
                await asyncio.sleep(backoff(failures, first=0.2, longest=longest))
                failures += 1
                continue
            self.cached_version = live.resource_version if live else None
            self.deleted_uid = ""
            return

    async def wait(self) -> None:
        """Wait until it is met. If that takes long, ask the server and reopen a silent watch."""
        timeout = self.watch.timers.own_write
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self.watch.until(self.met)
                    return
            await self.verify()
            if not self.met():
                self.watch.reconnect_if_quiet(timeout)


class PendingWrites:
    """The writes of one reconcile that some cache does not show yet. It is a `WriteObserver`."""

    def __init__(self, caches_of: Callable[[ResourceType], Sequence[Cache[Any]]]) -> None:
        self._caches_of = caches_of
        self._expected: deque[_Expectation] = deque()
        self._in_doubt: dict[tuple[Cache[Any], Key], _Expectation] = {}
        self._in_flight = 0
        self._none_in_flight: asyncio.Event | None = None

    def begin(self) -> None:
        """Count a write as in flight. It can outlive its reconcile, as after a failed `gather`."""
        self._in_flight += 1

    def end(self) -> None:
        """Count a write as finished. Its outcome has been reported by now."""
        self._in_flight -= 1
        if self._none_in_flight and not self._in_flight:
            self._none_in_flight.set()

    def written(
        self,
        resource: ResourceType,
        key: Key,
        meta: ObjectMeta,
        reply: bytes,
        access: Access,
    ) -> None:
        """Expect the caches to show the object that a write returned."""
        if (
            meta.deletion_timestamp
            and not meta.finalizers
            and not meta.deletion_grace_period_seconds
        ):
            self._expect_absent(access, resource, key, meta.uid)  # Nothing delays its deletion now.
            return
        for expectation in self._new_expectations(access, resource, key):
            selection = expectation.cache.selection
            expectation.version = meta.resource_version
            if selection.fields and from_json(reply).get("kind") == "PartialObjectMetadata":
                self._in_doubt[expectation.cache, key] = expectation  # It shows no other field.
                continue
            # A `Scale` lacks its object's labels and fields, so assume that the selectors match.
            if (b'"Scale"' in reply and from_json(reply).get("kind") == "Scale") or (
                selection.matches_labels(meta.labels)
                and (not selection.fields or selection.matches_fields(from_json(reply)))
            ):
                expectation.cached_version = meta.resource_version
            self._expect(expectation)

    def deleted(
        self,
        resource: ResourceType,
        key: Key,
        meta: ObjectMeta,
        reply: bytes,
        access: Access,
    ) -> None:
        """Expect the object to be gone, or to be terminating if its deletion is delayed."""
        if meta.deletion_timestamp:
            self.written(resource, key, meta, reply, access)
        else:
            self._expect_absent(access, resource, key, meta.uid)

    def failed(
        self, resource: ResourceType, key: Key, error: BaseException, access: Access
    ) -> None:
        """Track a failed write if it may have happened anyway, or shows that a cache is stale."""
        if isinstance(error, NotFound):
            self._expect_absent(access, resource, key, "")
        elif not isinstance(error, ApiError) or error.code == 409 or error.code >= 500:
            for expectation in self._new_expectations(access, resource, key):
                self._in_doubt[expectation.cache, key] = expectation

    def visible(self) -> bool:
        """Tell whether the caches show every write."""
        self._drop_met()
        return not (self._in_flight or self._expected or self._in_doubt)

    async def catch_up(self) -> None:
        """Wait until the caches show every write."""
        while not self.visible():
            if self._in_flight:
                self._none_in_flight = asyncio.Event()
                await self._none_in_flight.wait()
            elif self._expected:
                await self._expected.popleft().wait()
            else:
                _, expectation = self._in_doubt.popitem()
                await expectation.verify()
                self._expected.append(expectation)

    def _expect_absent(self, access: Access, resource: ResourceType, key: Key, uid: str) -> None:
        for expectation in self._new_expectations(access, resource, key):
            expectation.deleted_uid = uid
            self._expect(expectation)

    def _expect(self, expectation: _Expectation) -> None:
        if expectation.version:
            self._in_doubt.pop((expectation.cache, expectation.key), None)
        self._expected.append(expectation)
        self._drop_met()

    def _drop_met(self) -> None:
        """Drop the expectations that are met, oldest first, and stop at one that is not.

        Order matters when an object is created and then deleted. The delete expects it to be
        absent, which is also true while the cache has not yet seen the create.
        """
        while self._expected and self._expected[0].met():
            self._expected.popleft()

    def _new_expectations(
        self, access: Access, resource: ResourceType, key: Key
    ) -> Iterator[_Expectation]:
        """Yield a new expectation for each cache that certainly watches the cluster written to.

        A client with another address may still reach the same cluster, unless their CAs differ
        too. Resource versions of different clusters cannot be compared, so such a write is marked
        as in doubt, and the cache's own server will be asked.
        """
        for cache in self._caches_of(resource) if key.name else ():
            if watch := cache.watch_of(key):
                watched = watch.client.transport.credentials.access
                if watched is access or _route(watched) == _route(access):
                    yield _Expectation(cache, watch, key)
                elif not _have_different_authorities(watched, access):
                    self._in_doubt[cache, key] = _Expectation(cache, watch, key)


def _route(access: Access) -> tuple[str, str | None, str | None]:
    """Identify a cluster. Behind a gateway, two can differ only in TLS name or proxy."""
    return access.server, access.tls_name, access.proxy


def _have_different_authorities(one: Access, other: Access) -> bool:
    both_known = bool(one.authorities and other.authorities)
    return both_known and one.authorities.isdisjoint(other.authorities)
