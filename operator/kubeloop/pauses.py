"""Keeps the garbage collector from stopping the event loop for long.

A full collection walks every cached object, though none is ever part of a cycle. So once one
takes noticeable time, its survivors are frozen: reference counting still frees them, but later
collections skip them. The few cycles frozen along with them are collected by an hourly thaw.
"""

import gc
import math
import sys
import time
from collections.abc import Mapping

_NOTICEABLE_SECONDS = 0.008
_THAW_SECONDS = 3600.0
_FULL = 2


def shorten_pauses() -> None:
    """Tune the whole process's collector and threads. Call this once, after the imports."""
    # Beside a busy thread, the loop waits this long after each system call. The default is 5 ms.
    sys.setswitchinterval(0.001)
    gc.collect()
    gc.freeze()
    gc.set_threshold(2_000, 4, 1)
    gc.callbacks.append(_Freezer())


class _Freezer:
    def __init__(self) -> None:
        self._started = 0.0
        self._thaw_at = math.inf

    def __call__(self, phase: str, info: Mapping[str, int]) -> None:
        if info["generation"] != _FULL:
            return
        if phase == "start":
            self._start()
        elif time.thread_time() - self._started > _NOTICEABLE_SECONDS:
            gc.freeze()
            self._thaw_at = min(self._thaw_at, time.monotonic() + _THAW_SECONDS)

    def _start(self) -> None:
        if time.monotonic() >= self._thaw_at:
            gc.unfreeze()
            self._thaw_at = math.inf
        self._started = time.thread_time()
