"""Renders a report with rich. Strings from the cluster go in as `Text`, so are never markup."""

import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from trainop.jobs.model.index_ranges import format_indexes
from trainop.views.ranks import Rank
from trainop.views.report import RankedFailure, Report
from trainop.views.text import safe_line, safe_lines
from trainop.views.timeline import TimelineEntry

_HEALTHY_COLOURS = {"Running": "cyan", "Succeeded": "green"}
_TRANSIENT = {"New", "Created", "Restarting", "Suspended", "Pending", "Starting", "Terminating"}
_ABSENT = {"NoPod", "Stopped", "Deleted"}
_WIDEST_RANGES = 16


class Detail(NamedTuple):
    """How many lines each part may take."""

    ranks: int
    traceback: int
    timeline: int
    wrap: bool = True


FULL_DETAIL = Detail(10**9, 10**9, 10**9)
DEFAULT_DETAIL = Detail(16, 40, 20)
_DECREASING_DETAIL = [
    DEFAULT_DETAIL,
    Detail(8, 12, 8),
    Detail(6, 8, 6, wrap=False),
    Detail(4, 5, 4, wrap=False),
    Detail(3, 3, 2, wrap=False),
    Detail(3, 1, 0, wrap=False),
]


def description(report: Report, now: datetime, detail: Detail = DEFAULT_DETAIL) -> RenderableType:
    """Return the whole output of `describe`."""
    parts: list[RenderableType] = [Group(headline(report, now), *_explanation(report, now, detail))]
    if report.ranks:
        parts.append(rank_table(report.ranks, detail.ranks))
    if report.failure:
        parts.append(_failure(report.failure, detail))
    if report.timeline and detail.timeline:
        parts.append(_timeline(report.timeline, now, detail))
    if report.missing_permissions:
        missing = " or to ".join(report.missing_permissions)
        text = f"Incomplete: you have no permission to {missing} in namespace {report.namespace}"
        parts.append(_text(text, "yellow"))
    return Group(*[each for part in parts for each in (Text(), part)][1:])


def one_screen(report: Report, now: datetime, console: Console) -> RenderableType:
    """Return the fullest description that leaves a line of the terminal for the prompt."""
    for detail in _DECREASING_DETAIL:
        rendered = description(report, now, detail)
        if len(console.render_lines(rendered, pad=False)) < console.height:
            break
    return rendered


def headline(report: Report, now: datetime) -> Text:
    """Return the first line: the job's name, state, readiness, restarts and age."""
    facts = []
    if report.state not in ("Succeeded", "Failed", "Deleted"):
        facts.append(f"{report.ready_replicas}/{report.wanted_replicas} ready")
    if report.restarts:
        facts.append(f"{report.restarts} restart{'s' * (report.restarts > 1)}")
    if report.start_time and report.state != "Suspended":
        elapsed = _duration(report.start_time, report.completion_time or now)
        facts.append(f"ran {elapsed}" if report.completion_time else f"started {elapsed} ago")
    title = Text(safe_line(f"{report.kind} {report.namespace}/{report.name}"), "bold")
    return Text("  ").join([title, _state(report.state, "bold"), Text(", ".join(facts), "dim")])


def rank_table(ranks: Sequence[Rank], max_rows: int) -> RenderableType:
    """Return a row for each rank if they fit, and else one for each state, the worst first."""
    groups = [[rank] for rank in ranks]
    if len(groups) > max_rows:
        by_state = defaultdict(list)
        for rank in ranks:
            by_state[rank.state, rank.exit_code].append(rank)
        groups = sorted(by_state.values(), key=lambda group: (_health(group[0].state), len(group)))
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


def failure_line(failure: RankedFailure) -> str:
    """Return who failed, where and how, like `rank 2 (j-worker-1) on gpu-7: Error, exit code 1`."""
    who = failure.pod or "the whole job"
    if failure.rank is not None:
        who = f"rank {failure.rank} ({who})"
    how = failure.reason
    if (code := failure.exit_code) is not None:
        how += f", exit code {code}"
        if code - 128 in set(signal.Signals):
            how += f" ({signal.Signals(code - 128).name})"
    return safe_line(f"{who}{f' on {failure.node}' if failure.node else ''}: {how}")


def _explanation(report: Report, now: datetime, detail: Detail) -> Iterator[RenderableType]:
    if report.state in ("Failed", "Restarting") and report.message:
        yield _text(report.message, wrap=detail.wrap)
    rows = []
    if waiting := report.waiting:
        since = f" for {_duration(waiting.since, now)}" if waiting.since else ""
        summary = " ".join(f"{waiting.reason}{since}: {waiting.message}".split("\n"))
        rows.append((Text("Waiting", "bold yellow"), _text(summary, wrap=detail.ranks > 3)))
    if report.advice:
        rows.append((Text("Try", "bold"), _text(report.advice)))
    if rows:
        grid = Table.grid(Column(no_wrap=True), Column(), padding=(0, 2))
        for row in rows:
            grid.add_row(*row)
        yield grid


def _failure(failure: RankedFailure, detail: Detail) -> RenderableType:
    title = Text.assemble(("First failure", "bold red"), "  ", failure_line(failure))
    lines = safe_lines(failure.message) if failure.message and detail.traceback else []
    lines = lines[-detail.traceback :]
    return Group(
        title,
        *(Padding(_text(line, wrap=detail.wrap), (0, 0, 0, 2), expand=False) for line in lines),
    )


def _timeline(entries: Sequence[TimelineEntry], now: datetime, detail: Detail) -> RenderableType:
    shown = entries[-detail.timeline :]
    grid = Table.grid(Column(no_wrap=True), Column(no_wrap=True), Column(), padding=(0, 2))
    for entry in shown:
        local = entry.time.astimezone()
        clock = (
            f"{local:%H:%M:%S}"
            if local.date() == now.astimezone().date()
            else f"{local:%b %d %H:%M}"
        )
        repeats = f" ({entry.count} times)" if entry.count > 1 else ""
        grid.add_row(
            Text(clock, "dim"),
            _text(entry.reason, "yellow" if entry.warning else ""),
            _text(" ".join(entry.message.split("\n")) + repeats, wrap=detail.wrap),
        )
    earlier = len(entries) - len(shown)
    title = Text.assemble(
        ("Timeline", "bold"), (f"  {earlier} earlier not shown" * bool(earlier), "dim")
    )
    return Group(title, grid)


def _row(group: Sequence[Rank]) -> list[Text]:
    first = group[0]
    nodes = {rank.node for rank in group if rank.node}
    numbers = format_indexes(rank.rank for rank in group)
    if len(numbers) > _WIDEST_RANGES:
        numbers = numbers[:_WIDEST_RANGES].rpartition(",")[0] + ",…"
    cells = [
        numbers,
        first.pod if len(group) == 1 else f"{len(group)} pods",
        f"{len(nodes)} nodes" if len(nodes) > 1 else next(iter(nodes), "-"),
    ]
    counts = [
        sum(rank.restarts for rank in group),
        "-" if first.exit_code is None else first.exit_code,
    ]
    return [
        *(_text(cell, wrap=False) for cell in cells),
        _state(first.state),
        *(Text(str(count)) for count in counts),
    ]


def _health(state: str) -> int:
    """Score a state: 0 for a problem, 1 if transient, 2 if the pod is gone, 3 if healthy."""
    if state in _HEALTHY_COLOURS:
        return 3
    return 2 if state in _ABSENT else 1 if state in _TRANSIENT else 0


def _state(state: str, style: str = "") -> Text:
    colour = ("red", "yellow", "dim", _HEALTHY_COLOURS.get(state))[_health(state)]
    return _text(state, f"{style} {colour}")


def _text(text: str, style: str = "", *, wrap: bool = True) -> Text:
    return Text(safe_line(text), style, no_wrap=not wrap, overflow="fold" if wrap else "ellipsis")


def _duration(start: datetime, end: datetime) -> str:
    minutes, seconds = divmod(max(int((end - start).total_seconds()), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d{hours}h" if days else f"{hours}h{minutes}m"
    return f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
