"""The HTTP server and routes behind probes, metrics and webhooks.

They run on the event loop on purpose. If the loop is blocked, the liveness probe gets no answer.
"""

import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from kubeloop._model.errors import ConfigError

_LARGEST_BODY = 7 * 2**20


def split_address(address: str) -> tuple[str | None, int]:
    """Parse `host:port`, `[::1]:port`, or `:port` for every interface."""
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ConfigError(f"{address!r} is not an address to listen on: write host:port or :port")
    return host.strip("[]") or None, int(port)


@asynccontextmanager
async def serve(
    address: str, routes: Iterable[web.RouteDef], tls: ssl.SSLContext | None = None
) -> AsyncIterator[int]:
    """Serve routes during an `async with` block, and yield the port."""
    host, port = split_address(address)
    app = web.Application(client_max_size=_LARGEST_BODY)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            problem = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise ConfigError(f"cannot listen on {address} ({problem}): choose another") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def probe(path: str, problems: Callable[[], Awaitable[list[str]]]) -> web.RouteDef:
    """Return a route that answers 200, or 500 with one line for each problem."""

    async def answer(_: web.Request) -> web.Response:
        found = await problems()
        return web.Response(status=500 if found else 200, text="\n".join(found) or "ok")

    return web.get(path, answer)


def scrape(registry: CollectorRegistry) -> web.RouteDef:
    """Return a route that serves a registry at `/metrics`."""

    async def answer(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    return web.get("/metrics", answer)
