"""Makes text from the cluster safe to print."""

import re

# Colours and cursor movements, which training scripts print all the time, are simply dropped.
_CONTROL_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What a terminal could act on: control codes, line separators and overrides of text direction.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe_line(text: str) -> str:
    """Return one line with no control codes. Only the last frame of a progress bar is kept."""
    frames = _CONTROL_SEQUENCE.sub("", text).removesuffix("\n").split("\r")
    last = next((frame for frame in reversed(frames) if frame), "")
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], last)


def safe_lines(text: str) -> list[str]:
    """Split text into lines, and make each safe to print."""
    return [safe_line(line) for line in text.strip("\n").split("\n")]
