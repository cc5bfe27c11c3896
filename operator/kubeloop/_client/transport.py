"""HTTP to the API server: connection pools, limits, credentials and retries.

Ordinary requests, streams and Lease renewals each have their own pool and limits. With HTTP/1.1
every watch occupies a connection, so under one shared limit watches could starve requests, and
requests could starve the Lease.
"""

import asyncio
import copy
import dataclasses
import functools
import logging
import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Self, TypeAlias, TypeVar

import aiohttp
from yarl import URL

from kubeloop._client.connections import CONNECT_SECONDS, new_pool
from kubeloop._client.context import check_fence, current_scope
from kubeloop._client.credentials import Access, Credentials
from kubeloop._client.direct import DirectPool, DirectReply
from kubeloop._client.flow_control import LeasePriority, Ticket, WriteLimiter
from kubeloop._client.impersonation import Headers
from kubeloop._client.request import ApiRequest
from kubeloop._model.errors import Unreachable, from_reply
from kubeloop._util.backoff import backoff
from kubeloop._util.fair_share import NamespaceSlots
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

_Reply: TypeAlias = aiohttp.ClientResponse | DirectReply
R = TypeVar("R", bound=_Reply)
_Sender: TypeAlias = Callable[[Access, ApiRequest], Awaitable[R]]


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
        fair: bool = False,
    ) -> None:
        if max_page_size < 1:
            raise ValueError("max_page_size must be at least 1")
        self.credentials = credentials
        self.max_page_size = max_page_size
        self.page_decoding = asyncio.Lock()
        """Held by the list that is decoding a page, so that the stalls of several do not add up."""
        self.replies: Counter[tuple[str, int]] = Counter()
        """The number of requests by method and HTTP status. Status 0 means that no reply came."""
        self.lease_priority = LeasePriority()
        self._slots, self._writes = slots, WriteLimiter(slots.size, fair=fair)
        self._namespace_slots = NamespaceSlots(slots.size) if fair else None
        self._rate, self._timeout = rate, timeout
        self._impersonation: Headers = ()
        pools = (new_pool(user_agent, credentials.proxy, idle_timeout) for _ in range(3))
        self._requests, self._streams, self._urgent = pools
        self._direct = DirectPool(user_agent, idle_timeout)
        self._send_request: _Sender[_Reply] = functools.partial(_send_directly, self._direct)
        if credentials.proxy or URL(credentials.access.server).user:
            self._send_request = functools.partial(_send_with_aiohttp, self._requests)

    @property
    def has_answered(self) -> bool:
        """Whether the server has ever replied."""
        return any(status for _, status in self.replies)

    def impersonating(self, headers: Headers) -> Self:
        """Return a transport that sends these headers, and shares everything else with this one."""
        other = copy.copy(self)
        other._impersonation = headers
        return other

    async def close(self) -> None:
        """Close every connection."""
        for pool in (self._direct, self._requests, self._streams, self._urgent):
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
                send = functools.partial(_send_with_aiohttp, self._urgent)
                response = await self._open(send, request)
                body = await response.read()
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
                send = functools.partial(_send_with_aiohttp, self._streams, limits=limits)
                response = await self._open(send, request)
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
    ) -> tuple[_Reply, bytes]:
        scope, by_namespace = current_scope.get(), self._namespace_slots
        namespace = scope.key.namespace if scope else request.namespace
        await (by_namespace.acquire(namespace) if by_namespace else self._slots.acquire(scope))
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
            if by_namespace:
                by_namespace.release(namespace)
            else:
                self._slots.release()

    async def _exchange_with_timeout(self, request: ApiRequest) -> tuple[_Reply, bytes]:
        in_flight, limit = self.lease_priority.in_flight, asyncio.timeout(self._timeout)
        try:
            async with limit:
                in_flight.add(limit)
                response = await self._open(self._send_request, request)
                return response, await response.read()
        except _NO_ANSWER as error:
            if limit not in in_flight:  # `LeasePriority` abandoned the request.
                raise Unreachable(
                    "gave up waiting for the API server, so that the Lease could be renewed: "
                    "look for a slow admission webhook, or give the Lease a FlowSchema"
                ) from error
            raise self._unreachable(error) from error
        finally:
            in_flight.discard(limit)

    async def _open(self, send: _Sender[R], request: ApiRequest) -> R:
        """Send a request and wait for the headers. After a 401, retry once with new credentials."""
        access = await self.credentials.current()
        response = await self._open_as(access, send, request)
        if response.status == 401:
            await response.read()
            fresh = await self.credentials.current(rejected=access)
            if fresh != access:
                response = await self._open_as(fresh, send, request)
        for header in response.headers.getall("Warning", ()):
            for warning in _WARNING.findall(header):  # A proxy may join several into one header.
                _warn_once(warning)
        return response

    async def _open_as(self, access: Access, send: _Sender[R], request: ApiRequest) -> R:
        check_fence(request.method)
        if self._impersonation:
            access = dataclasses.replace(access, impersonation=self._impersonation)
        status = 0
        try:
            response = await send(access, request)
            status = response.status
            return response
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


async def _send_with_aiohttp(
    pool: aiohttp.ClientSession,
    access: Access,
    request: ApiRequest,
    limits: aiohttp.ClientTimeout | None = None,
) -> aiohttp.ClientResponse:
    sent_before, request.sent = request.sent, True
    try:
        return await pool.request(
            request.method,
            URL(access.server + request.target, encoded=True),
            data=request.body,
            headers=request.headers(access),
            ssl=access.tls,
            server_hostname=access.tls_name,
            timeout=limits or pool.timeout,
            allow_redirects=False,
        )
    except _NOT_CONNECTED:
        request.sent = sent_before
        raise


async def _send_directly(pool: DirectPool, access: Access, request: ApiRequest) -> DirectReply:
    def before_sending() -> None:
        check_fence(request.method)  # Leadership can be lost while connecting.
        request.sent = True

    headers, body = request.headers(access), request.body or b""
    return await pool.request(access, request.method, request.target, headers, body, before_sending)


def _retry_after(response: _Reply) -> float | None:
    seconds = response.headers.get("Retry-After", "")
    if (response.status == 429 or response.status >= 500) and seconds.isdecimal():
        return min(int(seconds), _MAX_RETRY_AFTER)
    return None


@functools.lru_cache(maxsize=256)
def _warn_once(quoted: str) -> None:
    log.warning("The API server warns: %s", re.sub(r"\\(.)", r"\1", quoted))
