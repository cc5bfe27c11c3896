"""Prints log lines and status messages to the terminal."""

from datetime import UTC, datetime

from rich.console import Console
from rich.text import Text

from trainop.views.text import safe_line

_RANK_COLOURS = ("cyan", "magenta", "green", "blue", "yellow")


class PlainConsole(Console):
    """A rich console that ignores markup, and raises `BrokenPipeError` when its pipe is closed."""

    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)
        self._prefixes: dict[int, str] = {}

    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError

    def print_lines(self, *lines: Text) -> None:
        """Print whole lines, and leave their wrapping to the terminal."""
        if lines:
            self.print(Text("\n").join(lines), soft_wrap=True)

    def write_log_line(self, rank: int, output: bytes, time: datetime | None = None) -> None:
        """Write a `log_line` with no flush, and much faster than rich would lay it out."""
        if rank not in self._prefixes:
            with self.capture() as prefix:
                self.print(log_line(rank, b""), end="", soft_wrap=True)
            self._prefixes[rank] = prefix.get()
        stamp = f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ} " if time else ""
        self.file.write(f"{self._prefixes[rank]}{stamp}{_decode(output)}\n")

    def print_status(self, *lines: str) -> None:
        """Print trainop's own messages."""
        self.print_lines(*map(status_line, lines))


def status_line(text: str) -> Text:
    """Return one of trainop's own messages, in bold so that it stands out from the logs."""
    return Text(text, "bold")


def log_line(rank: int | None, output: bytes, *, job: str = "", container: str = "") -> Text:
    """Return a line of a rank's output, prefixed like `[rank 2]`."""
    source = " ".join(filter(None, (job, f"rank {'?' if rank is None else rank}", container)))
    prefix = (f"[{source}] ", _RANK_COLOURS[(rank or 0) % len(_RANK_COLOURS)])
    return Text.assemble(prefix, _decode(output))


def _decode(output: bytes) -> str:
    return safe_line(output.decode(errors="backslashreplace"))
