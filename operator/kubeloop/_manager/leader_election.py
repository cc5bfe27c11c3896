"""Leader election on a Lease, compatible with client-go's.

Clocks are never compared between machines. A standby measures, on its own clock, how long the Lease
has been unchanged.

The API server does not stop a former leader from writing, so the leader checks its own deadline
before each write. That deadline counts from when its last successful renewal was sent.
"""

import asyncio
import logging
import socket
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from kubeloop._client import codec
from kubeloop._client.client import Client
from kubeloop._client.context import write_fence
from kubeloop._client.paths import collection_path, object_path
from kubeloop._client.request import ApiRequest
from kubeloop._model.errors import (
    AlreadyExists,
    Conflict,
    Forbidden,
    KubeError,
    NotFound,
    NotLeader,
    is_outage,
)
from kubeloop._model.rbac import PolicyRules
from kubeloop._model.resource import Key, Model, Resource
from kubeloop._util.backoff import jitter
from kubeloop._util.tasks import TaskSet

log = logging.getLogger("kubeloop.election")


class LeaseSpec(Model):
    """Who holds a Lease. Times are strings, since the server requires six fractional digits."""

    holder_identity: str = ""
    lease_duration_seconds: int = 0
    lease_transitions: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None


class Lease(Resource, group="coordination.k8s.io", plural="leases"):
    """The object whose holder is the leader."""

    spec: LeaseSpec = LeaseSpec()


@dataclass(frozen=True, kw_only=True)
class LeaderElection:
    """Lets one of several processes reconcile, while the others keep their caches warm."""

    name: str
    """The Lease's name. Processes that must not run together must agree on it."""
    namespace: str = ""
    """The Lease's namespace; by default the client's."""
    identity: str = field(default_factory=lambda: f"{socket.gethostname()}_{uuid.uuid4()}")
    """This process's name in the Lease. Two processes that share one would both lead."""
    duration: int = 15
    """Seconds for which a standby must see no renewal before it takes over."""
    renew_deadline: float = 10.0
    """Seconds without a renewal after which the leader stops writing and raises `NotLeader`."""
    retry: float = 2.0
    """Seconds between renewals. A standby checks twice as often."""

    def __post_init__(self) -> None:
        if not self.duration > self.renew_deadline > 1.2 * self.retry > 0:
            raise ValueError("leader election needs duration > renew_deadline > 1.2 * retry > 0")

    def rules(self) -> list[dict[str, Any]]:
        """Return the RBAC rules that the election needs in the Lease's namespace."""
        permissions = PolicyRules()
        permissions.add(Lease.resource_type, "create", "get", "update")
        return permissions.rules()


class Elector:
    """Acquires, renews and releases the Lease for one process."""

    def __init__(self, client: Client, election: LeaderElection) -> None:
        self._client, self._election = client, election
        self._key = Key(election.namespace or client.namespace, election.name)
        self._observed: Lease | None = None
        self._observed_since = 0.0
        self._deadline = 0.0

    async def acquire(self) -> None:
        """Wait until the Lease is ours. Raise a permanent error, such as a missing permission."""
        while True:
            try:
                if await self._acquire_or_renew():
                    log.info("Leading, as %s", self._election.identity)
                    return
            except (Conflict, AlreadyExists):
                pass
            except KubeError as error:
                if isinstance(error, Forbidden):
                    error.advice = "leader election must get, create and update Leases there"
                if self._observed is None and not is_outage(error):
                    raise
                log.warning("Cannot check the Lease %s: %s", self._key, error)
            await asyncio.sleep(jitter(self._election.retry / 2, 0.1))

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        """Keep renewing the Lease during a block, and release it unless the block raises.

        Once the Lease is lost, any write from the block or its tasks raises `NotLeader`.
        """
        fence = write_fence.set(self._check_deadline)
        try:
            async with TaskSet(self._keep_renewing).running():
                yield
            await self._release()
        finally:
            write_fence.reset(fence)

    def _check_deadline(self) -> None:
        if time.monotonic() >= self._deadline:
            raise NotLeader(f"lost the Lease {self._key}: it was not renewed in time, or was taken")

    async def _keep_renewing(self) -> None:
        retry, renew_deadline = self._election.retry, self._election.renew_deadline
        while True:
            last_sent = self._deadline - renew_deadline
            await asyncio.sleep(last_sent + retry - time.monotonic())
            # If the renewal is slow, our other requests are first held back and then cancelled.
            # Losing the Lease would cancel them anyway.
            abandon_after = max(retry, last_sent + 0.6 * renew_deadline - time.monotonic())
            lease_priority = self._client.transport.lease_priority
            with lease_priority.renewing(hold_after=retry / 2, abandon_after=abandon_after):
                await self._renew()

    async def _renew(self) -> None:
        """Try until a renewal succeeds, or raise `NotLeader`.

        After a failure the Lease is read again first. The failed write may have reached the
        server, or another process may have taken over.
        """
        must_read = False
        while True:
            self._check_deadline()
            try:
                async with asyncio.timeout(self._deadline - time.monotonic()):
                    if not must_read:
                        await self._write_as_holder()
                    elif not await self._acquire_or_renew():
                        self._deadline = 0.0
                        continue
                return
            except (KubeError, TimeoutError) as error:
                log.warning("Cannot renew the Lease %s: %s", self._key, str(error) or "timed out")
            must_read = True
            await asyncio.sleep(min(self._election.retry / 4, self._deadline - time.monotonic()))

    async def _acquire_or_renew(self) -> bool:
        """Read the Lease, acquire or renew it if possible, and tell whether it is ours."""
        try:
            spec = (await self._send("GET")).spec
        except NotFound:
            if self._held_by_another():  # Its holder does not know yet that it was deleted.
                return False
            await self._write_as_holder(create=True)
            return True
        lost = self._deadline and not self._is_ours(spec)  # A leader never takes the Lease back.
        if lost or self._held_by_another():
            return False
        await self._write_as_holder()
        return True

    def _is_ours(self, spec: LeaseSpec) -> bool:
        return spec.holder_identity == self._election.identity

    def _held_by_another(self) -> bool:
        spec = self._observed.spec if self._observed else LeaseSpec()
        if not spec.holder_identity or self._is_ours(spec):
            return False
        return time.monotonic() < self._observed_since + spec.lease_duration_seconds

    async def _write_as_holder(self, *, create: bool = False) -> None:
        old = self._observed.spec if self._observed else LeaseSpec()
        now, sent, ours = _timestamp(), time.monotonic(), self._is_ours(old)
        spec = LeaseSpec(
            holder_identity=self._election.identity,
            lease_duration_seconds=self._election.duration,
            lease_transitions=0 if create else old.lease_transitions + (not ours),
            acquire_time=old.acquire_time if ours else now,
            renew_time=now,
        )
        await self._send("POST" if create else "PUT", spec)
        self._deadline = sent + self._election.renew_deadline

    async def _release(self) -> None:
        # Read first: a renewal that was cancelled on its way may have reached the server.
        for _ in range(2):
            with suppress(KubeError):
                spec = (await self._send("GET")).spec
                if self._is_ours(spec):
                    free = {"holder_identity": "", "lease_duration_seconds": 1}
                    await self._send("PUT", spec.model_copy(update=free))
                break
        self._deadline = 0.0

    async def _send(self, method: str, spec: LeaseSpec | None = None) -> Lease:
        resource = Lease.resource_type
        request = ApiRequest(method, object_path(resource, self._key))
        if spec is not None:
            metadata: Any = self._observed.metadata if self._observed else None
            if method == "POST":
                request.path = collection_path(resource, self._key.namespace)
                metadata = {"name": self._key.name}
            request.body = codec.encode(
                codec.manifest(resource, {"metadata": metadata, "spec": spec})
            )
        timeout = max(1.0, self._election.renew_deadline / 2)
        lease = codec.decode(Lease, await self._client.transport.send_urgently(request, timeout))
        if self._observed is None or lease.spec != self._observed.spec:
            self._observed_since = time.monotonic()
        self._observed = lease
        return lease


def _timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
