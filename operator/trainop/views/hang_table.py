"""Renders where the ranks of a job stood when it hung."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from trainop.views.cells import plain, rank_numbers, title
from trainop.views.hangs import HangGroup, StackFrame


def hang_table(
    groups: Sequence[HangGroup], pods: int, max_rows: int, *, whole_stacks: bool
) -> RenderableType:
    """Return a row for each group of ranks, with one line of its stack or the whole stack.

    `pods` is the size of the job. If there are more groups than `max_rows`, the last and largest
    is still shown, since it tells what the others wait for.
    """
    shown = groups if len(groups) <= max_rows else [*groups[: max_rows - 1], groups[-1]]
    grid = Table.grid(Column(no_wrap=True), Column(), padding=(0, 2))
    for group in shown:
        who = f"rank{'s' * (len(group.ranks) > 1)} {rank_numbers(group.ranks)}"
        lines = (
            [f"{each.function} ({each.file}:{each.line})" for each in group.frames]
            if whole_stacks
            else [_in_one_line(group.frames)]
        )
        grid.add_row(Text(who), Group(*(plain(line, wrap=whole_stacks) for line in lines)))
    hidden = len(groups) - len(shown)
    without = pods - len({pod for group in groups for pod in group.pods})
    heading = title(
        "Where it hung",
        "the odd one out first" * (len(groups) > 1),
        f"{hidden} more with --all" * bool(hidden),
        f"no stack from {without} pod{'s' * (without > 1)}" * (without > 0),
    )
    return Group(heading, grid)


def _in_one_line(frames: Sequence[StackFrame]) -> str:
    """Name the innermost line of the user's own code, and the library call that it waits in."""
    own = next((each for each in frames if not each.is_library), frames[0])
    place = f"{own.function} ({PurePosixPath(own.file).name}:{own.line})"
    return place if own is frames[0] else f"{place}, in {frames[0].function}"
