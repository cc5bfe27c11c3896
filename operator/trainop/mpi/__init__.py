"""The requests that a launcher needs besides those for its pods. `kinds/mpi` decides."""

from collections.abc import Sequence
from typing import Any

from kubeloop import Controller, Manager
from trainop.jobs import Kind
from trainop.jobs.reconcile.companion import Companion
from trainop.kinds.mpi import MPI
from trainop.kinds.mpi.launch import Launching
from trainop.mpi.exec_access import ExecAccess
from trainop.mpi.host_files import HostFiles
from trainop.mpi.ssh_keys import SshKeys


def mpi_companions(manager: Manager, kind: Kind, jobs: Controller[Any]) -> Sequence[Companion]:
    """Return the companions for a kind whose jobs may have a launcher, and none for any other."""
    if not isinstance(kind, Launching):
        return []
    over_exec = [ExecAccess(manager, jobs)] if isinstance(kind, MPI) else []
    return [SshKeys(manager, jobs), *over_exec, HostFiles(manager.client)]
