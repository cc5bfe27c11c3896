"""Reads a file that the user names. Every error is one line that starts with the file's name."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainop.errors import UserError
from trainop.files import yaml_text
from trainop.files.limits import MAX_FILE_BYTES, mib

_LONGEST_MESSAGE = 1000


def read_text(path: str | Path) -> str:
    """Return the text of a file, or of standard input for `-`. Raises `UserError`."""
    try:
        return yaml_text.decode(_read_bytes(path))
    except ValueError as error:
        raise file_error(path, [str(error)]) from None


def read_documents(path: str | Path) -> list[Any]:
    """Return the documents of a YAML or JSON file, or of `-`. Raises `UserError`."""
    try:
        return yaml_text.parse(_read_bytes(path))
    except ValueError as error:
        raise file_error(path, [str(error)]) from None


def file_error(path: str | Path, problems: Sequence[str]) -> UserError:
    """Return an error with one line for each problem, which starts with the file's name."""
    name = "standard input" if path == "-" else path
    return UserError("\nerror: ".join(printable(f"{name}: {problem}") for problem in problems))


def printable(text: str) -> str:
    """Make text from a file safe to print as one line: escape control characters, and shorten."""
    if len(text) > _LONGEST_MESSAGE:
        text = f"{text[: _LONGEST_MESSAGE // 2]} ... {text[-_LONGEST_MESSAGE // 2 :]}"
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _read_bytes(path: str | Path) -> bytes:
    try:
        if path == "-":
            content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {mib(MAX_FILE_BYTES)}")
    return content
