"""Chooses the cause of a failure among all the errors in a container's log."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trainop.jobs.diagnosis.errors import Error, Fate, is_old
from trainop.jobs.diagnosis.exceptions import real_exceptions
from trainop.jobs.diagnosis.excerpt import headline, traceback_end
from trainop.jobs.diagnosis.launchers import (
    SIGBUS,
    SIGKILL,
    dataloader_signal,
    find_deaths,
    last_round,
)
from trainop.jobs.diagnosis.lines import Line, last_lines
from trainop.jobs.diagnosis.native import native_errors
from trainop.jobs.diagnosis.supervisor_lines import own_output
from trainop.jobs.diagnosis.tracebacks import find_chains
from trainop_api import FailureCategory

EXPLAINS_KILL = {SIGKILL: FailureCategory.HOST_OUT_OF_MEMORY, SIGBUS: FailureCategory.DISK_FULL}
"""The kernel kills with these signals when it runs out of memory, or of room for a mapped file."""


@dataclass(frozen=True, slots=True)
class LogSummary:
    """What a log says about a failure. `LogSummary()` means that nothing was found."""

    traceback: str | None = None
    """The end of the traceback with the exception, or a native error, in at most 900 bytes."""
    headline: str | None = None
    """The exception or the native error in one line, of at most 200 characters."""
    signal: int | None = None
    """The signal that a launcher says killed the worker that failed first."""
    category: FailureCategory | None = None
    """What the error shows. `None` if there is no error, or only a signal."""
    ending: str = field(default="", compare=False)
    """The last lines, for a command whose container lives on, and so has no termination message."""


def summarise_log(text: str) -> LogSummary:
    """Find the cause of a failure in the end of a log, which may start in the middle of a line."""
    lines = last_round(last_lines(own_output(text)))
    deaths = find_deaths(lines)
    cause = _choose(_recent_errors(lines), has_siblings=deaths.has_siblings)
    if cause is None:
        return LogSummary(signal=deaths.kill or deaths.first)
    signal, category = deaths.first, cause.category
    if deaths.kill and (category is FailureCategory.LOST_PEER or not cause.ended_process):
        signal = deaths.kill
        if category is not EXPLAINS_KILL.get(signal):
            return LogSummary(signal=signal)
    if "DataLoader worker (pid" in cause.line.text:
        signal = dataloader_signal(lines) or signal
        if signal and category is FailureCategory.EXCEPTION:
            category = FailureCategory.SIGNAL
    return LogSummary(traceback_end(cause), headline(cause), signal, category)


def _recent_errors(lines: Sequence[Line]) -> list[Error]:
    """Return the exceptions and then the native errors, except those that the program outlived."""
    chains = find_chains(lines)
    printed = [each for chain in chains for each in chain]
    taken = {text for each in printed for text in (each.line.text, *each.details)}
    errors = [error for chain in chains for error in real_exceptions(chain)]
    errors += (each for each in native_errors(lines) if each.line.text not in taken)
    return [each for each in errors if not is_old(each.line, each.fate)]


def _choose(errors: Sequence[Error], *, has_siblings: bool) -> Error | None:
    """Return the likeliest cause: a process's own error before the loss of a peer."""
    own = [each for each in errors if each.category is not FailureCategory.LOST_PEER]
    lost = [each for each in errors if each.category is FailureCategory.LOST_PEER]
    # A process that is alone and raised for a lost peer did not die of what it had logged before,
    # or of an abort on its way out.
    if not has_siblings and any(_is_uncaught(each) for each in lost):
        own = [each for each in own if _is_uncaught(each)]
    ended = tuple(fate for fate in Fate if fate is not Fate.ASIDE)
    for candidates, fates in ((own, ended), (lost, ended), (errors, (Fate.ASIDE,))):
        for fate in fates:
            if found := [each for each in candidates if each.fate is fate]:
                # The first process to die is the cause. Any other error may have been survived.
                return found[0] if fate in (Fate.FATAL, Fate.ABORT) else found[-1]
    return None


def _is_uncaught(error: Error) -> bool:
    return error.ended_process and error.fate is not Fate.ABORT
