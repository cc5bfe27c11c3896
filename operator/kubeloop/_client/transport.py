"""HTTP to the API server: connection pools, limits, credentials and retries.

Ordinary requests, streams and Lease renewals each have their own pool and limits. With HTTP/1.1
every watch occupies a connection, so under one shared limit watches could starve requests, and
requests could starve the Lease.
"""

import asyncio
import functools
import logging
import re
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

import aiohttp
from yarl import URL

from kubeloop._client.codec import JSON
from kubeloop._client.connections import CONNECT_SECONDS, new_pool
from kubeloop._client.context import check_fence, current_scope
from kubeloop._client.credentials import Access, Credentials
from kubeloop._client.flow_control import LeasePriority, Ticket, WriteLimiter
from kubeloop._model.errors import Unreachable, from_reply
from kubeloop._util.backoff import backoff
from kubeloop._util.ratelimit import FairSlots, TokenBucket

log = logging.getLogger("kubeloop.transport")

_MAX_RETRIES = 10
_MAX_RETRY_AFTER = 60
_READ_RETRIES = 3
_NO_ANSWER = (aiohttp.ClientError, OSError)  # `TimeoutError` is an `OSError`.
_NOT_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)
_WARNING = re.compile(r'\b299 \S+ "((?:[^"\\]|\\.)*)"')


@dataclass(slots=True)
class ApiRequest:
    """One HTTP request. `sent` becomes true once the server may have seen it."""

    method: str
    path: str
    params: Mapping[str, str] | None = None
    body: bytes | None = None
    content_type: str = JSON
    accept: str = JSON
    sent: bool = False
    resource: str = ""
    """The resource of a write, such as `pods`. Writes are limited by method and resource."""
    namespace: str = ""
    """The namespace of a write. Each has its own limit, since a webhook may be slow in only one."""


class Transport:
    """Sends requests and raises typed errors. It knows nothing of kinds."""

    def __init__(
        self,
        credentials: Credentials,
        *,
        slots: FairSlots,
        rate: TokenBucket | None,
        timeout: float,
        user_agent: str,
        idle_timeout: float,
        max_page_size: int,
    ) -> None:
        if max_page_size < 1:
            raise ValueError("max_page_size must be at least 1")
        self.credentials = credentials
        self.max_page_size = max_page_size
        self.replies: Counter[tuple[str, int]] = Counter()
        """The number of requests by method and HTTP status. Status 0 means that no reply came."""
        self.lease_priority = LeasePriority()
        self._slots, self._writes = slots, WriteLimiter(slots.size)
        self._rate, self._timeout = rate, timeout
        pools = (new_pool(user_agent, credentials.proxy, idle_timeout) for _ in range(3))
        self._requests, self._streams, self._urgent = pools

    @property
    def has_answered(self) -> bool:
        """Whether the server has ever replied."""
        return any(status for _, status in self.replies)

    async def close(self) -> None:
        """Close every connection."""
        for pool in (self._requests, self._streams, self._urgent):
            await pool.close()
        await self.credentials.close()

    async def send(self, request: ApiRequest) -> bytes:
        """Send a request and return the reply's body.

        Any request is retried when the server sends `Retry-After`. Only reads are retried after a
        broken connection, since a write may already have been applied.
        """
        ticket = Ticket()
        try:
            if request.method != "GET":
                kind = request.method, request.resource
                await self._writes.enter(ticket, kind, request.namespace, current_scope.get())
            return await self._send_with_retries(request, ticket)
        finally:
            self._writes.leave(ticket)

    async def _send_with_retries(self, request: ApiRequest, ticket: Ticket) -> bytes:
        retries = 0
        while True:
            try:
                response, body = await self._send_within_limits(request, ticket)
            except Unreachable:
                if request.method != "GET" or not request.sent or retries >= _READ_RETRIES:
                    raise
                delay = backoff(retries, first=0.1, longest=1.0)
            else:
                if response.status < 300:
                    return body
                retry_after = _retry_after(response)
                if retry_after is None or retries >= _MAX_RETRIES:
                    raise from_reply(response.status, body)
                delay = retry_after
            retries += 1
            await asyncio.sleep(delay)

    async def send_urgently(self, request: ApiRequest, timeout: float) -> bytes:
        """Send a Lease request: once, outside every limit and on connections of its own."""
        try:
            async with asyncio.timeout(timeout):
                response, body = await self._exchange(self._urgent, request)
        except _NO_ANSWER as error:
            raise self._unreachable(error) from error
        if response.status >= 300:
            raise from_reply(response.status, body)
        return body

    @asynccontextmanager
    async def stream(
        self, request: ApiRequest, *, silence: float | None = None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yield a reply's chunks. Raise `Unreachable` if nothing comes for `silence` seconds."""
        limits = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=silence)
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._open(self._streams, request, limits)
            async with response:
                if response.status >= 300:
                    error = from_reply(response.status, await response.read())
                    await asyncio.sleep(_retry_after(response) or 0)
                    raise error
                yield response.content.iter_any()
        except _NO_ANSWER as error:
            raise self._unreachable(error) from error

    async def _send_within_limits(
        self, request: ApiRequest, ticket: Ticket
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        await self._slots.acquire(current_scope.get())
        try:
            if self._rate:
                await self._rate.take()
            await self.lease_priority.may_send.wait()
            sent = self._writes.sending(ticket)
            response, body = await self._exchange_with_timeout(request)
            if response.status != 429:
                self._writes.answered(ticket, sent)
            return response, body
        finally:
            self._slots.release()

    async def _exchange_with_timeout(
        self, request: ApiRequest
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        in_flight, limit = self.lease_priority.in_flight, asyncio.timeout(self._timeout)
        try:
            async with limit:
                in_flight.add(limit)
                return await self._exchange(self._requests, request)
        except _NO_ANSWER as error:
            if limit not in in_flight:  # `LeasePriority` abandoned the request.
                raise Unreachable(
                    "gave up waiting for the API server, so that the Lease could be renewed: "
                    "look for a slow admission webhook, or give the Lease a FlowSchema"
                ) from error
            raise self._unreachable(error) from error
        finally:
            in_flight.discard(limit)

    async def _exchange(
        self, pool: aiohttp.ClientSession, request: ApiRequest
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        response = await self._open(pool, request, pool.timeout)
        return response, await response.read()

    async def _open(
        self, pool: aiohttp.ClientSession, request: ApiRequest, limits: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        """Send a request and wait for the headers. After a 401, retry once with new credentials."""
        access = await self.credentials.current()
        response = await self._open_as(access, pool, request, limits)
        if response.status == 401:
            await response.read()
            fresh = await self.credentials.current(rejected=access)
            if fresh != access:
                response = await self._open_as(fresh, pool, request, limits)
        for header in response.headers.getall("Warning", ()):
            for warning in _WARNING.findall(header):  # A proxy may join several into one header.
                _warn_once(warning)
        return response

    async def _open_as(
        self,
        access: Access,
        pool: aiohttp.ClientSession,
        request: ApiRequest,
        limits: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        check_fence(request.method)
        headers = [("Accept", request.accept), *access.impersonation]
        if access.authorization:
            headers.append(("Authorization", access.authorization))
        if request.body is not None:
            headers.append(("Content-Type", request.content_type))
        query = f"?{urlencode(request.params)}" if request.params else ""
        sent_before, request.sent, status = request.sent, True, 0
        try:
            response = await pool.request(
                request.method,
                URL(access.server + request.path + query, encoded=True),
                data=request.body,
                headers=headers,
                ssl=access.tls,
                server_hostname=access.tls_name,
                timeout=limits,
                allow_redirects=False,
            )
            status = response.status
            return response
        except _NOT_CONNECTED:
            request.sent = sent_before
            raise
        finally:
            self.replies[request.method, status] += 1

    def _unreachable(self, error: Exception) -> Unreachable:
        if isinstance(error, TimeoutError):
            problem = "timed out"
        elif isinstance(error, aiohttp.ClientResponseError):  # Its text has the proxy's password.
            problem = " ".join(f"HTTP {error.status} {error.message}".split())
        elif isinstance(error, aiohttp.ClientConnectorError):
            problem = str(error.os_error)
        else:
            problem = " ".join(str(error).split()) or type(error).__name__
        server, proxy = self.credentials.access.server, self.credentials.proxy
        route, advice = "", "check that the cluster is up and that the kubeconfig names it"
        if proxy:
            route, advice = f" through {proxy}", "check the proxy, or connect without it"
            if proxy.setting != "proxy-url":
                advice += f" by adding {URL(server).host} to $NO_PROXY"
        return Unreachable(f"cannot reach the API server at {server}{route} ({problem}): {advice}")


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    seconds = response.headers.get("Retry-After", "")
    if (response.status == 429 or response.status >= 500) and seconds.isdecimal():
        return min(int(seconds), _MAX_RETRY_AFTER)
    return None


@functools.lru_cache(maxsize=256)
def _warn_once(quoted: str) -> None:
    log.warning("The API server warns: %s", re.sub(r"\\(.)", r"\1", quoted))
