"""Reads from the logs the stacks that the supervisors printed when a job last hung."""

import asyncio
import contextlib
from collections.abc import Iterable
from datetime import timedelta

from kubeloop import Client, KubeError, for_each
from trainop.jobs import ResolvedJob
from trainop.jobs.diagnosis.supervisor_lines import Stack, stacks_of
from trainop.jobs.model.objects import Pod
from trainop.views.hangs import latest_hang
from trainop.views.last_lines import READS_AT_ONCE, Limits
from trainop.views.ranks import main_container, pods_of
from trainop_api import IncidentRecord

READ_BYTES = 1 << 20
_CLOCKS_DIFFER_BY = timedelta(minutes=1)


class StackReader:
    """Keeps what it has found, so that a watch reads each pod's stacks once."""

    def __init__(self, client: Client, limits: Limits) -> None:
        self._client, self._limits = client, limits
        self._incident: int | None = None
        self._stacks: dict[str, list[Stack]] = {}

    def stacks(self, job: ResolvedJob) -> dict[str, list[Stack]]:
        """Return by pod name what was read, unless the job has had another incident since."""
        hang = latest_hang(job)
        return self._stacks if hang and hang.number == self._incident else {}

    async def read(self, job: ResolvedJob, pods: Iterable[Pod]) -> None:
        """Read as many logs as the limits allow. One that cannot be read is left out."""
        if (hang := latest_hang(job)) is None:
            return
        self._stacks, self._incident = self.stacks(job), hang.number
        unread = [pod for name, pod in pods_of(job, pods).items() if name not in self._stacks]

        async def read_one(pod: Pod) -> None:
            with contextlib.suppress(TimeoutError, KubeError):
                async with asyncio.timeout(self._limits.seconds_each):
                    log = await self._log(job, pod, hang)
                if (found := stacks_of(log, hang.attempt)) or hang.recovered_at:
                    self._stacks[pod.metadata.name] = found

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._limits.seconds):
                await for_each(unread[: self._limits.logs], read_one, at_once=READS_AT_ONCE)

    async def _log(self, job: ResolvedJob, pod: Pod, hang: IncidentRecord) -> str:
        chunks = self._client.logs(
            pod.metadata.name,
            job.namespace,
            main_container(job, pod),
            since_time=hang.failed_at and hang.failed_at - _CLOCKS_DIFFER_BY,
            limit_bytes=READ_BYTES,
        )
        return b"".join([chunk async for chunk in chunks]).decode(errors="replace")
