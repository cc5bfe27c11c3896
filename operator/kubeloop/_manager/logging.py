"""Structured logs that say which object each line is about."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Literal, TextIO

from kubeloop._client.context import current_scope

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "asctime"}


def configure_logging(
    level: int | str = logging.INFO,
    *,
    format: Literal["json", "text"] | None = None,
    stream: TextIO | None = None,
) -> None:
    """Send the process's logs to `stream`, by default stderr: text on a terminal, else JSON.

    A record made inside a reconcile gains `controller` and `key`; `extra=` adds further fields.
    The root logger's handlers are replaced, so call this from a program, not from a library.
    """
    handler = logging.StreamHandler(stream or sys.stderr)
    as_text = format == "text" if format else handler.stream.isatty()
    handler.setFormatter(_TextFormatter() if as_text else _JsonFormatter())
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.captureWarnings(True)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    scope = current_scope.get()
    about = {"controller": scope.controller, "key": str(scope.key)} if scope else {}
    return about | {name: value for name, value in vars(record).items() if name not in _STANDARD}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "ts": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "msg": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["stacktrace"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f"  {name}={value}" for name, value in _fields(record).items())
        line = (
            f"{self.formatTime(record, '%H:%M:%S')} {record.levelname:<7} {record.message}{fields}"
        )
        # Messages quote user input. Escape it, so that it cannot control the terminal or add lines.
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
