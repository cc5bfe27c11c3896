"""Keeps the number of a job's events small."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kubeloop import Event
from trainop.jobs.render.events import child_events


@dataclass(slots=True)
class EventBatcher:
    """Drops repeated Warnings, and sums up the pods and services of several batches."""

    _emitted: set[Event] = field(default_factory=set)
    _pods: list[str] = field(default_factory=list)
    _services: list[str] = field(default_factory=list)

    def first_occurrences(self, events: Iterable[Event]) -> list[Event]:
        """Return those of `events` that no earlier call has returned."""
        new = [event for event in dict.fromkeys(events) if event not in self._emitted]
        self._emitted.update(new)
        return new

    def add_created(self, pods: Iterable[str], services: Iterable[str]) -> None:
        self._pods += pods
        self._services += services

    def take_created(self) -> list[Event]:
        """Return the events for all that was created since the last call."""
        if not (self._pods or self._services):
            return []
        pods, services, self._pods, self._services = self._pods, self._services, [], []
        return [*child_events("Create", "Pod", pods), *child_events("Create", "Service", services)]
