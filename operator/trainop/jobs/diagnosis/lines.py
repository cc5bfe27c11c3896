"""Turns the end of a log into plain lines, each with the process that wrote it.

A log is the tenant's text, so the number of lines and their length are bounded here. Everything
that reads them then has a bounded cost.
"""

import re
from typing import NamedTuple

TRACEBACK = "Traceback (most recent call last)"
MAX_PROGRESS = 300
"""No error is the cause once this many lines of progress have followed it."""

_MAX_LINES = 2000
_MAX_PLAIN_LINES = 300  # Enough where no long report can stand between an error and the end.
_MAX_TRACEBACK_LINES = 200
_HEAD, _TAIL = 1500, 500

_ANSI = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# torchrun's `--tee` or mpirun's `--tag-output`, and then torch's hook for uncaught exceptions,
# which adds its prefix once for each time that the process group was set up.
_PREFIX = re.compile(
    r"(?:\[(?!rank\d)[A-Za-z_]{1,30}\d{1,6}\]:|\[[\d,]{1,20}\]<std(?:out|err)>:)?"
    r"(?:\[rank\d{1,6}\]: ?){0,4}"
)
# A progress bar leaves its line open, so a traceback can start in the middle of one.
_GLUED = re.compile(rf"(?:\[\w{{1,36}}\]: ?){{0,2}}{re.escape(TRACEBACK)}:$")
_PROGRESS = re.compile(
    r"(?:step|epoch|iter|iteration|batch|loss)['\"]?[ :=\[(#]{1,4}\d|\d ?(?:it/s|s/it)|\d%\|"
)
# Written during any shutdown, so they do not show that the program went on.
_SHUTDOWN = ("frame #", "wandb:")


class Line(NamedTuple):
    """One line that is not blank, without colours or prefixes."""

    text: str
    process: str
    """The prefixes that it had. Processes that write none cannot be told apart."""
    is_progress: bool
    progress_after: int
    """How many lines of training progress follow it."""
    lines_after: int
    """How many lines follow it that are not indented, as the inside of a report is."""


def last_lines(text: str) -> list[Line]:
    """Return the lines that may hold the cause of a failure, in order."""
    lines: list[Line] = []
    progress = unindented = 0
    for raw in reversed(_window(text)):
        for process, plain in reversed(_clean(raw)):
            if not plain or plain.startswith(_SHUTDOWN):
                continue
            is_progress = _is_progress(plain)
            lines.append(Line(plain, process, is_progress, progress, unindented))
            progress += is_progress
            unindented += not plain[0].isspace()
        if progress > MAX_PROGRESS:
            break
    return lines[::-1]


def _window(text: str) -> list[str]:
    """Return the last lines, and the traceback before them, whose message they may all be."""
    limit = _MAX_LINES if TRACEBACK in text or "what():" in text else _MAX_PLAIN_LINES
    lines = text.replace("\r\n", "\n").replace("\r", "\n").rsplit("\n", limit)
    if len(lines) <= limit:
        return lines
    before, *last = lines
    if (found := before.rfind(TRACEBACK)) < 0:
        return last
    start = before.rfind("\n", 0, found) + 1
    return before[start:].split("\n", _MAX_TRACEBACK_LINES)[:_MAX_TRACEBACK_LINES] + last


def _clean(raw: str) -> list[tuple[str, str]]:
    """Return the process and the text of a line, or of both lines if two ran together."""
    if len(raw) > _HEAD + _TAIL:
        raw = f"{raw[:_HEAD]}...{raw[-_TAIL:]}"
    if not raw.isprintable():
        raw = _UNPRINTABLE.sub("", _ANSI.sub("", raw))
    raw = raw.rstrip()
    glued = _GLUED.search(raw) if TRACEBACK in raw else None
    if glued and _PROGRESS.search(raw[: glued.start()].lower()):
        return [_split_prefix(raw[: glued.start()].rstrip()), _split_prefix(glued[0])]
    return [_split_prefix(raw)]


def _split_prefix(line: str) -> tuple[str, str]:
    prefix = _PREFIX.match(line)
    return (prefix[0].rstrip(), line[prefix.end() :]) if prefix else ("", line)


def _is_progress(text: str) -> bool:
    """Tell whether a line reports training, and is not code or an error that mentions a step."""
    lower = text.lower()
    is_code = text.startswith(("    ", "\t", "│", "  File ", "  |")) and "%|" not in text
    if is_code or "error" in lower or "failed" in lower:
        return False
    return _PROGRESS.search(lower) is not None
