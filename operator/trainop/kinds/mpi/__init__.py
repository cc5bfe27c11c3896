"""MPIJob: a launcher that starts its ranks on workers, over SSH or through `kubectl exec`."""

from trainop.kinds.mpi.kind import MPI
from trainop.kinds.mpi.kubectl_exec import KUBECTL_IMAGE

__all__ = ["KUBECTL_IMAGE", "MPI"]
