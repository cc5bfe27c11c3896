"""The interface for objects that go along with a job but are not its replicas, like a PodGroup."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kubeloop import Controller, Event
from trainop.jobs.model.kind import Kind, ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.roles import Replica
from trainop.jobs.planner.inputs import GangStatus


class Companion:
    """Manages one such object for every job of one kind. Override what applies."""

    def gang_status(self, job: ResolvedJob, pods: Sequence[Pod]) -> GangStatus | None:
        """Tell, from the cache, whether the job's pods must wait. It is called before each plan."""
        return None

    def decorate(self, job: ResolvedJob, replica: Replica, pod: dict[str, Any]) -> None:
        """Edit a pod before it is created.

        Its `metadata`, labels, annotations and the top level of `spec` are yours to change.
        Anything deeper is shared with the cache.
        """

    def warnings(self, job: ResolvedJob) -> Iterable[Event]:
        """Yield Warnings about the spec. Each is emitted once."""
        return ()

    async def sync(self, job: ResolvedJob, pods: Sequence[Pod], *, wanted: bool) -> None:
        """Create, update or delete the object, with no request if it is as it should be.

        `wanted` is false once the job is suspended or finished. An exception has the job retried
        with back-off, but the rest of this reconcile still runs.
        """


Attach = Callable[[Kind, Controller[Any]], Sequence[Companion]]
"""Makes the companions for one kind, and declares on its controller what they own."""
