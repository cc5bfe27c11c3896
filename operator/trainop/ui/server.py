"""Starts and stops the web server with its watches."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Sequence

from aiohttp import web

from kubeloop import Client
from trainop.errors import UserError
from trainop.jobs import Kind
from trainop.ui.access import TokenGuard
from trainop.ui.cluster import WatchedCluster
from trainop.ui.routes import Routes

LOOPBACK = "127.0.0.1"


@contextlib.asynccontextmanager
async def serve(
    client: Client, kinds: Sequence[Kind], namespace: str = "", port: int = 0
) -> AsyncIterator[str]:
    """Serve the page for the length of a block, and yield its address with the token.

    An empty `namespace` means all, and `port` 0 any that is free.
    """
    cluster, access, app = WatchedCluster(client, kinds, namespace), TokenGuard(), web.Application()
    access.install(app)
    app.add_routes(Routes(cluster).table())
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    async with contextlib.AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, LOOPBACK, port).start()
        except OSError as error:
            why = os.strerror(error.errno or 0)
            raise UserError(f"cannot listen on port {port} ({why}): choose another") from None
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        stack.callback(tasks.create_task(cluster.run()).cancel)
        await cluster.ready.wait()
        yield f"http://{LOOPBACK}:{runner.addresses[0][1]}/?token={access.token}"
