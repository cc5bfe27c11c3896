"""Sends requests over plain HTTP/1.1 connections, with less CPU and memory than aiohttp.

It is a speed trick for a server that is reached without a proxy, and for replies that are read
whole. httptools parses them. Watches, the Lease and any proxy go through aiohttp.
"""

import asyncio
import functools
import re
import socket
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import httptools
from multidict import CIMultiDict
from yarl import URL

from kubeloop._client.connections import CONNECT_SECONDS, handshake_limit
from kubeloop._client.credentials import Access
from kubeloop._client.socket_transport import SocketTransport, open_socket

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(slots=True)
class DirectReply:
    """Has the part of `aiohttp.ClientResponse` that the transport uses."""

    status: int = 0
    headers: CIMultiDict[str] = field(default_factory=CIMultiDict)
    body: list[bytes] = field(default_factory=list)

    async def read(self) -> bytes:
        self.body = [b"".join(self.body)]  # This frees the pieces.
        return self.body[0]


class _Connection(asyncio.Protocol):
    """Carries one request at a time. The `on_` methods are the parser's callbacks."""

    def __init__(self, sock: socket.socket, tls: ssl.SSLContext) -> None:
        self.transport, self.tls, self.idle_since = SocketTransport(sock, self), tls, 0.0
        self._parser = httptools.HttpResponseParser(self)
        self._reply = DirectReply()
        self._answer: asyncio.Future[DirectReply] | None = None

    def send(self, message: bytes) -> asyncio.Future[DirectReply]:
        self._answer = asyncio.get_running_loop().create_future()
        self.transport.write(message)
        return self._answer

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(ConnectionError(f"the reply is not HTTP: {error}"))

    def connection_lost(self, error: Exception | None) -> None:
        framed = any(h in self._reply.headers for h in ("Content-Length", "Transfer-Encoding"))
        if self._reply.status and not (framed or error):  # Such a body ends with its connection.
            self._finish()
        self._fail(error if isinstance(error, OSError) else ConnectionError("Server disconnected"))
        del self._parser  # It refers back to us, so both would wait for a collection.

    def on_header(self, name: bytes, value: bytes) -> None:
        self._reply.headers.add(name.decode("latin-1"), value.decode(errors="replace"))

    def on_headers_complete(self) -> None:
        self._reply.status = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self._reply.body.append(chunk)

    def on_message_complete(self) -> None:
        if self._reply.status < 200:  # Only an interim reply.
            self._reply = DirectReply()
        elif not (self._finish() and self._parser.should_keep_alive()):
            self.transport.abort()

    def _finish(self) -> bool:
        """Hand the reply over, and tell whether a request was waiting for it."""
        answer, reply, self._answer, self._reply = self._answer, self._reply, None, DirectReply()
        if answer is None or answer.done():
            return False
        answer.set_result(reply)
        return True

    def _fail(self, error: OSError) -> None:
        answer, self._answer = self._answer, None
        if answer and not answer.done():
            answer.set_exception(error)
        self.transport.abort()


class DirectPool:
    """An unbounded pool that closes a connection once it is idle for `idle_seconds`."""

    def __init__(self, user_agent: str, idle_seconds: float) -> None:
        self._user_agent, self._idle_seconds = user_agent, idle_seconds
        self._loop, self._handshakes = asyncio.get_running_loop(), handshake_limit()
        self._idle: deque[_Connection] = deque()
        self._busy: set[_Connection] = set()
        self._sweep: asyncio.TimerHandle | None = None

    async def request(
        self,
        access: Access,
        method: str,
        target: str,
        headers: Sequence[tuple[str, str]],
        body: bytes,
        before_sending: Callable[[], None],
    ) -> DirectReply:
        """Return the whole reply, or raise `OSError`.

        `before_sending` is called once there is a connection, and can raise to stop the request.
        """
        if " " in target or _CONTROL_CODES.search(method + target):
            raise ValueError(f"{target!r} is not a path that can be requested")
        prefix, lines = _head(access.server, self._user_agent, tuple(headers))
        head = f"{method} {prefix}{target} HTTP/1.1\r\n{lines}Content-Length: {len(body)}\r\n\r\n"
        connection = self._reuse(access) or await self._connect(access)
        self._busy.add(connection)
        try:
            before_sending()
            reply = await connection.send(head.encode() + body)
        except BaseException:
            connection.transport.abort()
            raise
        finally:
            self._busy.discard(connection)
        connection.idle_since = self._loop.time()
        self._idle.append(connection)
        self._sweep = self._sweep or self._loop.call_later(self._idle_seconds, self._close_idle)
        return reply

    async def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        for connection in (*self._idle, *self._busy):
            connection.transport.abort()
        await asyncio.sleep(0)  # Requests in flight fail in the loop's next turn.

    def _reuse(self, access: Access) -> _Connection | None:
        """Take the connection that was used last, unless its certificates have been replaced."""
        while self._idle:
            connection = self._idle.pop()
            if connection.tls is access.tls and not connection.transport.is_closing():
                return connection
            connection.transport.abort()
        return None

    async def _connect(self, access: Access) -> _Connection:
        url = URL(access.server)
        host, tls = url.raw_host or "", access.tls if url.scheme == "https" else None
        async with self._handshakes.slot(), asyncio.timeout(CONNECT_SECONDS):
            sock = await open_socket(
                host, url.port or 0, tls, (access.tls_name or host).rstrip(".")
            )
        return _Connection(sock, access.tls)

    def _close_idle(self) -> None:
        while self._idle and self._idle[0].idle_since + self._idle_seconds <= self._loop.time():
            self._idle.popleft().transport.abort()
        due = self._idle[0].idle_since + self._idle_seconds if self._idle else None
        self._sweep = None if due is None else self._loop.call_at(due + 0.01, self._close_idle)


@functools.lru_cache(maxsize=32)
def _head(server: str, user_agent: str, headers: tuple[tuple[str, str], ...]) -> tuple[str, str]:
    """Return the path that the server's URL adds, and the lines of the headers."""
    url = URL(server)
    fixed = {"Host": url.host_port_subcomponent, "User-Agent": user_agent}
    lines = [f"{name}: {value}" for name, value in (*fixed.items(), *headers)]
    if any(map(_CONTROL_CODES.search, lines)):
        raise ValueError("a header of the request has a control code in it")
    return url.raw_path.rstrip("/"), "\r\n".join([*lines, "Accept-Encoding: identity", ""])
