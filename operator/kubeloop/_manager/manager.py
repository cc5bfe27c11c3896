"""The manager's public interface: a program declares its parts here, and `Runner` runs them."""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Self, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from kubeloop._cache.shared import SharedCaches
from kubeloop._client.client import Client
from kubeloop._controller.cluster import Cluster, resource_type_of
from kubeloop._controller.controller import Controller
from kubeloop._controller.predicates import Predicate
from kubeloop._controller.recorder import CoreEvent
from kubeloop._controller.workqueue import MAX_RETRY_SECONDS
from kubeloop._manager.endpoints import Endpoints
from kubeloop._manager.health import Check, Health
from kubeloop._manager.leader_election import LeaderElection
from kubeloop._manager.periodic import repeat
from kubeloop._manager.runner import Runner
from kubeloop._manager.setups import Setups
from kubeloop._model.resource import Resource, Untyped
from kubeloop._model.selectors import Selector
from kubeloop._util.callbacks import await_if_needed, require_plain_function, to_seconds
from kubeloop._util.clock import Clock
from kubeloop._util.exception_groups import sole_cause, unwrapping_task_group
from kubeloop._util.tasks import TaskFunction
from kubeloop._util.timers import DEFAULT_TIMERS, Timers
from kubeloop._webhooks.registry import Webhooks

R = TypeVar("R", bound=Resource)
CheckT = TypeVar("CheckT", bound=Check)
HandlerT = TypeVar("HandlerT", bound=Handler)


class Manager(Cluster):
    """Runs controllers on shared caches. Nothing is global, so a process can have several.

    `namespaces` limits the caches; by default they cover the cluster. Without `election`, two
    copies of the process would both reconcile. `/metrics` is served on `metrics_address`, and
    `/healthz` and `/readyz` on `health_address`, as `host:port` or `:port`; by default neither
    is. At shutdown, running reconciles get `drain_seconds` to finish.

    A `clock`, such as envtest's `FakeClock`, replaces the system's for `now`, `Requeue`, `enqueue`
    and periodic tasks. Their delays then count from the start of the function that ran last.
    Retries, timeouts and the Lease stay in real time.

    `untrack_cached_objects` hides cached objects from Python's garbage collector, whose pauses
    otherwise grow with the caches. Use it only for tens of thousands of objects: it slows each
    watch event, calls CPython's C API, and leaks any reference cycle that your code makes by
    modifying a cached object. `timers` is for kubeloop's own tests.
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
        clock: Clock | None = None,
        untrack_cached_objects: bool = False,
        timers: Timers = DEFAULT_TIMERS,
    ) -> None:
        caches = SharedCaches(client, timers, untrack=untrack_cached_objects)
        super().__init__(client, caches, namespaces, clock)
        self.ready = asyncio.Event()
        """Set once the caches are synced, on standbys too."""
        self.is_leader = False
        """Whether controllers run in this process now."""
        self.registry = self.metrics.registry
        """The Prometheus registry behind `/metrics`. Register your own series with it."""
        self.webhooks = Webhooks(
            self.metrics,
            self.namespaces,
            self.ready,
            current_group=lambda: caches.current_group,
            declare_pending=self._run_setups_if_offline,
            timers=timers,
        )
        """Declares admission and conversion webhooks."""
        self._election, self._has_run = election, False
        self._controllers: dict[str, Controller[Any]] = {}
        self._setups = Setups(client, caches, self._controllers, timers)
        self._health = health = Health(caches, self._setups, self.ready, timers.health_check)
        self._endpoints = endpoints = Endpoints(
            self.registry,
            health,
            self.webhooks,
            timers,
            metrics_address=metrics_address,
            health_address=health_address,
        )
        self.ports = endpoints.ports
        """The ports of `metrics`, `health` and `webhooks`, for when an address has port 0."""
        self._runner = Runner(
            cluster=self,
            caches=caches,
            controllers=self._controllers,
            setups=self._setups,
            endpoints=endpoints,
            health=health,
            ready=self.ready,
            election=election,
            on_leadership=self._set_leader,
            drain_seconds=to_seconds(drain_seconds, "drain_seconds"),
            timers=timers,
        )

    def now(self) -> datetime:
        """Return the time in UTC. Pass it to the functions that decide, so that they stay pure."""
        return self.clock.now() if self.clock else datetime.now(UTC)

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
        fair: bool = False,
        warn_on_failure: bool = True,
    ) -> Controller[R]:
        """Declare a controller for the objects of a kind that have `labels`.

        `name`, by default `<kind>-controller`, appears in events, metrics, logs and managed
        fields. Up to `workers` objects are reconciled at once, each by one worker. `when` filters
        the object's own changes, except during its deletion. A reconcile is cancelled and retried
        after `timeout` seconds; by default, never. A failed reconcile is retried after 5 ms,
        doubled for each failure in a row, up to `max_retry_seconds`.

        A failure also leaves a `ReconcileFailed` Warning on the object, unless `warn_on_failure`
        is false. It is repeated at most once a minute. It has the text of a `Terminal` or a
        `KubeError`, but only the type of any other exception, whose text might hold a secret.

        With `fair`, namespaces take turns. While all workers are busy, one that has less than an
        equal share of them gets a spare one, so up to three times `workers` may run at once.
        """
        name = name or f"{resource_type_of(model).kind.lower()}-controller"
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
            fair=fair,
            warn_on_failure=warn_on_failure,
        )
        self._controllers[name] = controller
        self._runner.controller_tasks.add(self._once_synced(controller.run))
        self.needs(CoreEvent, "create", "patch")
        if "status" in model.model_fields or issubclass(model, Untyped):
            self.needs(model, "patch", subresource="status")
        return controller

    def when_served(self, model: type[Resource], setup: Callable[[], object]) -> None:
        """Call `setup` at startup if the cluster serves a kind, or within 10 s of when it does.

        Use it to declare the controllers and caches that need a CRD which may not be installed.
        Setups are independent: while one's API is down, the others run and the manager is ready.
        If a setup raises, the error is logged, and its controllers, tasks and webhooks do not
        run. If that happens at startup, `/readyz` fails too, which halts a rollout.
        """
        require_plain_function(setup, "a when_served setup")
        self._setups.discovery.add(model, setup)
        self._runner.replica_tasks.add(functools.partial(self._setups.discovery.poll, model))

    def task(
        self,
        work: Callable[[], Awaitable[object]],
        *,
        every: float | timedelta | None = None,
        leader_only: bool = True,
    ) -> None:
        """Run `work` once the caches are synced: on the leader, or on every replica.

        With `every`, it runs again that many seconds after each run, and errors are logged.
        Without, an error stops the manager. Either way it is cancelled at shutdown.
        """
        if not callable(work):
            raise TypeError(f"a task must be a function, not {type(work).__name__}")
        if every is not None:
            work = functools.partial(repeat, work, to_seconds(every, "every"), self.clock)
        tasks = self._runner.leader_tasks if leader_only else self._runner.replica_tasks
        tasks.add(self._once_synced(work))

    def readiness_check(self, check: CheckT) -> CheckT:
        """Decorate a function that must return `True` for `/readyz` to pass.

        It is called for each probe once the caches are synced, on standbys too. It also fails if
        it raises, or takes over 5 s.
        """
        self._health.readiness_checks.append(check)
        return check

    def liveness_check(self, check: CheckT) -> CheckT:
        """Like `readiness_check`, for `/healthz`, and during startup too.

        The kubelet restarts a container that fails it, so check only what a restart would fix.
        """
        self._health.liveness_checks.append(check)
        return check

    def route(self, method: str, path: str) -> Callable[[HandlerT], HandlerT]:
        """Decorate an aiohttp handler, to be served beside `/metrics` if there is an address.

        Declare it before the manager runs. Nothing authenticates its callers.
        """

        def register(handler: HandlerT) -> HandlerT:
            self._endpoints.add_route(web.route(method.upper(), path, handler))
            return handler

        return register

    def rules(self, *, cluster_wide: bool | None = None) -> list[dict[str, Any]]:
        """Return the RBAC rules for everything that was declared, except `LeaderElection.rules`.

        With `cluster_wide` true, return only the rules that need a ClusterRole; with false, only
        the others. This calls the pending `when_served` setups, so use it on a manager that was
        built on `Client.offline()`.
        """
        self._setups.run_pending()
        return self._permissions.rules(cluster_wide)

    async def run(self, stop: asyncio.Event | None = None) -> None:
        """Run until `stop` is set, then let running reconciles finish and release the Lease.

        Cancelling it does neither. A missing cluster, CRD or permission raises a `KubeError` at
        startup. Later outages are retried, except that a leader which cannot renew its Lease
        raises `NotLeader`.
        """
        if self._has_run:
            raise RuntimeError("a manager runs only once")
        self._has_run = True
        self._set_leader(False)  # A standby serves the leader election metric too.
        try:
            await self._runner.run(stop or asyncio.Event())
        except BaseExceptionGroup as group:
            error = sole_cause(group)
            raise error from error.__cause__
        finally:
            self._set_leader(False)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Run the manager during an `async with` block, which starts once the caches are synced.

        If the manager fails, the block is cancelled and the manager's error is raised.
        """
        stop = asyncio.Event()
        with unwrapping_task_group():
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.run(stop))
                await self.ready.wait()
                yield self
                stop.set()

    def _once_synced(self, work: Callable[[], Awaitable[object]]) -> TaskFunction:
        """Wrap `work` so that it first waits for the caches of the setup that declared it."""
        group = self._caches.current_group

        async def wait_and_run() -> None:
            if await group.wait_until_usable(caught_up=True):
                await await_if_needed(work())

        return wait_and_run

    def _run_setups_if_offline(self) -> None:
        if not self.client.is_online:
            self._setups.run_pending()

    def _set_leader(self, is_leader: bool) -> None:
        self.is_leader = is_leader
        if self._election:
            self.metrics.leader_status.labels(self._election.name).set(is_leader)
