"""Checks on the processes that a test started."""

import contextlib
import re
from pathlib import Path

import psutil


def survivors(processes):
    """Return those of `processes` that still run."""
    alive = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def peak_megabytes(pid):
    """Return the most that a process has had resident. Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
