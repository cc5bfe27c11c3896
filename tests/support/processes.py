"""Checks on the processes that a test started."""

import contextlib

import psutil


def survivors(processes):
    """Return those of `processes` that still run."""
    alive = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive
