"""Reads the logs of a job's ranks in order of time, and follows them across restarts."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from kubeloop import Client, Forbidden, KubeError, Unauthorized
from trainop.errors import UserError
from trainop.jobs import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.views.log_merge import Lines, merged
from trainop.views.rank_log import Line, RankLog, Since
from trainop.views.ranks import main_container, pods_of, rank_of
from trainop.views.tracker import Tracker, list_pods

MAX_FOLLOWED = 200
"""How many ranks are followed at once. Each holds a connection to the API server."""

_POLL_SECONDS = 0.1
_DRAIN_SECONDS = 5


class LogLine(NamedTuple):
    """One line of a rank's output, without its newline. The time is by its node's clock."""

    rank: int
    time: datetime
    text: str


@dataclass
class RankLogs:
    """The logs of the chosen ranks. Each line comes once, from `so_far` or else from `follow`."""

    client: Client
    warn: Callable[[str], None]
    ranks: Collection[int] = ()
    container: str | None = None
    since: Since | None = None
    is_complete: bool = field(default=True, init=False)
    """False if some of what `so_far` should have yielded could not be read."""
    _logs: dict[str, RankLog] = field(default_factory=dict, init=False)

    async def so_far(self, job: ResolvedJob, tail: int | None, *, will_follow: bool) -> Lines:
        """Yield what has been written until now."""
        if (listed := await list_pods(self.client, job)) is None:
            raise UserError(
                "logs needs permission to list pods and get pods/log in the namespace "
                f"{job.namespace}, and you may not list pods; `describe` shows the job's state "
                "and its last failure without them"
            )
        pods = pods_of(job, listed)
        self._check_selection(job, pods.values())

        async def read(log: RankLog) -> Lines:
            try:
                async for line in log.so_far(pods[log.pod.name], tail):
                    yield line
            except (Forbidden, Unauthorized):
                raise
            except KubeError as error:
                self.warn(f"cannot read the log of rank {log.rank}: {error}")
                self.is_complete = False

        logs = [read(log) for log in self._selected(job, pods)]
        if not logs and not will_follow:
            self.warn(f"{job.name} has no such pods now, and logs are deleted with their pod")
        async with contextlib.aclosing(merged(logs)) as lines:
            async for line in lines:
                yield line

    async def follow(self, tracker: Tracker, deliver: Callable[[list[Line]], None]) -> None:
        """Call `deliver` with the new lines, if any, ten times a second until all are read."""
        followers: dict[RankLog, asyncio.Task[None]] = {}
        pending: list[Line] = []
        async with asyncio.TaskGroup() as tasks:
            done = tasks.create_task(self._wait_until_drained(tracker))
            while True:
                is_last = done.done()
                for log in self._selected(tracker.job, tracker.pods):
                    if log not in followers and len(followers) < MAX_FOLLOWED:
                        follower = log.follow(tracker, pending.append, self.warn)
                        followers[log] = tasks.create_task(follower)
                        if len(followers) == MAX_FOLLOWED:
                            self.warn(f"following at most {MAX_FOLLOWED} ranks: choose with --rank")
                deliver(sorted(pending, key=lambda line: line.time))
                pending.clear()
                if is_last:
                    break
                await asyncio.wait([done], timeout=_POLL_SECONDS)
            for task in followers.values():
                task.cancel()

    async def followed(self, job: ResolvedJob) -> AsyncGenerator[Line, None]:
        """Yield what `follow` delivers. It runs apart, since a task group must not yield."""
        batches: asyncio.Queue[list[Line] | None] = asyncio.Queue()

        async def run() -> None:
            async with Tracker.watch(self.client, job) as tracker:
                await self.follow(
                    tracker, lambda lines: batches.put_nowait(lines) if lines else None
                )

        task = asyncio.create_task(run())
        task.add_done_callback(lambda _: batches.put_nowait(None))
        try:
            while batch := await batches.get():
                for line in batch:
                    yield line
            await task
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _wait_until_drained(self, tracker: Tracker) -> None:
        """Wait for the job to end, and then a few seconds at most for its remaining output."""
        await tracker.until(lambda: tracker.ended)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while any(  # noqa: ASYNC110
                    log.is_behind(tracker.pod(log.pod.name))
                    for log in self._selected(tracker.job, tracker.pods)
                ):
                    await asyncio.sleep(_POLL_SECONDS)

    def _check_selection(self, job: ResolvedJob, pods: Iterable[Pod]) -> None:
        """Reject a rank or a container that the job does not have."""
        # An elastic job may scale up to that rank later.
        if not job.elasticity and (beyond := [n for n in self.ranks if n >= job.size]):
            raise UserError(f"{job.name} has no rank {beyond[0]}: its last is {job.size - 1}")
        known = {n for role in job.roles.values() for n in role.containers | role.init_containers}
        known |= {container.name for pod in pods for container in pod.all_containers}
        if self.container and self.container not in known:
            choices = ", ".join(sorted(known))
            raise UserError(f"{job.name} has no container {self.container}, only {choices}")

    def _selected(self, job: ResolvedJob, pods: dict[str, Pod]) -> list[RankLog]:
        for name in pods.keys() - self._logs.keys():
            rank = rank_of(job, name)
            if rank is not None and rank in (self.ranks or [rank]):
                container = self.container or main_container(job, pods[name])
                self._logs[name] = RankLog(self.client, pods[name].key, container, rank, self.since)
        return sorted(self._logs.values(), key=lambda log: log.rank)
