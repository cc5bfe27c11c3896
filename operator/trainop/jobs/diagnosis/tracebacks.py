"""Parses Python's tracebacks out of a log, in which several processes may write at once.

Nothing marks the end of an exception's message. It is taken to run until the same process writes
something that looks like a log record or another traceback.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from trainop.jobs.diagnosis.errors import Fate
from trainop.jobs.diagnosis.lines import TRACEBACK, Line

_FRAME = re.compile(r'( *)File "[^"]*", line \d+(?:, in (.+))?$')
_RICH_FRAME = re.compile(r"│ (\S+:\d+ in \S+) *│$")
_EXCEPTION = re.compile(r"((?:[A-Za-z_][\w<>]*\.(?:<locals>\.)?)*[A-Za-z_]\w*)(?::(?: |$)|$)")
_JAMMED = re.compile(r"([A-Z]\w{0,60}?(?:Error|Exception))\1{1,15}(?:: )+(.*)")
_MAX_NAME = 200
_USUAL_ENDINGS = ("Error", "Exception", "ExceptionGroup", "Interrupt")
_LABELS = (
    "Epoch",
    "Step",
    "Iter",
    "Iteration",
    "Batch",
    "Loss",
    "Train",
    "Test",
    "Rank",
    "Warning",
)
_GROUP_MARGIN = re.compile(r" {2,40}(?:\| ?|\+ )")
_GROUP_DIVIDER = re.compile(r" {2,40}\+(?:-\+)?-{16}( \d+ )?")
_LOG_RECORD = re.compile(
    r"\[?(?:[IWEF]\d{3,4} |\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)\b)"
    r"|\[[IWEF] |[-=]{20}|-- Process \d|terminate called|Fatal Python error|\S+:\d+: \w*Warning: "
    r"|\S+ \[\d+\] (?:\S+ )?NCCL INFO"
)
_IGNORED = ("Exception ignored ", "Error in atexit", "--- Logging error ---")
_CHILD_PROCESS = re.compile(r"Process [\w:-]+:$|-- Process \d+ terminated with the following")


class Link(Enum):
    """How an exception is tied to the one printed before it."""

    CAUSE = auto()
    """It was raised `from` that one."""
    CONTEXT = auto()
    """It was raised while that one was being handled."""
    ORIGINAL = auto()
    """That one only passes it on from a worker."""
    MEMBER = auto()
    """It belongs to the same exception group, or that one is the group."""


_LINKS = {
    "The above exception was the direct cause of the following exception:": Link.CAUSE,
    "During handling of the above exception, another exception occurred:": Link.CONTEXT,
}


@dataclass(slots=True)
class Traceback:
    """One exception as it was printed."""

    name: str
    line: Line
    frames: list[str]
    fate: Fate | None
    """`None` if Python said that it ignored the exception."""
    link: Link | None
    details: list[str] = field(default_factory=list)


def find_chains(lines: Sequence[Line]) -> list[list[Traceback]]:
    """Return the exceptions in order. Those that were printed as one report share a list."""
    chains: list[list[Traceback]] = []
    readers: dict[str, _Reader] = defaultdict(lambda: _Reader(chains))
    for position, line in enumerate(lines):
        # A text that was cut may start anywhere in a traceback.
        readers[line.process].read(line, may_be_cut=position < 4)
    return chains


def _unjam(text: str) -> str:
    """Undo the mixing of one exception that several processes printed at the same moment.

    Without a buffer Python writes the name, the colon and the message one by one.
    """
    if not (jammed := _JAMMED.match(text)):
        return text
    name, message = jammed.groups()
    period = (message * 2).find(message, 1)
    return f"{name}: {message[:period]}"


class _Reader:
    """Follows the lines of one process, or of all those that have no prefix."""

    def __init__(self, chains: list[list[Traceback]]) -> None:
        self._chains = chains
        self._chain: list[Traceback] = []
        self._in_message = False
        self._unfinished = 0  # More than one where the tracebacks of two processes are mixed.
        self._frames: list[str] = []
        self._indent = 0
        self._fate: Fate | None = Fate.LOGGED
        self._announced = False  # The line above the traceback has settled its fate.
        self._link: Link | None = None
        self._in_group = False

    def read(self, line: Line, *, may_be_cut: bool) -> None:
        text = line.text
        if divider := _GROUP_DIVIDER.match(text):
            self._in_group, self._in_message = True, False
            self._link = Link.MEMBER if divider[1] else None
            return
        self._in_group |= "Exception Group Traceback" in text
        if self._in_group and (margin := _GROUP_MARGIN.match(text)):
            text = text[margin.end() :]
        if not text or self._read_opening(text):
            return
        if not line.is_progress and self._read_frame(text):
            return
        text = _unjam(text.removeprefix(" " * self._indent))
        if name := self._exception_name(text, may_be_cut):
            self._finish(name, line._replace(text=text))
            return
        if not self._unfinished:
            self._frames = []
        if line.is_progress or _LOG_RECORD.match(text):
            self._in_message = False
        elif self._in_message:
            self._chain[-1].details.append(text)

    def _read_opening(self, text: str) -> bool:
        """Take in the first line of a traceback, or a line that announces one."""
        if TRACEBACK in text:
            if text.lstrip().startswith("Original "):
                self._link = Link.ORIGINAL
            if text.startswith("╭"):
                self._fate, self._announced = Fate.LIKELY_FATAL, True
            self._unfinished += 1
            self._frames, self._indent = [f"{TRACEBACK}:"], 0
        elif link := _LINKS.get(text.lstrip()):
            self._link = link
        elif text.startswith(_IGNORED):
            self._fate, self._announced = None, True
        elif text.startswith("Exception in thread "):
            self._fate, self._announced = Fate.ASIDE, True
        elif _CHILD_PROCESS.match(text):
            self._fate, self._announced = Fate.LIKELY_FATAL, True
        else:
            return False
        self._in_message = False
        return True

    def _read_frame(self, text: str) -> bool:
        if frame := _FRAME.match(text):
            if len(self._frames) <= 1:
                self._indent = max(len(frame[1]) - 2, 0)  # torchrun's table indents a traceback.
                self._judge_outermost(frame[2])
        elif self._frames and text.startswith(("│", "╰")):
            if frame := _RICH_FRAME.match(text):
                self._frames.append(f"  {frame[1]}")
            return True
        elif not self._frames or not text.startswith(" " * (self._indent + 2)):
            return False
        self._frames.append(text.removeprefix(" " * self._indent))
        return True

    def _judge_outermost(self, function: str | None) -> None:
        """Judge by the first frame, since a traceback starts where the exception was caught."""
        if self._announced:
            return
        if function == "_run_module_as_main":
            self._fate = Fate.FATAL
        elif function == "<module>" or not self._frames:  # A SyntaxError, or the start was cut.
            self._fate = Fate.LIKELY_FATAL

    def _exception_name(self, text: str, may_be_cut: bool) -> str | None:
        match = _EXCEPTION.match(text[:_MAX_NAME])
        if not match or len(name := match[1]) == _MAX_NAME:
            return None
        if name.endswith(_USUAL_ENDINGS):
            expected = self._frames or self._unfinished or self._link
            return name if expected or (may_be_cut and not self._chain) else None
        # Any other name must follow its frames, and not be a word that another writer put there.
        is_class = not name.isupper() and (not name.islower() or "." in name)
        return name if is_class and name not in _LABELS and len(self._frames) > 1 else None

    def _finish(self, name: str, line: Line) -> None:
        fate = self._fate
        if "[rank" in line.process:
            fate = Fate.FATAL
        elif self._link and self._chain and self._chain[-1].fate in (None, Fate.ASIDE):
            fate = self._chain[-1].fate
        if not (self._link and self._chain):
            self._chain, self._link = [], None
            self._chains.append(self._chain)
        self._chain.append(Traceback(name, line, self._frames, fate, self._link))
        self._unfinished = max(self._unfinished - 1, 0)
        self._frames, self._link, self._in_message = [], None, True
        self._announced = False
        if not self._unfinished:
            self._fate = Fate.LOGGED
