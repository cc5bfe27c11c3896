"""What `render` and `run` say about a job that is accepted, but may not do what was meant."""

import functools
import sys
from collections.abc import Iterable, Iterator, Sequence

from kubeloop import Client, Manager
from trainop.files.limits import DEFAULT_ETCD_BYTES, mib
from trainop.files.reading import printable
from trainop.jobs import Kind, ResolvedJob
from trainop.jobs.reconcile.companion import Companion
from trainop.jobs.render.events import spec_warnings
from trainop.scheduling import Scheduling


def job_warnings(job: ResolvedJob, size: int) -> Iterator[str]:
    """Yield the Warnings of an operator with no flags, and one if `size` is too much for etcd."""
    yield from (event.message for event in spec_warnings(job))
    yield from (event.message for each in _companions(job.kind) for event in each.warnings(job))
    if size > DEFAULT_ETCD_BYTES:
        yield f"it is {mib(size)}, and by default etcd stores at most {mib(DEFAULT_ETCD_BYTES)}"


def print_warnings(job: ResolvedJob, warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {job.kind.name} {job.name}: {printable(warning)}", file=sys.stderr)


@functools.cache
def _companions(kind: Kind) -> Sequence[Companion]:
    manager = Manager(Client.offline())
    return Scheduling(manager).attach(kind, manager.controller(kind.model))
