"""The sorts of failure that the operator tells apart."""

from enum import StrEnum


class FailureCategory(StrEnum):
    """Every value of `status.lastFailure.category`, which a rule's `onCategories` matches."""

    HOST_OUT_OF_MEMORY = "HostOutOfMemory"
    GPU_OUT_OF_MEMORY = "GPUOutOfMemory"
    GPU_FAULT = "GPUFault"
    MISSING_MODULE = "MissingModule"
    DISK_FULL = "DiskFull"
    LOST_PEER = "LostPeer"
    LOST_NODE = "LostNode"
    PREEMPTED = "Preempted"
    HANG = "Hang"
    START_FAILURE = "StartFailure"
    SIGNAL = "Signal"
    EXCEPTION = "Exception"
    UNKNOWN = "Unknown"
