"""The warnings of `render` and `run` about a job that is valid, but probably has a mistake."""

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
    """Yield the Warning events that an operator with no flags would emit, and check the size."""
    yield from (event.message for event in spec_warnings(job))
    yield from (event.message for each in _companions(job.kind) for event in each.warnings(job))
    if size > DEFAULT_ETCD_BYTES:
        yield f"it is {mib(size)}, and by default etcd stores at most {mib(DEFAULT_ETCD_BYTES)}"


def print_warnings(job: ResolvedJob, warnings: Iterable[str]) -> None:
    """Print each warning as one line on standard error."""
    for warning in warnings:
        print(f"warning: {job.kind.name} {job.name}: {printable(warning)}", file=sys.stderr)


@functools.cache
def _companions(kind: Kind) -> Sequence[Companion]:
    manager = Manager(Client.offline())
    return Scheduling(manager).attach(kind, manager.controller(kind.model))
