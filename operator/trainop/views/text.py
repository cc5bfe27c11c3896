"""Makes text to print: that from the cluster safe, and durations short."""

import contextlib
import re
from datetime import datetime, timedelta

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


def split_timestamp(line: bytes) -> tuple[datetime | None, bytes]:
    """Return the time that the kubelet put before a line, if it did, and the rest."""
    stamp, _, text = line.partition(b" ")
    with contextlib.suppress(ValueError):
        if (time := datetime.fromisoformat(stamp.decode())).tzinfo:
            return time, text
    return None, line


def duration(elapsed: timedelta) -> str:
    """Return a length of time in its two largest units, like `2m30s`."""
    minutes, seconds = divmod(max(int(elapsed.total_seconds()), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d{hours}h" if days else f"{hours}h{minutes}m"
    return f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
