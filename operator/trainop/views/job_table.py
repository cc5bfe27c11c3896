"""Lays out the rows of `list` as kubectl would. rich would take seconds for thousands of them."""

from collections.abc import Sequence

from trainop.views.text import safe_line

_GAP = 3


class JobTable:
    """Formats rows as they come. A column only ever grows, so that a watch stays aligned."""

    def __init__(self, headings: Sequence[str]) -> None:
        self._headings: list[Sequence[str]] = [headings]
        self._widths = [0] * len(headings)

    def lines(self, rows: Sequence[Sequence[str]]) -> str:
        """Return these rows, the first time under the headings."""
        table = [[_safe(cell) for cell in row] for row in (*self._headings, *rows)]
        self._headings = []
        for position, column in enumerate(zip(*table, strict=True)):
            self._widths[position] = max(self._widths[position], *map(len, column))
        widths = [width + _GAP for width in self._widths]
        return "".join("".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in table)


def _safe(cell: str) -> str:
    return cell if cell.isprintable() else safe_line(cell)
