"""The manager owns every task, and starts and stops them in order.

    endpoints and webhooks -> caches -> ready -> election -> controllers and the leader's tasks

They stop in reverse, so the Lease is released only after the last reconcile has ended.
"""

import asyncio
import functools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Self, TypeVar

from aiohttp import web

from kubeloop._cache.cache import Cache
from kubeloop._cache.reflector import Reflector
from kubeloop._client.client import Client
from kubeloop._controller.controller import Controller, Predicate
from kubeloop._controller.metrics import Metrics
from kubeloop._controller.recorder import CoreEvent, Recorder
from kubeloop._controller.setups import Declarations, OptionalKinds
from kubeloop._controller.workqueue import MAX_RETRY_SECONDS
from kubeloop._manager.leader_election import Elector, LeaderElection
from kubeloop._model.errors import ConfigError, Unreachable
from kubeloop._model.rbac import PolicyRules
from kubeloop._model.resource import Resource, ResourceType, Untyped
from kubeloop._model.selectors import Fields, Selection, Selector
from kubeloop._util.callbacks import (
    call_logged,
    call_plain,
    require_plain_function,
    resolve,
    to_seconds,
)
from kubeloop._util.exception_groups import sole_cause
from kubeloop._util.tasks import Job, TaskSet, repeat, run_until_stopped
from kubeloop._webhooks import servers
from kubeloop._webhooks.registry import Webhooks

log = logging.getLogger("kubeloop.manager")

R = TypeVar("R", bound=Resource)

DISCOVERY_SECONDS = 10.0
_SYNC_SECONDS = 120
_FLUSH_SECONDS = 1.0


class Manager:
    """Runs controllers on shared caches. Nothing is global, so a process can have several.

    `namespaces` limits the caches; by default they cover the cluster. Without `election`, two
    copies of the process would both reconcile. `/metrics` is served on `metrics_address`, and
    `/healthz` and `/readyz` on `health_address`, as `host:port` or `:port`; by default neither
    is. On a stop, running reconciles get `drain_seconds` to end.
    """

    def __init__(
        self,
        client: Client,
        *,
        namespaces: Iterable[str] = (),
        election: LeaderElection | None = None,
        metrics_address: str | None = None,
        health_address: str | None = None,
        drain_seconds: float | timedelta = 20.0,
    ) -> None:
        if isinstance(namespaces, str):
            raise TypeError(f"namespaces must be a list of names, such as [{namespaces!r}]")
        self.client = client
        self.namespaces = () if "" in (names := sorted(set(namespaces))) else tuple(names)
        self.ready = asyncio.Event()
        """Set once the caches are synced, on standbys too."""
        self.is_leader = False
        """Whether controllers run in this process now."""
        self.ports: dict[str, int] = {}
        """The ports of `metrics`, `health` and `webhooks`, for when an address has port 0."""
        self.metrics = Metrics(client)
        self.registry = self.metrics.registry
        """The Prometheus registry behind `/metrics`. Register your own series with it."""
        self.webhooks = Webhooks(
            self.metrics, self.namespaces, self.ready, self._webhook_declared, self._declare_offline
        )
        self.recorder = Recorder(client)
        self._election, self._drain_seconds = election, to_seconds(drain_seconds, "drain_seconds")
        self._addresses = {"metrics": metrics_address, "health": health_address}
        self._rights = PolicyRules()
        self._caches: dict[tuple[type[Resource], Selection, tuple[str, ...]], Cache[Any]] = {}
        self._by_kind: dict[tuple[str, str], list[Cache[Any]]] = {}
        self._required = self._declaring = Declarations()
        self._controllers: dict[str, Controller[Any]] = {}
        self._optional = OptionalKinds(client, self._run_setup)
        self._start_up_problems: list[str] = []
        self._has_webhooks = asyncio.Event()
        self._watching, self._reconciling = TaskSet(), TaskSet()
        self._everywhere, self._leading = TaskSet(self._serve_late_webhooks), TaskSet()
        self._used = False

    def now(self) -> datetime:
        """Return the time in UTC. Pass it into decisions, to keep them pure."""
        return datetime.now(UTC)

    def cache(
        self,
        model: type[R],
        *,
        labels: Selector | None = None,
        fields: Fields | None = None,
        all_namespaces: bool = False,
    ) -> Cache[R]:
        """Return the cache for a model and selectors. Equal requests share one cache and watch.

        It covers the manager's namespaces, unless `all_namespaces`. A model that declares only
        `metadata` is sent nothing else. A cache made after the start is empty until `synced`.
        """
        resource = _resource_type(model)
        namespaces = self.namespaces if resource.namespaced and not all_namespaces else ()
        identity = model, Selection.of(labels, fields), namespaces
        self._rights.add(resource, "get", "list", "watch", all_namespaces=all_namespaces)
        if identity not in self._caches:
            cache = self._caches[identity] = Cache(self.client, *identity)
            self._by_kind.setdefault((resource.group, resource.plural), []).append(cache)
            self._watching.add(cache.run)
        self._declaring.caches.add(self._caches[identity])
        return self._caches[identity]

    def controller(
        self,
        model: type[R],
        *,
        name: str | None = None,
        workers: int = 16,
        labels: Selector | None = None,
        when: Predicate[R] | None = None,
        timeout: float | timedelta | None = None,
        max_retry_seconds: float | timedelta = MAX_RETRY_SECONDS,
    ) -> Controller[R]:
        """Declare a controller for the objects of a kind that have `labels`.

        `name`, by default `<kind>-controller`, appears in events, metrics, logs and managed
        fields. Up to `workers` objects are reconciled at once, each by one worker. `when` filters
        the object's own changes, except during its deletion. A reconcile is cancelled and retried
        after `timeout` seconds; by default, never. A failed reconcile is retried after 5 ms,
        doubled for each failure in a row, up to `max_retry_seconds`.
        """
        name = name or f"{_resource_type(model).kind.lower()}-controller"
        if name in self._controllers:
            raise ValueError(f"there is a controller named {name} already: pass another name")
        if workers < 1:
            raise ValueError(f"{name} needs at least one worker")
        if when is not None:
            require_plain_function(when, "a when= predicate")
        if (max_retry_seconds := to_seconds(max_retry_seconds, "max_retry_seconds")) <= 0:
            raise ValueError(f"max_retry_seconds must be more than 0, not {max_retry_seconds}")
        controller = Controller(
            self,
            self.cache(model, labels=labels),
            name=name,
            workers=workers,
            when=when,
            timeout=None if timeout is None else to_seconds(timeout, "timeout"),
            max_retry_seconds=max_retry_seconds,
        )
        self._controllers[name] = controller
        self._reconciling.add(self._once_synced(controller.run))
        self.needs(CoreEvent, "create", "patch")
        if "status" in model.model_fields or issubclass(model, Untyped):
            self.needs(model, "patch", subresource="status")
        return controller

    def when_served(self, model: type[Resource], setup: Callable[[], object]) -> None:
        """Call `setup` at the start if the cluster serves a kind, or within 10 s of when it does.

        Declare in it the controllers and caches that need a CRD which may not be installed.
        Set-ups are independent: while one's API is down, the others run and the manager is ready.
        If one raises, that is logged, and its controllers, tasks and webhooks do not run. If
        that happens at the start, `/readyz` fails too, which halts a rollout.
        """
        require_plain_function(setup, "a when_served set-up")
        self._optional.add(model, setup)
        self._everywhere.add(functools.partial(self._optional.poll, model, DISCOVERY_SECONDS))

    def task(
        self,
        work: Callable[[], Awaitable[object]],
        *,
        every: float | timedelta | None = None,
        leader_only: bool = True,
    ) -> None:
        """Run `work` once the caches are synced, on the leader unless told otherwise.

        With `every`, it runs again that many seconds after each run, and errors are logged.
        Without, an error stops the manager. Either way it is cancelled on a stop.
        """
        if not callable(work):
            raise TypeError(f"a task must be a function, not {type(work).__name__}")
        if every is not None:
            work = functools.partial(repeat, work, to_seconds(every, "every"))
        (self._leading if leader_only else self._everywhere).add(self._once_synced(work))

    def needs(self, model: type[Resource], *verbs: str, subresource: str | None = None) -> None:
        """Declare rights for `rules` that your code uses through `client`."""
        self._rights.add(model.resource_type, *verbs, subresource=subresource)

    def rules(self, *, cluster_wide: bool | None = None) -> list[dict[str, Any]]:
        """Return the RBAC rules for all that was declared, except `LeaderElection.rules`.

        `cluster_wide` picks those that only a ClusterRole can grant, or the others. Pending
        `when_served` set-ups are called, so ask a manager built on `Client.offline()`.
        """
        self._declare_pending()
        return self._rights.rules(cluster_wide)

    def caches_of(self, resource: ResourceType) -> Sequence[Cache[Any]]:
        """Return every cache of a kind, in any version."""
        return self._by_kind.get((resource.group, resource.plural), ())

    async def synced(self) -> None:
        """Wait until every cache declared so far is synced. One that may not be listed never is."""
        for cache in list(self._caches.values()):
            await cache.sync()

    async def run(self, stop: asyncio.Event | None = None) -> None:
        """Run until `stop` is set, then drain. Cancelling skips the drain and keeps the Lease.

        A missing cluster, CRD or right raises a `KubeError` at the start. Later outages are
        ridden out, except that a leader which cannot renew its Lease raises `NotLeader`.
        """
        if self._used:
            raise RuntimeError("a manager runs only once")
        self._used = True
        try:
            await self._run(stop or asyncio.Event())
        except BaseExceptionGroup as group:
            error = sole_cause(group)
            raise error from error.__cause__
        finally:
            self._set_leading(False)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Run beside a block, which starts once the caches are synced, and drain at its end.

        If the manager fails, the block is cancelled and the manager's error is raised.
        """
        stop = asyncio.Event()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.run(stop))
                await self.ready.wait()
                yield self
                stop.set()
        except BaseExceptionGroup as group:
            if len(group.exceptions) > 1:
                raise
            error = group.exceptions[0]
            raise error from error.__cause__

    def _once_synced(self, work: Callable[[], Awaitable[object]]) -> Job:
        """Wait for the caches of one set-up only, so that a late kind cannot hold up the rest."""
        declarations = self._declaring

        async def job() -> None:
            if await declarations.usable(caught_up=True):
                await resolve(work())

        return job

    def _run_setup(self, setup: Callable[[], object]) -> None:
        outer, known = self._declaring, len(self._controllers)
        self._declaring = declarations = Declarations(failed=True)

        def declare() -> None:
            call_plain(setup)
            for controller in list(self._controllers.values())[known:]:
                controller._check_complete()
            declarations.failed = False

        call_logged("A when_served set-up", declare)
        self._declaring = outer
        if declarations.failed and not self.ready.is_set():
            self._start_up_problems.append("a when_served set-up failed: see the log")

    def _declare_pending(self) -> None:
        while self._optional.pending:
            self._optional.pending.pop(0)[1]()

    def _declare_offline(self) -> None:
        if not self.client.is_online:
            self._declare_pending()

    def _webhook_declared(self) -> Declarations:
        self._has_webhooks.set()
        return self._declaring

    def _is_optional(self, cache: Cache[Any]) -> bool:
        """Tell whether only set-ups use a cache, and its API is one that `when_served` names."""
        api = cache.model.resource_type.api_version
        return api in self._optional.apis and cache not in self._required.caches

    async def _run(self, stop: asyncio.Event) -> None:
        self._set_leading(False)
        async with AsyncExitStack() as stack:
            await self._serve(stack)
            await stack.enter_async_context(self._watching.running())
            if not await run_until_stopped(stop, self._start_up):
                return
            await self._serve_webhooks(stack)  # Those that the set-ups have just declared.
            self.ready.set()
            self._declaring = Declarations()
            await stack.enter_async_context(TaskSet(self.recorder.run).running())
            await stack.enter_async_context(self._everywhere.running())
            if self._election:
                elector = Elector(self.client, self._election)
                if not await run_until_stopped(stop, elector.acquire):
                    return
                await stack.enter_async_context(elector.holding())
                if not await run_until_stopped(stop, self._catch_up):
                    return
            await self._lead(stop)

    async def _serve(self, stack: AsyncExitStack) -> None:
        routes: dict[str, list[web.RouteDef]] = {
            "metrics": [servers.scrape(self.registry)],
            "health": [
                servers.probe("/healthz", self._stuck),
                servers.probe("/readyz", self._readiness_problems),
            ],
        }
        for name, address in self._addresses.items():
            if address:
                server = servers.serve(address, routes[name])
                self.ports[name] = await stack.enter_async_context(server)
        await self._serve_webhooks(stack)
        if "metrics" in self.ports:
            self._watching.add(self.metrics.measure_lag)

    async def _serve_webhooks(self, stack: AsyncExitStack) -> None:
        if self.webhooks.hooks and "webhooks" not in self.ports:
            self.ports["webhooks"] = await stack.enter_async_context(self.webhooks.serving())

    async def _serve_late_webhooks(self) -> None:
        """Start the webhook server if the first webhook is declared after the start."""
        await self._has_webhooks.wait()
        while "webhooks" not in self.ports:
            try:
                async with self.webhooks.serving() as self.ports["webhooks"]:
                    await asyncio.Future()
            except ConfigError as error:
                log.error("The webhooks are not served yet: %s", error)
                await asyncio.sleep(DISCOVERY_SECONDS)

    async def _start_up(self) -> None:
        try:
            async with asyncio.timeout(_SYNC_SECONDS):
                await self._optional.discover_at_start()
                async with asyncio.TaskGroup() as group:
                    for cache in self._caches.values():
                        optional = self._is_optional(cache)
                        group.create_task(cache.sync(patient=False, optional=optional))
        except TimeoutError:
            problems = "; ".join(self._readiness_problems())
            raise Unreachable(f"not ready after {_SYNC_SECONDS} s: {problems}") from None
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None  # One clear line is more use than several.

    async def _catch_up(self) -> None:
        """List anew, since one of a standby's watches may not show the old leader's writes yet.

        An optional API that is down delays only its own set-up, which waits for the new list.
        """
        for watch in self._watches():
            watch.request_list()
        for cache in list(self._caches.values()):
            if cache.synced:
                await cache.sync(optional=self._is_optional(cache))

    async def _lead(self, stop: asyncio.Event) -> None:
        self._set_leading(True)
        try:
            async with self._reconciling.running(grace=self._drain_seconds):
                async with self._leading.running():
                    await stop.wait()
                self._close_queues()
        finally:
            self._close_queues()
        await self.recorder.flush(_FLUSH_SECONDS)

    def _close_queues(self) -> None:
        for controller in self._controllers.values():
            controller.queue.close()

    def _set_leading(self, leading: bool) -> None:
        self.is_leader = leading
        if self._election:
            self.metrics.leading.labels(self._election.name).set(leading)

    def _watches(self) -> list[Reflector[Any]]:
        return [watch for cache in self._caches.values() for watch in cache.watches.values()]

    def _stuck(self) -> list[str]:
        stuck = (watch for watch in self._watches() if watch.stuck)
        return [f"the watch of {watch} is stuck: {watch.error or 'no progress'}" for watch in stuck]

    def _readiness_problems(self) -> list[str]:
        cold = (
            watch
            for cache in self._caches.values()
            for watch in cache.watches.values()
            if not watch.established and not (watch.unavailable and self._is_optional(cache))
        )
        problems = [f"{watch} are not synced: {watch.error or 'listing'}" for watch in cold]
        problems += self._start_up_problems
        return problems or ([] if self.ready.is_set() else ["starting"])


def _resource_type(model: type[Resource]) -> ResourceType:
    if not hasattr(model, "resource_type"):
        example = f'class {model.__name__}(Resource, group="apps", plural="deployments")'
        raise TypeError(f"{model.__name__} names no plural: declare it like {example}")
    return model.resource_type
