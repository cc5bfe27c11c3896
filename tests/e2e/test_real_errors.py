"""Makes real programs fail in each way that needs no GPU, and reads their logs."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import pytest

from trainop.jobs.diagnosis import LogSummary, categorise, summarise_log
from trainop_api import FailureCategory

TORCHRUN = Path(sys.executable).with_name("torchrun")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
RANK_1_FAILS = """
import atexit, ctypes, os, threading, torch, torch.distributed as dist

def wait_to_be_closed():
    threading.Event().wait()

dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 1:
    {}
dist.all_reduce(torch.ones(1))
"""


@pytest.fixture
def start(tmp_path):
    """Return a function that starts a script as a container would, with one pipe for its log."""

    @contextmanager
    def start(source, *launcher, **variables):
        script = tmp_path / "train.py"
        if source is not None:
            script.write_text(dedent(source))
        with subprocess.Popen(
            [*(launcher or [sys.executable, "-u"]), script],
            cwd=tmp_path,
            env={**os.environ, **LOOPBACK, "TMPDIR": str(tmp_path), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.terminate()  # torchrun passes this on to its workers.

    return start


@pytest.fixture
def run(start):
    def run(source, *launcher):
        with start(source, *launcher) as process:
            return Ended(process)

    return run


class Ended:
    def __init__(self, process):
        self.text = process.communicate()[0]
        code = process.returncode
        self.log = summarise_log(self.text)
        exit_code = code if code >= 0 else 128 - code
        self.category = categorise("Error", exit_code, self.log, disrupted=False)
        print(self.text)  # Shown if the test fails.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def torchrun(*options):
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return TORCHRUN, "--nproc-per-node=2", *address, *options


def test_torchrun_blames_the_victim_and_we_name_the_exception(run):
    slow_exit = "atexit.register(wait_to_be_closed); atexit.register(dist.destroy_process_group)"
    ended = run(RANK_1_FAILS.format(f"{slow_exit}; raise ValueError('NaN in 17')"), *torchrun())

    assert "failed (exitcode: 1) local_rank: 0" in ended.text
    assert ended.log.headline == "ValueError: NaN in 17"
    assert ended.log.traceback.startswith("Traceback (most recent call last):\n  File")
    assert ended.log.traceback.endswith("\nValueError: NaN in 17")
    assert ended.log.signal is None
    assert ended.category is FailureCategory.EXCEPTION


@pytest.mark.parametrize(
    ("fault", "number"),
    [("os.kill(os.getpid(), 9)", signal.SIGKILL), ("ctypes.string_at(0)", signal.SIGSEGV)],
)
def test_a_killed_worker_goes_before_its_sibling(run, fault, number):
    # Polling slowly lets the sibling print its own error.
    ended = run(RANK_1_FAILS.format(fault), *torchrun("--tee=3", "--monitor-interval=1"))

    assert ended.log == LogSummary(signal=number)
    assert summarise_log(ended.text[-2048:]) == ended.log, "as in a termination message"
    assert ended.category is FailureCategory.SIGNAL


def test_two_workers_miss_a_module_at_once(run):
    ended = run("import flash_attn", *torchrun())

    assert ended.category is FailureCategory.MISSING_MODULE
    assert "No module named 'flash_attn'" in ended.log.headline


def test_a_rank_in_another_pod_loses_its_peer(start):
    job = {"WORLD_SIZE": "2", "MASTER_PORT": free_port()}
    source = RANK_1_FAILS.format("os.kill(os.getpid(), 9)")
    with start(source, RANK="0", **job) as first, start(None, RANK="1", **job) as second:
        victim, culprit = Ended(first), Ended(second)

    assert victim.category is FailureCategory.LOST_PEER
    assert "by peer" in victim.log.headline
    assert culprit.category is FailureCategory.SIGNAL


def test_the_store_goes_away_under_a_worker_and_under_torchruns_agent(start):
    from torch.distributed import TCPStore

    store = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    source = f"""
        from torch.distributed import TCPStore
        store = TCPStore("127.0.0.1", {store.port})
        store.set("connected", "")
        store.get("never set")
    """
    agent = [
        TORCHRUN,
        "--nnodes=2",
        "--rdzv-backend=c10d",
        "--rdzv-id=job",
        "--rdzv-conf=is_host=0",
    ]
    agent += [f"--rdzv-endpoint=127.0.0.1:{store.port}", "--local-addr=127.0.0.1"]
    with start(source) as worker, start(None, *agent) as launcher:
        store.wait(["connected", "torch.rendezvous.job"])
        del store
        ended = Ended(worker), Ended(launcher)

    assert [each.category for each in ended] == [FailureCategory.LOST_PEER] * 2
    assert "DistNetworkError" in ended[0].log.headline


def test_spawn_passes_on_a_failed_allocation_in_a_dataloader(run):
    ended = run("""
        import torch, torch.multiprocessing as mp

        def train(rank):
            too_large = lambda batch: torch.empty(2**60, dtype=torch.uint8)
            list(torch.utils.data.DataLoader([1], num_workers=1, collate_fn=too_large))

        mp.start_processes(train, start_method="fork")
    """)

    assert "ProcessRaisedException" in ended.text
    assert ended.log.headline.startswith("RuntimeError: [enforce fail at alloc_cpu.cpp")
    assert ended.category is FailureCategory.HOST_OUT_OF_MEMORY


def test_a_bus_error_in_a_dataloader_is_full_shared_memory(run):
    ended = run("""
        import mmap, tempfile, torch

        def write_to_a_page_with_no_room_behind_it(batch):
            file = tempfile.TemporaryFile()
            file.truncate(4096)
            memory = mmap.mmap(file.fileno(), 4096)
            file.truncate(0)
            memory[0] = 1

        collate = write_to_a_page_with_no_room_behind_it
        forked = {"num_workers": 1, "multiprocessing_context": "fork"}
        list(torch.utils.data.DataLoader([1], collate_fn=collate, **forked))
    """)

    assert ended.log.signal == signal.SIGBUS
    assert ended.category is FailureCategory.DISK_FULL


def test_a_checkpoint_on_a_full_disk(run):
    ended = run("import torch; torch.save(torch.ones(100_000), '/dev/full')")

    assert ended.category is FailureCategory.DISK_FULL


GROUP = """
import asyncio
async def load(): raise OSError(28, "No space left on device")
async def main():
    async with asyncio.TaskGroup() as group: group.create_task(load())
asyncio.run(main())
"""
NOISE_AT_EXIT = """
class Loader:
    def __del__(self): raise AttributeError("closed")
loader = Loader()
raise KeyError("label")
"""
SURVIVED = """
import logging
try: import apex
except ImportError: logging.exception("No fused kernels")
for step in range(20): print("step", step)
raise SystemExit(3)
"""
CHAINED = """
try: bytearray(2**60)
except MemoryError as error: raise RuntimeError("no cache") from error
"""


@pytest.mark.parametrize(
    ("source", "category", "headline"),
    [
        ("bytearray(2**60)", "HostOutOfMemory", "MemoryError"),
        (CHAINED, "HostOutOfMemory", "RuntimeError: no cache"),
        ("open('/dev/full', 'wb', 0).write(b'x')", "DiskFull", "OSError: [Errno 28] No space"),
        (GROUP, "DiskFull", "OSError: [Errno 28] No space"),
        ("import ctypes; ctypes.CDLL('libnone.so.1')", "MissingModule", "OSError: libnone.so.1"),
        ("def train(:", "Exception", "SyntaxError: "),
        (NOISE_AT_EXIT, "Exception", "KeyError: 'label'"),
        (SURVIVED, "Unknown", None),
        ("import os; os.abort()", "Signal", None),
    ],
    ids=["memory", "chain", "disk", "group", "library", "syntax", "noise", "survived", "abort"],
)
def test_plain_python(run, source, category, headline):
    ended = run(source)

    assert ended.category == category
    assert ended.log.headline.startswith(headline) if headline else ended.log == LogSummary()


def test_a_module_to_run_is_missing(run):
    ended = run("", sys.executable, "-m", "trainer")

    assert ended.log.headline.endswith(": No module named trainer")
    assert ended.category is FailureCategory.MISSING_MODULE
