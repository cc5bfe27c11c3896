"""Small pieces of the screen. Strings from the cluster go in as `Text`, so are never markup."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.text import Text

from trainop.jobs.model.index_ranges import format_indexes
from trainop.views.text import safe_line

_HEALTHY_COLOURS = {"Running": "cyan", "Succeeded": "green"}
_TRANSIENT = {"New", "Created", "Restarting", "Suspended", "Pending", "Starting", "Terminating"}
_ABSENT = {"NoPod", "Stopped", "Deleted"}
_WIDEST_RANGES = 16


@dataclass(frozen=True)
class Clipped:
    """Wrapped text that takes at most `height` lines of the screen.

    The first of `lines` are dropped to make it fit, and then the end of the last one.
    """

    lines: Sequence[Text]
    height: int

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows: list[Text] = []
        for line in reversed(self.lines):
            wrapped = list(line.wrap(console, options.max_width, overflow="fold"))
            if rows and len(rows) + len(wrapped) > self.height:
                break
            rows[:0] = wrapped
        if len(rows) > self.height:
            last = rows[self.height - 1]
            last.truncate(options.max_width - 1, overflow="crop")
            last.append("…")
        yield from rows[: self.height]

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(1, max((line.cell_len for line in self.lines), default=0))


def plain(text: str, style: str = "", *, wrap: bool = True) -> Text:
    """Return text that is safe to print, and is either wrapped or cut off at the edge."""
    return Text(safe_line(text), style, no_wrap=not wrap, overflow="fold" if wrap else "ellipsis")


def title(name: str, *notes: str) -> Text:
    """Return the first line of a part, with those of the notes that are not empty."""
    note = "; ".join(filter(None, notes))
    return Text.assemble((name, "bold"), (f"  {note}" * bool(note), "dim"))


def rank_numbers(ranks: Iterable[int]) -> str:
    """Return ranks as ranges, like `0-9,11`, cut short if they are many."""
    numbers = format_indexes(ranks)
    if len(numbers) > _WIDEST_RANGES:
        return numbers[:_WIDEST_RANGES].rpartition(",")[0] + ",…"
    return numbers


def health(state: str) -> int:
    """Score a state: 0 for a problem, 1 if transient, 2 if the pod is gone, 3 if healthy."""
    if state in _HEALTHY_COLOURS:
        return 3
    return 2 if state in _ABSENT else 1 if state in _TRANSIENT else 0


def coloured_state(state: str, style: str = "") -> Text:
    """Return the state of a job or a rank, in the colour of its health."""
    colour = ("red", "yellow", "dim", _HEALTHY_COLOURS.get(state))[health(state)]
    return plain(state, f"{style} {colour}")
