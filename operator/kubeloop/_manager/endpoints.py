"""Starts a manager's HTTP servers: metrics, health probes and webhooks."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack

from aiohttp import web
from prometheus_client import CollectorRegistry

from kubeloop._manager.health import Health
from kubeloop._model.errors import ConfigError
from kubeloop._util.timers import Timers
from kubeloop._webhooks import servers
from kubeloop._webhooks.registry import Webhooks

log = logging.getLogger("kubeloop.manager")


class Endpoints:
    """Starts each server that has something to serve, and remembers its port."""

    def __init__(
        self,
        registry: CollectorRegistry,
        health: Health,
        webhooks: Webhooks,
        timers: Timers,
        *,
        metrics_address: str | None,
        health_address: str | None,
    ) -> None:
        self.ports: dict[str, int] = {}
        self._webhooks, self._retry_seconds = webhooks, timers.discovery_interval
        probes = [
            servers.probe("/healthz", health.liveness_problems),
            servers.probe("/readyz", health.readiness_problems),
        ]
        self._metrics_routes = [servers.scrape(registry)]
        self._has_started = False
        self._servers: dict[str, tuple[str | None, Sequence[web.RouteDef]]] = {
            "metrics": (metrics_address, self._metrics_routes),
            "health": (health_address, probes),
        }

    def add_route(self, route: web.RouteDef) -> None:
        """Add a route to the metrics server, or raise an error that says why it cannot be."""
        if self._has_started:
            raise RuntimeError(f"declare {route.path} before the manager runs, outside any setup")
        if not route.path.startswith("/"):
            raise ValueError(f"the path {route.path!r} must start with a slash")
        if any(
            (old.method, old.path) == (route.method, route.path) for old in self._metrics_routes
        ):
            raise ValueError(f"{route.method} {route.path} is served already")
        self._metrics_routes.append(route)

    async def start(self, stack: AsyncExitStack) -> None:
        """Start the servers. They stop when `stack` is closed."""
        self._has_started = True
        for name, (address, routes) in self._servers.items():
            if address:
                self.ports[name] = await stack.enter_async_context(servers.serve(address, routes))
        await self.start_webhooks(stack)

    async def start_webhooks(self, stack: AsyncExitStack) -> None:
        """Start the webhook server, unless it is running or no webhook is declared."""
        if self._webhooks._any_declared.is_set() and "webhooks" not in self.ports:
            self.ports["webhooks"] = await stack.enter_async_context(self._webhooks.serving())

    async def serve_late_webhooks(self) -> None:
        """Run the webhook server if the first webhook is declared after startup.

        Controllers are running by then, so a missing certificate is retried instead of fatal.
        """
        await self._webhooks._any_declared.wait()
        while "webhooks" not in self.ports:
            try:
                async with self._webhooks.serving() as self.ports["webhooks"]:
                    await asyncio.Future()
            except ConfigError as error:
                log.error("The webhooks are not served yet: %s", error)
                await asyncio.sleep(self._retry_seconds)
