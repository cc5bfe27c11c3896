"""HTTP to the API server: connection pools, limits, credentials and retries.

HTTP/1.1 gives each watch a connection of its own, so one bounded pool would let watches starve
requests, and requests starve the Lease. There are three.
"""

import asyncio
import functools
import logging
import socket
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from kubeloop.credentials import Access, Credentials
from kubeloop.errors import NotLeader, Unreachable, from_reply
from kubeloop.limits import FairSlots, Gate, TokenBucket, backoff
from kubeloop.scope import current_scope, write_fence
from kubeloop.wire import JSON

log = logging.getLogger(__name__)

IDLE_SECONDS = 60.0
"""The API server closes a connection after 90 idle seconds. We must be the first to drop it."""

_MAX_RETRIES = 10
_MAX_RETRY_AFTER = 60
_READ_RETRIES = 3
_NO_ANSWER = (aiohttp.ClientError, OSError)  # `TimeoutError` is an `OSError`.
_NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
_CONNECT_SECONDS = 10
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


@dataclass(slots=True)
class Request:
    """One request. `sent` turns true once the server may have seen it."""

    method: str
    path: str
    params: Mapping[str, str] | None = None
    body: bytes | None = None
    content_type: str = JSON
    accept: str = JSON
    sent: bool = False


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
    ) -> None:
        self.credentials = credentials
        self.replies: Counter[tuple[str, int]] = Counter()
        """How many replies came, by method and status. Status 0 counts those that did not."""
        self._slots, self._rate, self._timeout = slots, rate, timeout
        self._requests, self._streams, self._urgent = (_pool(user_agent) for _ in range(3))

    @property
    def has_answered(self) -> bool:
        """Whether the server has ever replied."""
        return any(status for _, status in self.replies)

    async def close(self) -> None:
        """Close every connection."""
        for pool in (self._requests, self._streams, self._urgent):
            await pool.close()

    async def send(self, request: Request) -> bytes:
        """Return the reply's body, after any retries that are safe."""
        retries = 0
        while True:
            try:
                response, body = await self._send_in_turn(request)
            except Unreachable:
                if request.method != "GET" or not request.sent or retries >= _READ_RETRIES:
                    raise
                delay = backoff(retries, first=0.1, longest=1.0)
            else:
                if response.status < 300:
                    return body
                asked = _retry_after(response)
                if asked is None or retries >= _MAX_RETRIES:
                    raise from_reply(response.status, body)
                delay = asked
            retries += 1
            await asyncio.sleep(delay)

    async def send_urgently(self, request: Request, timeout: float) -> bytes:
        """Send once, outside every limit and on connections that nothing else uses."""
        response, body = await self._exchange(self._urgent, request, timeout)
        if response.status >= 300:
            raise from_reply(response.status, body)
        return body

    @asynccontextmanager
    async def stream(
        self, request: Request, *, silence: float | None = None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yield a reply's chunks. Raise `Unreachable` if nothing comes for `silence` seconds."""
        limits = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence)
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

    async def _send_in_turn(self, request: Request) -> tuple[aiohttp.ClientResponse, bytes]:
        await self._slots.acquire(current_scope.get())
        try:
            if self._rate:
                await self._rate.take()
            return await self._exchange(self._requests, request, self._timeout)
        finally:
            self._slots.release()

    async def _exchange(
        self, pool: aiohttp.ClientSession, request: Request, timeout: float
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        try:
            async with asyncio.timeout(timeout):
                response = await self._open(pool, request, pool.timeout)
                return response, await response.read()
        except _NO_ANSWER as error:
            raise self._unreachable(error) from error

    async def _open(
        self, pool: aiohttp.ClientSession, request: Request, limits: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        access = await self.credentials.current()
        response = await self._open_as(access, pool, request, limits)
        if response.status == 401:
            await response.read()
            fresh = await self.credentials.current(refused=access)
            if fresh != access:
                response = await self._open_as(fresh, pool, request, limits)
        if warning := response.headers.get("Warning"):
            _warn_once(warning)
        return response

    async def _open_as(
        self,
        access: Access,
        pool: aiohttp.ClientSession,
        request: Request,
        limits: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        _check_fence(request.method)
        headers = {"Accept": request.accept}
        if request.body is not None:
            headers["Content-Type"] = request.content_type
        if access.authorization:
            headers["Authorization"] = access.authorization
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
                proxy=access.proxy,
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
        elif isinstance(error, aiohttp.ClientConnectorError):
            problem = str(error.os_error)
        else:
            problem = " ".join(str(error).split()) or type(error).__name__
        return Unreachable(
            f"cannot reach the API server at {self.credentials.access.server} ({problem}): "
            "check that the cluster is up and that the kubeconfig names it"
        )


class _Connector(aiohttp.TCPConnector):
    """Opens a few connections at a time, and checks the fence once more with one in hand.

    A TLS handshake takes milliseconds of the loop, so a burst that began with 64 would stall it.
    Connecting takes time, and aiohttp by itself repeats a PUT or DELETE that was cut off.
    """

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=IDLE_SECONDS, socket_factory=_probing_socket)
        self._handshakes = Gate(width=8, seconds=0.25)

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        async with self._handshakes.passage():
            connection = await super().connect(req, *args, **kwargs)
        try:
            _check_fence(req.method)
        except NotLeader:
            connection.release()
            raise
        return connection


def _check_fence(method: str) -> None:
    if method != "GET" and (fence := write_fence.get()):
        fence()


def _pool(user_agent: str) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=_Connector(),
        headers={"User-Agent": user_agent, "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
    )


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Return a socket that notices within 45 s that its peer has vanished."""
    family, kind, protocol, *_ = address
    sock = socket.socket(family, kind, protocol)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    seconds = response.headers.get("Retry-After", "")
    if (response.status == 429 or response.status >= 500) and seconds.isdecimal():
        return min(int(seconds), _MAX_RETRY_AFTER)
    return None


@functools.lru_cache(maxsize=256)
def _warn_once(header: str) -> None:
    log.warning("The API server warns: %s", header.removeprefix("299 - "))
