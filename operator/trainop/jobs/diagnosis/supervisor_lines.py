"""Reads the lines that a supervisor adds to a log: where attempts begin and end, and stacks."""

import re
from typing import NamedTuple

PREFIX = "[trainop] "

_START = re.compile(r"^\[trainop\] attempt (\d{1,10}) starts\r?$", re.MULTILINE)
_STACK = re.compile(
    r"^\[trainop\] stack of process \d+(?: \(rank (\d{1,9})\))?, attempt (\d{1,10})\r?\n"
    r"((?:(?!\[trainop\] ).*\n)*)",
    re.MULTILINE,
)
_STATUS = re.compile(r"^\[trainop\] (?!cannot start).*\n?", re.MULTILINE)
_THREAD = re.compile(r"^(?:Current thread|Thread) 0x.*$", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.{0,500})", line (\d{1,9}) in (.{1,500})$', re.MULTILINE)


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class Stack(NamedTuple):
    """Where the main thread of one process stood."""

    rank: int | None
    """`None` for a launcher, a data loader, or any process of a kind that sets no `RANK`."""
    frames: tuple[Frame, ...]
    """The innermost first."""


def own_output(log: str) -> str:
    """Return what the command of the log's last attempt wrote."""
    if PREFIX not in log:
        return log
    start = max((each.end() + 1 for each in _START.finditer(log)), default=0)
    return _STATUS.sub("", _STACK.sub("", log[start:]))


def attempt_started_by(line: bytes) -> int | None:
    """Return the attempt's number, if this is the line with which it begins."""
    found = line.startswith(PREFIX.encode()) and _START.match(line.decode(errors="replace"))
    return int(found[1]) if found else None


def shows_exit(log: bytes, attempt: int) -> bool:
    """Tell whether the log has all that an attempt wrote before its command exited."""
    return f"{PREFIX}attempt {attempt} exited with code ".encode() in log


def stacks_of(log: str, attempt: int) -> list[Stack]:
    """Return the stacks that were printed when an attempt hung."""
    stacks = []
    for rank, number, dump in _STACK.findall(log):
        # Python prints the newest thread first, so the main thread is the last.
        frames = _FRAME.findall(_THREAD.split(dump)[-1]) if int(number) == attempt else ()
        if frames:
            typed = tuple(Frame(file, int(line), name.strip()) for file, line, name in frames)
            stacks.append(Stack(int(rank) if rank else None, typed))
    return stacks
