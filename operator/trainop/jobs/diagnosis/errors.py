"""An error found in a log, be it a Python exception or a line from native code."""

from dataclasses import dataclass, field
from enum import Enum, auto

from trainop.jobs.diagnosis.lines import MAX_PROGRESS, Line
from trainop_api import FailureCategory


class Fate(Enum):
    """How sure it is that an error is what ended its process, from most to least."""

    FATAL = auto()
    """Only a process that is ending prints it in this way."""
    LIKELY_FATAL = auto()
    """Its traceback starts at the top of a script, where it may yet have been caught."""
    ABORT = auto()
    """Native code ended the process, which it may do while Python exits with an exception."""
    LOGGED = auto()
    """The program caught and printed it, and then either gave up or went on."""
    ASIDE = auto()
    """It comes from a background thread, or is only a line that has a known message."""


# A process's siblings go on for a moment after it fails, and its own output may arrive late.
_PROGRESS_ALLOWED = {
    Fate.FATAL: MAX_PROGRESS,
    Fate.LIKELY_FATAL: 8,
    Fate.ABORT: MAX_PROGRESS,
    Fate.LOGGED: 2,
    Fate.ASIDE: 2,
}
_LINES_ALLOWED = 100


@dataclass(frozen=True, slots=True)
class Error:
    """One candidate for the cause of a failure."""

    line: Line
    """The exception's own first line, or the native error."""
    fate: Fate
    category: FailureCategory
    frames: list[str] = field(default_factory=list)
    """The lines of the traceback above `line`."""
    details: list[str] = field(default_factory=list)
    """The rest of a message of several lines."""

    @property
    def ended_process(self) -> bool:
        """Tell whether nothing suggests that the process outlived this error."""
        return self.fate in (Fate.FATAL, Fate.ABORT) or (
            self.fate is Fate.LIKELY_FATAL and not self.line.progress_after
        )


def is_old(line: Line, fate: Fate) -> bool:
    """Tell whether the program went on after an error on this line."""
    if line.lines_after > _LINES_ALLOWED and fate in (Fate.LOGGED, Fate.ASIDE):
        return True
    return line.progress_after > _PROGRESS_ALLOWED[fate]
