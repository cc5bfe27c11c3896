"""Renders a job's ranks: their states, and the last line of each."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from trainop.views.cells import coloured_state, health, plain, rank_numbers, title
from trainop.views.ranks import Rank
from trainop.views.text import duration


def rank_table(ranks: Sequence[Rank], max_rows: int) -> RenderableType:
    """Return a row for each rank if they fit, and else one for each state, the worst first."""
    groups = [[rank] for rank in ranks]
    if len(groups) > max_rows:
        by_state = defaultdict(list)
        for rank in ranks:
            by_state[rank.state, rank.exit_code].append(rank)
        groups = sorted(by_state.values(), key=lambda group: (health(group[0].state), len(group)))
    shown = groups if len(groups) <= max_rows else groups[: max_rows - 1]
    columns = ("RANK", "POD", "NODE", "STATE", "RESTARTS", "EXIT")
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in columns:
        # On a narrow terminal only the pod and node columns shrink.
        table.add_column(name, no_wrap=name not in ("POD", "NODE"))
    for group in shown:
        table.add_row(*_row(group))
    if left_out := sum(map(len, groups[len(shown) :])):
        return Group(table, Text(f"and {left_out} more in other states", "dim"))
    return table


def last_line_table(ranks: Sequence[Rank], max_rows: int, *, wrap: bool) -> RenderableType:
    """Return the ranks' last lines, the oldest first, after the ranks that have none to show.

    If they do not all fit, the newest is kept too, since it shows how far behind the others are.
    """
    without: dict[str | None, list[int]] = defaultdict(list)
    timed = []
    for rank in ranks:
        if (line := rank.last_line) and line.time:
            timed.append((line.time, rank.rank, line))
        elif line:
            without[line.error].append(rank.rank)
    rows = [
        (numbers, "", plain(f"cannot be read: {error}" if error else "no output yet", "yellow"))
        for error, numbers in without.items()
    ]
    for _, number, line in sorted(timed, key=lambda each: each[:2]):
        age = duration(timedelta(seconds=line.age_seconds or 0))
        rows.append(([number], f"{age} ago", plain(line.text or "")))
    shown = rows if len(rows) <= max_rows else [*rows[: max_rows - 1], rows[-1]]

    grid = Table.grid(
        Column(no_wrap=True), Column(no_wrap=True, justify="right"), Column(), padding=(0, 2)
    )
    for numbers, age, text in shown:
        who = f"rank{'s' * (len(numbers) > 1)} {rank_numbers(numbers)}"
        text.no_wrap, text.overflow = not wrap, "fold" if wrap else "ellipsis"
        grid.add_row(Text(who), Text(age, "dim"), text)
    hidden = sum(len(row[0]) for row in rows) - sum(len(row[0]) for row in shown)
    unread = sum(rank.state == "Running" and not rank.last_line for rank in ranks)
    heading = title(
        "Last lines",
        "oldest first",
        f"{hidden} more with --all" * bool(hidden),
        f"{unread} not read" * bool(unread),
    )
    return Group(heading, grid)


def _row(group: Sequence[Rank]) -> list[Text]:
    first = group[0]
    nodes = {rank.node for rank in group if rank.node}
    cells = [
        rank_numbers(rank.rank for rank in group),
        first.pod if len(group) == 1 else f"{len(group)} pods",
        f"{len(nodes)} nodes" if len(nodes) > 1 else next(iter(nodes), "-"),
    ]
    counts = [
        sum(rank.restarts for rank in group),
        "-" if first.exit_code is None else first.exit_code,
    ]
    return [
        *(plain(cell, wrap=False) for cell in cells),
        coloured_state(first.state),
        *(Text(str(count)) for count in counts),
    ]
