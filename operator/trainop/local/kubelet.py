"""Serves the kubelet's log endpoint, which the API server calls for `kubectl logs`."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from aiohttp import web

from kubeloop import Key
from trainop.local.addresses import LOOPBACK
from trainop.local.container import ContainerRunner

FindContainer = Callable[[Key, str], ContainerRunner | None]


@contextlib.asynccontextmanager
async def serve_logs(find: FindContainer, tls: ssl.SSLContext) -> AsyncIterator[int]:
    """Serve the containers' logs on loopback, and yield the port."""

    async def logs(request: web.Request) -> web.StreamResponse:
        return await _logs(request, find)

    async def anything_else(_: web.Request) -> web.StreamResponse:
        raise web.HTTPBadRequest(text="the local node serves logs, but no exec or port-forward")

    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", logs)
    app.router.add_route("*", "/{path:.*}", anything_else)
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def _logs(request: web.Request, find: FindContainer) -> web.StreamResponse:
    namespace, pod, name = (request.match_info[k] for k in ("namespace", "pod", "container"))
    previous = request.query.get("previous") == "true"
    container = find(Key(namespace, pod), name)
    log = container and container.log(previous)
    if not log:
        which = f'container "{name}" in pod "{pod}"'
        text = (
            f"previous terminated {which} not found" if previous else f"{which} is waiting to start"
        )
        raise web.HTTPBadRequest(text=text)

    remaining = int(request.query.get("limitBytes", 1 << 62))
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    with contextlib.suppress(ConnectionError, FileNotFoundError):
        await response.prepare(request)
        async with contextlib.aclosing(log.read(**_options(request))) as chunks:
            async for chunk in chunks:
                await response.write(chunk[:remaining])
                remaining -= len(chunk)
                if remaining <= 0:
                    break
    return response


def _options(request: web.Request) -> dict[str, Any]:
    query = request.query
    options: dict[str, Any] = {name: query.get(name) == "true" for name in ("follow", "timestamps")}
    if "sinceTime" in query:
        options["since"] = datetime.fromisoformat(query["sinceTime"])
    if "sinceSeconds" in query:
        options["since"] = datetime.now(UTC) - timedelta(seconds=int(query["sinceSeconds"]))
    if "tailLines" in query:
        options["tail_lines"] = int(query["tailLines"])
    return options
