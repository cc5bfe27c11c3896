"""Watches nodes, from the moment that a job needs to know which are down."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from kubeloop import Event, KubeError, Manager
from trainop.jobs.model.objects import Node
from trainop.jobs.planner.inputs import DownNode

log = logging.getLogger(__name__)

RETRY_SECONDS = 60
_AN_HOUR = timedelta(hours=1)  # No pod outlives its node by this much.

NO_PERMISSION = Event(
    "NodesUnwatched",
    "The operator has no permission to list and watch nodes, so nodeLostAfterSeconds has no effect",
    warning=True,
)


@dataclass(slots=True)
class NodeHealth:
    """Which nodes exist, and since when those that are not Ready have been seen so.

    If most are not Ready, the fault is taken to be the control plane's, and none counts as down.
    When that ends, the rest get their whole time again, since kubelets return one by one.
    """

    nodes: set[str] = field(default_factory=set)
    not_ready: dict[str, datetime] = field(default_factory=dict)
    absent: dict[str, DownNode] = field(default_factory=dict)
    """The nodes that were seen to be deleted, which are `gone`, and others that pods name. Those
    may be about to join, so they get as much time as a node that is not Ready."""

    @property
    def is_outage(self) -> bool:
        return 2 * len(self.not_ready) > len(self.nodes)

    def record(self, name: str, ready: bool | None, now: datetime) -> Set[str]:
        """Record a node's state, `None` if it is gone. Return the nodes whose jobs should know."""
        was_outage, was_down = self.is_outage, name in self.not_ready
        if ready is None:
            self.nodes.discard(name)
            self.absent = {
                n: each for n, each in self.absent.items() if now - each.since < _AN_HOUR
            }
            self.absent[name] = DownNode(now, gone=True)
        else:
            self.nodes.add(name)
            self.absent.pop(name, None)
        if ready is False:
            self.not_ready.setdefault(name, now)
        else:
            self.not_ready.pop(name, None)
        if was_outage and not self.is_outage:
            self.not_ready = dict.fromkeys(self.not_ready, now)
            return {name, *self.not_ready}
        went_down = ready is False and not was_down and not self.is_outage
        return {name} if went_down or ready is None else set()

    def down(self, names: Iterable[str], now: datetime) -> dict[str, DownNode]:
        """Return those of the nodes that are down."""
        down = {}
        for name in names:
            if name not in self.nodes:
                down[name] = self.absent.setdefault(name, DownNode(now))
            elif name in self.not_ready and not self.is_outage:
                down[name] = DownNode(self.not_ready[name])
        return down


class NodeMonitor:
    """One for all kinds. The operator also runs without it, as under a Role for one namespace."""

    def __init__(self, manager: Manager) -> None:
        self._manager, self._wanted = manager, asyncio.Event()
        self._health: NodeHealth | None = None
        self._listeners: list[Callable[[Set[str] | None], None]] = []
        self.forbidden = False
        manager.needs(Node, "get", "list", "watch")
        manager.task(self._run)

    def on_change(self, listener: Callable[[Set[str] | None], None]) -> None:
        """Call `listener` with the nodes that have gone down, or with `None` if any may have."""
        self._listeners.append(listener)

    def down(self, names: Set[str]) -> dict[str, DownNode]:
        """Return those of the nodes that are known to be down. The first call starts the watch."""
        if names:
            self._wanted.set()
        return self._health.down(names, self._manager.now()) if self._health else {}

    async def _run(self) -> None:
        await self._wanted.wait()
        while True:
            try:
                await self._watch()
            except KubeError as error:
                if not self.forbidden:
                    log.warning("%s: %s", NO_PERMISSION.message, error)
                    self.forbidden = True
                    self._notify(None)
            await asyncio.sleep(RETRY_SECONDS)

    async def _watch(self) -> None:
        async with self._manager.private_cache(Node) as nodes:
            health, now = NodeHealth(), self._manager.now
            for node in sorted(nodes.all(), key=lambda node: not node.ready):
                health.record(node.metadata.name, node.ready, now())

            def changed(old: Node | None, new: Node | None) -> None:
                node = new or old
                assert node is not None
                if down := health.record(node.metadata.name, new.ready if new else None, now()):
                    self._notify(down)

            nodes.on_change(changed)
            self._health, self.forbidden = health, False
            self._notify(None)
            await asyncio.Event().wait()

    def _notify(self, nodes: Set[str] | None) -> None:
        for listener in self._listeners:
            listener(nodes)
