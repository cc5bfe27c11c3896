"""The messages by which frameworks and libraries report each sort of failure.

A pattern is plain text, in which ` ... ` separates parts that must all be there. There are no
regular expressions, so no log can make matching slow. The first category that matches wins.
"""

from trainop_api import FailureCategory

PATTERNS: dict[FailureCategory, tuple[str, ...]] = {
    # Only what a program cannot bring about, since teams restart on these without counting. An
    # illegal address, a device-side assert and most Xid numbers are bugs in the program.
    FailureCategory.GPU_FAULT: (
        # CUDA
        "uncorrectable ECC error",
        "uncorrectable NVLink error",
        "CUDA_ERROR_ECC_UNCORRECTABLE",
        "CUDA_ERROR_NVLINK_UNCORRECTABLE",
        "cudaErrorECCUncorrectable",
        "cudaErrorNvlinkUncorrectable",
        # NVIDIA's driver and NVML
        "GPU has fallen off the bus",
        "GPU is lost",
        *(f"Xid (PCI: ... ): {xid}," for xid in (48, 64, 74, 79, 94, 95, 119, 120)),
        # ROCm
        "hipErrorECCNotCorrectable",
        "HW Exception by GPU ... ECC",
    ),
    FailureCategory.GPU_OUT_OF_MEMORY: (
        # PyTorch
        "CUDA out of memory",
        "HIP out of memory",
        "XPU out of memory",
        "torch.OutOfMemoryError",
        "torch.cuda.OutOfMemoryError",
        # CUDA, its libraries, NCCL and ROCm
        "CUDA error: out of memory",
        "HIP error: out of memory",
        "CUDA_ERROR_OUT_OF_MEMORY",
        "cudaErrorMemoryAllocation",
        "hipErrorOutOfMemory",
        "CUBLAS_STATUS_ALLOC_FAILED",
        "Cuda failure ... out of memory",
        # XLA and TensorFlow
        "RESOURCE_EXHAUSTED ... Out of memory while trying to allocate",
        "OOM when allocating tensor ... device:GPU",
        # PaddlePaddle
        "Out of memory error on GPU",
        # CuPy, whose name would otherwise pass for Python's MemoryError
        "cupy.cuda.memory.OutOfMemoryError",
    ),
    FailureCategory.DISK_FULL: (
        # The C library, for ENOSPC and EDQUOT
        "No space left on device",
        "Disk quota exceeded",
        # PyTorch
        "insufficient shared memory",
        "out of shared memory ... DataLoader worker",
        "PytorchStreamWriter failed writing file ... file write failed",
        "inline_container.cc ... unexpected pos",
        # NCCL
        "Error while creating shared memory segment",
    ),
    FailureCategory.HOST_OUT_OF_MEMORY: (
        # CPython and NumPy
        "MemoryError",
        # The C and C++ libraries
        "Cannot allocate memory",
        "std::bad_alloc",
        # PyTorch
        "DefaultCPUAllocator: can't allocate memory",
        "DefaultCPUAllocator: not enough memory",
        # XLA and TensorFlow
        "RESOURCE_EXHAUSTED ... Out of memory allocating",
        "OOM when allocating tensor ... device:CPU",
        # PaddlePaddle
        "Fail to alloc memory of",
    ),
    FailureCategory.MISSING_MODULE: (
        # CPython
        "ModuleNotFoundError",
        "No module named ",
        # The dynamic loader
        "cannot open shared object file",
    ),
    # Each names its library, since any download can also have its connection reset.
    FailureCategory.LOST_PEER: (
        # Gloo
        "Connection closed by peer [",
        "RuntimeError: Connection closed by peer",
        "gloo ... Connection closed by peer",
        "gloo ... Connection reset by peer",
        "gloo ... Connection refused",
        "gloo ... Connection timed out",
        "gloo ... Broken pipe",
        "gloo ... Socket closed",
        "gloo ... Read timeout",
        "Timed out waiting ... operation to complete",
        "Application timeout caused pair closure",
        # NCCL
        "ncclRemoteError",
        "remote process exited or there was a network error",
        "Connection closed by remote peer",
        # PyTorch's process groups
        "Watchdog caught collective operation timeout",
        "failed to pass monitoredBarrier",
        "timed out in monitoredBarrier",
        # PyTorch's store and rendezvous
        "Did the remote server shutdown or crash?",
        "failed to recv, got 0 bytes",
        "DistNetworkError ... Connection reset by peer",
        "DistNetworkError ... Broken pipe",
        "RuntimeError: Connection reset by peer",
        "RuntimeError: Broken pipe",
        "The client socket has timed out",
        "The client socket has failed to connect to any",
        "DistStoreError ... wait timeout",
        "DistStoreError: Socket Timeout",
        "RuntimeError: Socket Timeout",
        "retrieving ncclUniqueId ... got error",
        "Timed out after ... waiting for clients",
        "RendezvousConnectionError",
        "RendezvousClosedError",
        "RendezvousTimeoutError",
        # JAX and XLA
        "JAX distributed service detected fatal errors",
        "tasks are unhealthy (stopped sending heartbeats)",
        "Failed to send RPC to coordination service",
        "Barrier timed out. Id:",
        # TensorFlow
        "UnavailableError ... Collective ops is aborted by",
        "cluster check alive failed",
        # XGBoost
        "src/collective/ ... Poll error condition",
        "src/collective/ ... Poll hung up on the other end",
        "src/collective/ ... Poll timeout",
        "src/collective/ ... Connection reset by peer",
        "src/collective/ ... Broken pipe",
        "src/collective/ ... Failed to connect to",
        # Open MPI 4 and 5, MPICH's Hydra, and the ssh under them
        "ORTE has lost communication with a remote daemon",
        "PRTE has lost communication with a remote daemon",
        "control_cb ( ... assert (!closed) failed",
        "Connection to ... closed by remote host.",
        # PaddlePaddle's store. Its collectives are those of Gloo and NCCL.
        "TCP receive error. Details:",
        "TCP send error. Details:",
    ),
}

_TABLE = [
    (category, pattern.split(" ... ")) for category, each in PATTERNS.items() for pattern in each
]


def match_category(text: str) -> FailureCategory | None:
    """Return the category of an error's message, if it is a known one."""
    for category, parts in _TABLE:
        if parts[0] in text and all(part in text for part in parts[1:]):
            return category
    return None
