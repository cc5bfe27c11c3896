"""The terminal, and the lines that scroll by on it."""

from rich.console import Console
from rich.text import Text

from trainop.views.text import inert_line

_RANK_COLOURS = ("cyan", "magenta", "green", "blue", "yellow")


class Terminal(Console):
    """A console that reads no markup, and reports a closed pipe as any file does."""

    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)
        self._marks: dict[int, str] = {}

    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError

    def lines(self, *lines: Text) -> None:
        """Print whole lines, and leave their wrapping to the terminal."""
        if lines:
            self.print(Text("\n").join(lines), soft_wrap=True)

    def write_log_line(self, rank: int, output: bytes) -> None:
        """Write a `log_line` with no flush, and much faster than rich would lay it out."""
        if rank not in self._marks:
            with self.capture() as mark:
                self.print(log_line(rank, b""), end="", soft_wrap=True)
            self._marks[rank] = mark.get()
        self.file.write(f"{self._marks[rank]}{_shown(output)}\n")

    def say(self, *lines: str) -> None:
        self.lines(*map(remark, lines))


def remark(words: str) -> Text:
    """Return a line of our own, which stands out among the ranks'."""
    return Text(words, "bold")


def log_line(rank: int | None, output: bytes, *, job: str = "", container: str = "") -> Text:
    """Return a line of a rank's output, marked with where it came from."""
    source = " ".join(filter(None, (job, f"rank {'?' if rank is None else rank}", container)))
    mark = (f"[{source}] ", _RANK_COLOURS[(rank or 0) % len(_RANK_COLOURS)])
    return Text.assemble(mark, _shown(output))


def _shown(output: bytes) -> str:
    return inert_line(output.decode(errors="backslashreplace"))
