"""Keeps the files of a launcher current, by patching the annotations that hold them."""

from collections.abc import Sequence
from typing import Any

from kubeloop import Client
from trainop.jobs import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.jobs.reconcile.annotate import annotate
from trainop.jobs.reconcile.companion import Companion
from trainop.kinds.mpi.hosts import outdated_files
from trainop.kinds.mpi.spec import LAUNCHER


class HostFiles(Companion):
    def __init__(self, client: Client, cluster_domain: str) -> None:
        self._client, self._domain = client, cluster_domain

    async def sync(self, job: ResolvedJob[Any], pods: Sequence[Pod], *, wanted: bool) -> None:
        if not wanted or job.obstacle or job.blocker:
            return
        name = job.pod_name(LAUNCHER, 0)
        launcher = next((pod for pod in pods if pod.metadata.name == name), None)
        if launcher is None or launcher.finished or launcher.terminating:
            return
        if changed := outdated_files(job, self._domain, launcher, pods):
            await annotate(self._client, launcher, changed)
