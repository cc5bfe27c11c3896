"""MPIJob: a launcher that starts its ranks on workers, over SSH or through `kubectl exec`."""

from trainop.kinds.mpi.kind import MPI

__all__ = ["MPI"]
