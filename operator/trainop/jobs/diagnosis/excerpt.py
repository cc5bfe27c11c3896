"""Shortens an error to what fits in a job's status."""

from collections.abc import Iterable

from trainop.jobs.diagnosis.errors import Error

TRACEBACK_BYTES = 900
HEADLINE_CHARACTERS = 200
_MESSAGE_BYTES = 600  # While there are frames to show, the rest is kept for them.
_CUT = "..."


def headline(error: Error) -> str:
    """Return the error in one line."""
    text = error.line.text.strip()
    if text.endswith(":") and error.details:
        text += " " + error.details[0].strip()
    if len(text) > HEADLINE_CHARACTERS:
        return text[: HEADLINE_CHARACTERS - len(_CUT)] + _CUT
    return text


def traceback_end(error: Error) -> str:
    """Return the innermost frames and the start of the message."""
    # Markers under a line of code take as much room as the code, and say little.
    frames = [line for line in error.frames if line.strip(" ^~")]
    room = max(_MESSAGE_BYTES, TRACEBACK_BYTES - sum(_size(line) + 1 for line in frames))
    first = _shorten(error.line.text, room)
    message = "\n".join([first, *_fitting(error.details, room - _size(first))])
    kept = _fitting(reversed(frames), TRACEBACK_BYTES - _size(message))
    while len(kept) > 1 and kept[-1].startswith("    "):  # Code without the line that names it.
        kept.pop()
    return "\n".join([*reversed(kept), message])


def _fitting(lines: Iterable[str], room: int) -> list[str]:
    kept = []
    for line in lines:
        room -= _size(line) + 1
        if room < 0:
            break
        kept.append(line)
    return kept


def _shorten(text: str, room: int) -> str:
    if _size(text) <= room:
        return text
    return text.encode()[: room - len(_CUT)].decode(errors="ignore") + _CUT


def _size(text: str) -> int:
    return len(text.encode())
