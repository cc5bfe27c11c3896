"""Keeps the files of a launcher current, by patching the annotations that hold them."""

from collections.abc import Sequence

from kubeloop import Client
from trainop.jobs import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.jobs.reconcile.annotate import annotate
from trainop.jobs.reconcile.companion import Companion
from trainop.kinds.mpi.hosts import outdated_files
from trainop.kinds.mpi.launch import launch_of


class HostFiles(Companion):
    def __init__(self, client: Client) -> None:
        self._client = client

    async def sync(self, job: ResolvedJob, pods: Sequence[Pod], *, wanted: bool) -> None:
        if not wanted or job.obstacle or job.blocker or (launch := launch_of(job)) is None:
            return
        launcher = next((pod for pod in pods if pod.metadata.name == launch.launcher), None)
        if launcher is None or launcher.finished or launcher.terminating:
            return
        if changed := outdated_files(launch, launcher, pods):
            await annotate(self._client, launcher, changed)
