"""Connection pools for the API server, with TCP keepalive and proxy support."""

import asyncio
import socket
import ssl
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from yarl import URL

from kubeloop._client.context import check_fence
from kubeloop._client.proxies import Proxy
from kubeloop._model.errors import NotLeader
from kubeloop._util.ratelimit import ExpiringSemaphore

CONNECT_SECONDS = 10
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


def new_pool(user_agent: str, proxy: Proxy | None, idle_seconds: float) -> aiohttp.ClientSession:
    """Return an unbounded pool that closes a connection once it is idle for `idle_seconds`."""
    socks = proxy.url if proxy and proxy.is_socks else None
    return aiohttp.ClientSession(
        connector=_SocksConnector(idle_seconds, socks) if socks else _Connector(idle_seconds),
        proxy=proxy.url if proxy and not socks else None,
        headers={"User-Agent": user_agent, "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
    )


def handshake_limit() -> ExpiringSemaphore:
    """A TLS handshake blocks the event loop for milliseconds, so 64 at once would stall it."""
    return ExpiringSemaphore(size=8, seconds=0.25)


class _Connector(aiohttp.TCPConnector):
    """Limits concurrent TLS handshakes, and checks leadership again once it has a connection.

    Leadership is checked here because it can be lost while connecting, and because aiohttp retries
    an interrupted PUT or DELETE on a new connection without going through the transport's check.
    """

    def __init__(self, idle_seconds: float) -> None:
        super().__init__(limit=0, keepalive_timeout=idle_seconds, socket_factory=keepalive_socket)
        self._handshakes = handshake_limit()

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        async with self._handshakes.slot():
            connection = await super().connect(req, *args, **kwargs)
        try:
            check_fence(req.method)
        except NotLeader:
            connection.release()
            raise
        return connection


class _SocksConnector(_Connector):
    """Connects through a SOCKS5 proxy, which also resolves the server's name.

    aiohttp-socks would ignore `tls-server-name` and leave TCP keepalive off.
    """

    def __init__(self, idle_seconds: float, proxy: URL) -> None:
        super().__init__(idle_seconds)
        self._proxy = proxy

    async def _create_connection(
        self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any
    ) -> ResponseHandler:
        from python_socks import ProxyError, ProxyType  # Few programs need it.
        from python_socks.async_.asyncio import Proxy as Socks

        via, host = self._proxy, req.url.raw_host or ""
        tls = req.ssl if req.is_ssl() and isinstance(req.ssl, ssl.SSLContext) else None
        socks = Socks(
            ProxyType.SOCKS5, via.host or "", via.port or 1080, via.user, via.password, rdns=True
        )
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                sock = await socks.connect(host, req.url.port or 0)
                _keep_alive(sock)
                _, protocol = await self._loop.create_connection(
                    self._factory,
                    sock=sock,
                    ssl=tls,
                    server_hostname=(req.server_hostname or host) if tls else None,
                )
        except (ProxyError, OSError) as error:
            cause = OSError(str(error) or "timed out")
            raise aiohttp.ClientConnectorError(req.connection_key, cause) from error
        return protocol


def keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Return a new socket for an address, with TCP keepalive on."""
    family, kind, protocol, *_ = address
    sock = socket.socket(family, kind, protocol)
    _keep_alive(sock)
    return sock


def _keep_alive(sock: socket.socket) -> None:
    """Turn on TCP keepalive, so that a dead peer is detected within 45 s."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
