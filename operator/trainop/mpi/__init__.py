"""The requests that an MPIJob needs besides those for its pods. `kinds/mpi` makes the decisions."""

from collections.abc import Sequence
from typing import Any

from kubeloop import Controller, Manager
from trainop.jobs import Kind
from trainop.jobs.reconcile.companion import Companion
from trainop.kinds.mpi import MPI
from trainop.mpi.exec_access import ExecAccess
from trainop.mpi.host_files import HostFiles
from trainop.mpi.ssh_keys import SshKeys


def mpi_companions(manager: Manager, kind: Kind, jobs: Controller[Any]) -> Sequence[Companion]:
    """Return the companions for MPIJob, and none for any other kind."""
    if not isinstance(kind, MPI):
        return []
    return [
        SshKeys(manager, jobs),
        ExecAccess(manager, jobs),
        HostFiles(manager.client, kind.cluster_domain),
    ]
