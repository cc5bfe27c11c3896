"""Runs the setup functions of `Manager.when_served`, isolated from each other."""

from collections.abc import Mapping
from typing import Any

from kubeloop._cache.cache import Cache
from kubeloop._cache.shared import CacheGroup, SharedCaches
from kubeloop._client.client import Client
from kubeloop._controller.controller import Controller
from kubeloop._manager.discovery import Discovery, Setup
from kubeloop._util.callbacks import call_logged, call_plain
from kubeloop._util.timers import Timers


class Setups:
    """Gives each setup a cache group of its own, so that its failure or delay affects no other."""

    def __init__(
        self,
        client: Client,
        caches: SharedCaches,
        controllers: Mapping[str, Controller[Any]],
        timers: Timers,
    ) -> None:
        self.discovery = Discovery(client, timers, self._run)
        self.failures_at_startup = 0
        """How many setups raised before the manager became ready."""
        self._caches, self._controllers = caches, controllers
        self._required = caches.current_group
        self._starting = True

    def end_startup(self) -> None:
        """Note that the manager is ready. Caches that are declared from now on are not required."""
        self._starting = False
        self._caches.current_group = CacheGroup()

    def is_optional(self, cache: Cache[Any]) -> bool:
        """Tell whether the manager can be ready while this cache's API is down.

        It can if `when_served` names that API, and no code outside a setup asked for the cache.
        """
        api_version = cache.model.resource_type.api_version
        return api_version in self.discovery.api_versions and cache not in self._required.caches

    def run_pending(self) -> None:
        """Call every pending setup without asking the cluster, to learn what it declares."""
        while self.discovery.pending:
            _, setup = self.discovery.pending.pop(0)
            setup()

    def _run(self, setup: Setup) -> None:
        """Call a setup in a new cache group, which counts as failed unless the setup returns."""
        outer_group, controllers_before = self._caches.current_group, len(self._controllers)
        self._caches.current_group = group = CacheGroup(failed=True)

        def declare() -> None:
            call_plain(setup)
            for controller in list(self._controllers.values())[controllers_before:]:
                controller._require_reconciler()
            group.failed = False

        call_logged("A when_served setup", declare)
        self._caches.current_group = outer_group
        if group.failed and self._starting:
            self.failures_at_startup += 1
