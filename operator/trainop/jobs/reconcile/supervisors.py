"""Keeps a connection to the supervisor of every Running pod that has one."""

import asyncio
import resource
from collections.abc import Sequence
from functools import cached_property, partial

from kubeloop import Manager
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.labels import ORDER, REPORT_PORT
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.inputs import Contact
from trainop.jobs.reconcile.background import Background
from trainop.jobs.reconcile.context import ReconcileContext, debounce_seconds
from trainop.jobs.reconcile.supervisor_link import SupervisorLink

_RESERVED_FILES = 512
"""Open files that are kept for everything but supervisors, such as requests to the API server."""


class SupervisorMonitor:
    """Owns the connections of all kinds of job, since they share the limit on open files."""

    def __init__(self, manager: Manager) -> None:
        self._background = Background()
        manager.task(self._background.run)

    def contacts(
        self, context: ReconcileContext, job: ResolvedJob, pods: Sequence[Pod]
    ) -> dict[str, Contact]:
        """Return what is known so far. Dial the new pods, and drop those that have gone."""
        links = context.runtime.supervisors
        if not (job.asks_for_in_place or links):
            return {}
        # The links of a deleted job have been closed, and nothing would close a new one.
        exists = context.jobs.cache.get(context.cached.key) is not None
        wanted = {p.metadata.uid: endpoint for p in pods if exists and (endpoint := _endpoint(p))}
        for uid in [uid for uid, link in links.items() if link.endpoint != wanted.get(uid)]:
            links.pop(uid).close()
        wake = partial(context.jobs.enqueue, context.cached.key, after=debounce_seconds(job.size))
        for uid in wanted.keys() - links.keys():
            links[uid] = SupervisorLink(uid, wanted[uid], context.now, wake)
            self._background.start(partial(links[uid].run, self._sockets))
        return {uid: link.contact for uid, link in links.items()}

    @cached_property
    def _sockets(self) -> asyncio.Semaphore:
        """Raise the limit on open files, which is often 1024, and share out most of it."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        limit = soft if hard == resource.RLIM_INFINITY else hard  # macOS refuses "no limit"
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
        return asyncio.Semaphore(max(limit - _RESERVED_FILES, _RESERVED_FILES))


def _endpoint(pod: Pod) -> tuple[str, int] | None:
    """Return where a Running pod's supervisor listens. The port is 0 if the pod names none."""
    annotations, address = pod.metadata.annotations, pod.status.pod_ip
    port = annotations.get(REPORT_PORT, "")
    if pod.status.phase != "Running" or pod.terminating or ORDER not in annotations:
        return None
    is_port = port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 2**16
    return (address, int(port) if is_port else 0) if address else None
