"""Objects that go along with a job but are not its replicas, such as a PodGroup."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kubeloop import Controller, Event
from trainop.jobs.model.kind import Kind
from trainop.jobs.model.resolve import Replica, ResolvedJob
from trainop.jobs.planner.inputs import Gate


class Companion:
    """Looks after one such object for every job of one kind. Override what applies."""

    def gate(self, job: ResolvedJob) -> Gate | None:
        """Say, from the cache, whether the job's pods must wait. Asked before each plan."""
        return None

    def decorate(self, job: ResolvedJob, replica: Replica, pod: dict[str, Any]) -> None:
        """Edit a pod before it is created.

        Its `metadata`, labels, annotations and the top level of `spec` are yours to change.
        Anything deeper is shared with the cache.
        """

    def warnings(self, job: ResolvedJob) -> Iterable[Event]:
        """Yield what the user should hear, once, about the spec."""
        return ()

    async def sync(self, job: ResolvedJob, *, wanted: bool) -> None:
        """Create, update or delete the object, with no request if it is as it should be.

        `wanted` is false once the job is suspended or finished. An exception has the job retried
        with back-off, but keeps nothing else in the pass from happening.
        """


Attach = Callable[[Kind, Controller[Any]], Sequence[Companion]]
"""Makes the companions for one kind, and declares on its controller what they own."""
