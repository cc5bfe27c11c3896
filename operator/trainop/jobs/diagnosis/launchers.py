"""Reads what a launcher says about the signals that killed its workers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trainop.jobs.diagnosis.lines import Line

# Linux's numbers, whatever system the operator runs on.
SIGBUS, SIGKILL, SIGSEGV, SIGTERM = 7, 9, 11, 15
KILLS = (SIGBUS, SIGKILL, SIGSEGV)
"""Losing a peer causes none of these."""
MAX_SIGNAL = 64
_PROGRESS_ALLOWED = 8  # More than this after a report, and the launcher has started new workers.

_SIGNALS = (
    (1, "SIGHUP", "Hangup"),
    (2, "SIGINT", "Interrupt"),
    (3, "SIGQUIT", "Quit"),
    (4, "SIGILL", "Illegal instruction"),
    (5, "SIGTRAP", "Trace"),
    (6, "SIGABRT", "Aborted"),
    (SIGBUS, "SIGBUS", "Bus error"),
    (8, "SIGFPE", "Floating point exception"),
    (SIGKILL, "SIGKILL", "Killed"),
    (10, "SIGUSR1", "User defined signal 1"),
    (SIGSEGV, "SIGSEGV", "Segmentation fault"),
    (12, "SIGUSR2", "User defined signal 2"),
    (13, "SIGPIPE", "Broken pipe"),
    (14, "SIGALRM", "Alarm clock"),
    (SIGTERM, "SIGTERM", "Terminated"),
    (24, "SIGXCPU", "CPU time limit exceeded"),
    (25, "SIGXFSZ", "File size limit exceeded"),
)
_NUMBERS = {word: number for number, *words in _SIGNALS for word in words}
_SIGNAL = rf"(\d{{1,2}}\b|{'|'.join(_NUMBERS)})"

_TORCHRUN_FAILED = re.compile(r"failed \(exitcode: (-?\d{1,3})\) local_rank: \d+ \(pid: (\d+)\)")
_TORCHRUN_ROW = re.compile(r"exitcode  : (-?\d{1,3}) \(pid: (\d+)\)")
_TORCHRUN_ROOT = "Root Cause (first observed failure)"
_TORCHRUN_CLOSED = re.compile(r"Sending process (\d+) closing signal")
_TORCHRUN_FORCED = re.compile(r"Unable to shutdown process (\d+) via")
_DATALOADER = re.compile(rf"DataLoader worker \(pid \d+\) is killed by signal: {_SIGNAL}")
_OTHERS = [
    re.compile(pattern.format(_SIGNAL))
    for pattern in (
        r"process \d+ terminated with signal {}",  # PyTorch's mp.spawn
        r"exited on signal {}",  # Open MPI
        r"EXIT STRING: [\w ]{{1,40}}\(signal {}",  # MPICH
        r"exits with return code = -{}",  # DeepSpeed
        r"Child process with PID \d+ terminated with code -{}",  # Lightning
        r"\] code -{} log ",  # PaddlePaddle
        r"died with <Signals\.{}",  # CPython's subprocess, as under Accelerate
    )
]


@dataclass(frozen=True, slots=True)
class Deaths:
    """The signals that ended workers, apart from those that the launcher sent itself."""

    first: int | None
    """That of the worker which the launcher saw fail first."""
    kill: int | None
    """One of `KILLS`, for any worker. torchrun polls, so it often sees a victim first."""
    has_siblings: bool
    """The log shows that several workers shared the container."""


def last_round(lines: list[Line]) -> list[Line]:
    """Drop the rounds after which torchrun restarted its workers and saw them fail again."""
    ends = [at for at, line in enumerate(lines) if _TORCHRUN_FAILED.search(line.text)]
    return lines[ends[-2] + 1 :] if len(ends) > 1 else lines


def find_deaths(lines: Sequence[Line]) -> Deaths:
    """Return what the launchers in a log report."""
    text = "\n".join(line.text for line in lines if line.progress_after <= _PROGRESS_ALLOWED)
    closed, forced = set(_TORCHRUN_CLOSED.findall(text)), set(_TORCHRUN_FORCED.findall(text))
    others, _, root = text.partition(_TORCHRUN_ROOT)
    rows = _TORCHRUN_FAILED.findall(text) + _TORCHRUN_ROW.findall(root + "\n" + others)
    codes = {pid: int(code) for code, pid in rows}
    own = [
        -code
        for pid, code in codes.items()
        # A worker that the kernel has killed can be slow to go, and so be closed as well.
        if pid not in forced and (pid not in closed or code == -SIGKILL)
    ]
    # The lines about closing may have been cut off, so any other end goes before SIGTERM.
    signals = [each for each in own if each != SIGTERM] or own
    signals = [_number(found) for each in _OTHERS for found in each.findall(text)[-1:]] + signals
    ranks = {line.process.partition(":")[0] for line in lines if line.process}
    return Deaths(
        first=signals[0] if signals and 0 < signals[0] <= MAX_SIGNAL else None,
        kill=next((each for each in signals if each in KILLS), None),
        has_siblings=len(closed | codes.keys()) > 1 or len(ranks) > 1,
    )


def dataloader_signal(lines: Sequence[Line]) -> int | None:
    """Return the signal that last killed a worker of a DataLoader."""
    found = _DATALOADER.findall("\n".join(line.text for line in lines))
    return _NUMBERS.get(found[-1]) if found else None


def _number(signal: str) -> int:
    return _NUMBERS.get(signal) or int(signal)
