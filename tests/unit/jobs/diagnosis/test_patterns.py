"""The category of each framework's messages, and of others that only look like them."""

import pytest

from tests.support.logs import ELASTIC, LOST, raised
from trainop.jobs.diagnosis import LogSummary, summarise_log
from trainop.jobs.diagnosis.patterns import PATTERNS, match_category

NCCL = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, unhandled system error"
TENSORFLOW = "tensorflow.python.framework.errors_impl"
EXCEPTIONS = {
    "HostOutOfMemory": [
        "MemoryError",
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 8.00 TiB for an array",
        "OSError: [Errno 12] Cannot allocate memory",
        "RuntimeError: std::bad_alloc",
        "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory allocating 800 bytes.",
    ],
    "GPUOutOfMemory": [
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.",
        "RuntimeError: CUDA error: out of memory",
        "RuntimeError: HIP out of memory. Tried to allocate 2.00 GiB",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 800 bytes.",
        f"{NCCL}\nLast error:\nCuda failure 2 'out of memory'",
        "MemoryError: \n\nResourceExhaustedError: \n\nOut of memory error on GPU 0.",
        f"{TENSORFLOW}.ResourceExhaustedError: Graph execution error:\n\n"
        "Detected at node dense/MatMul defined at (most recent call last):\n"
        + '  File "train.py", line 9, in <module>\n\n' * 60
        + "OOM when allocating tensor with shape[9] on /job:localhost/task:0/device:GPU:0",
    ],
    "GPUFault": [
        "RuntimeError: CUDA error: uncorrectable ECC error encountered",
        "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution",
        "pynvml.NVMLError_GpuIsLost: GPU is lost",
        "RuntimeError: NVRM: Xid (PCI:0000:3b:00): 48, pid=7",
    ],
    "MissingModule": [
        "ModuleNotFoundError: No module named 'flash_attn'",
        "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory",
    ],
    "DiskFull": [
        "OSError: [Errno 28] No space left on device",
        "OSError: [Errno 122] Disk quota exceeded: 'model.pt'",
        f"{NCCL}\nLast error:\nError while creating shared memory segment /dev/shm/nccl-a",
    ],
    "LostPeer": [
        LOST,
        "RuntimeError: [gloo/unbound_buffer.cc:81] Timed out waiting 90ms for recv operation to "
        "complete",
        f"{NCCL}\nLast error:\nsocketProgress: Connection closed by remote peer worker-1<4242>",
        "torch.distributed.DistBackendError: [1] is setting up NCCL communicator and retrieving "
        "ncclUniqueId from [0] via c10d key-value store but store->get('0') got error: Broken pipe",
        "torch.distributed.DistNetworkError: Connection reset by peer",
        "torch.distributed.DistStoreError: Timed out after 61 seconds waiting for clients.",
        f"{ELASTIC}.rendezvous.api.RendezvousTimeoutError",
        "ValueError: UNKNOWN: Gloo AllGather failed: [gloo/pair.cc:538] Connection reset by peer",
        f"{TENSORFLOW}.UnavailableError: Collective ops is aborted by: Socket closed",
        "xgboost.core.XGBoostError: [03:04:05] /src/collective/result.cc:83: [c_api.cc:38]:\n\n"
        "- [allreduce.cc:101|03:04:05]: Ring scatter reduce failed, current iteration:0\n"
        "- [socket.h:79|03:04:05]: Poll error condition:Success code:0",
    ],
    "Exception": [
        "RuntimeError: CUDA error: device-side assert triggered",
        "RuntimeError: CUDA error: an illegal memory access was encountered",
        "RuntimeError: Invalid access of peer GPU memory over nvlink or a hardware error",
        "RuntimeError: NVRM: Xid (PCI:0000:3b:00): 31, pid=7, MMU Fault",
        "ConnectionResetError: [Errno 104] Connection reset by peer",
        "BrokenPipeError: [Errno 32] Broken pipe",
        "botocore.exceptions.ReadTimeoutError: Read timeout on endpoint URL",
        "torch.distributed.DistNetworkError: The server socket has failed to listen: EADDRINUSE",
        f"{TENSORFLOW}.UnavailableError: Error executing an HTTP request",
        "ImportError: cannot import name 'AdamW' from 'transformers'",
        NCCL,
    ],
}


@pytest.mark.parametrize(
    ("category", "exception"),
    [(category, each) for category, exceptions in EXCEPTIONS.items() for each in exceptions],
    ids=lambda value: value[:40],
)
def test_the_category_of_an_exception(category, exception):
    assert summarise_log(raised(exception)).category == category


@pytest.mark.parametrize(
    ("category", "line"),
    [
        ("MissingModule", "/usr/bin/python: No module named trainer"),
        ("MissingModule", "train: error while loading: libmpi.so: cannot open shared object file"),
        ("DiskFull", "cp: error writing 'data.tar': No space left on device"),
        ("GPUFault", "HW Exception by GPU node-1 (Agent handle: 0x1b0) reason :ECC"),
        ("GPUFault", "NVRM: GPU 0000:01:00.0: GPU has fallen off the bus."),
        (
            "LostPeer",
            "F0102 03:04:05.6 7 client.h:80] JAX distributed service detected fatal errors",
        ),
        ("Exception", "F0102 03:04:05.6 7 tensor.cc:80] Check failed: rank == 2"),
    ],
)
def test_the_category_of_a_line_with_no_traceback(category, line):
    assert summarise_log(f"starting\n{line}\n") == LogSummary(line, line, None, category)


@pytest.mark.parametrize(
    "line",
    [
        "2026-01-02 03:04:05.6: W dso_loader.cc:64] libcuda.so.1: cannot open shared object file",
        "train.py:9: UserWarning: No module named 'apex'",
        "[W102 03:04:05.6 TCPStore.cpp:125] Did the remote server shutdown or crash?",
    ],
)
def test_a_warning_is_no_cause(line):
    assert summarise_log(line) == LogSummary()


def test_no_pattern_is_hidden_by_one_of_another_category():
    for category, patterns in PATTERNS.items():
        assert {each: match_category(each) for each in patterns} == dict.fromkeys(
            patterns, category
        )
