"""Renders a report with rich, in a given amount of detail."""

import signal
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from trainop.views.cells import Clipped, coloured_state, plain, title
from trainop.views.hang_table import hang_table
from trainop.views.rank_tables import last_line_table, rank_table
from trainop.views.report import RankedFailure, Report
from trainop.views.text import duration, safe_line, safe_lines
from trainop.views.timeline_entry import TimelineEntry
from trainop.views.usage import Usage, accelerator_time, usage_of
from trainop_api import Activity, Goodput


class Detail(NamedTuple):
    """How many lines each part may take."""

    explanation: int
    """For each of the condition's message, the cause and the reason to wait."""
    ranks: int
    last_lines: int
    traceback: int
    timeline: int
    hang: int
    wrap: bool = True
    """Whether a long last line or timeline entry may take more lines, or is cut off."""


FULL_DETAIL = Detail(10**9, 10**9, 10**9, 10**9, 10**9, 10**9)
DEFAULT_DETAIL = Detail(explanation=12, ranks=16, last_lines=16, traceback=40, timeline=20, hang=8)


def description(report: Report, now: datetime, detail: Detail = DEFAULT_DETAIL) -> RenderableType:
    """Return the whole output of `describe`."""
    parts: list[RenderableType] = [Group(headline(report, now), *_explanation(report, now, detail))]
    if report.ranks:
        parts.append(rank_table(report.ranks, detail.ranks))
    if detail.last_lines and any(rank.last_line for rank in report.ranks):
        parts.append(last_line_table(report.ranks, detail.last_lines, wrap=detail.wrap))
    if report.failure:
        parts.append(_failure(report.failure, detail))
    if report.hang and detail.hang:
        whole = detail.hang == FULL_DETAIL.hang
        parts.append(
            hang_table(report.hang, report.wanted_replicas, detail.hang, whole_stacks=whole)
        )
    if report.timeline and detail.timeline:
        parts.append(_timeline(report.timeline, now, detail))
    if report.missing_permissions:
        missing = " or to ".join(report.missing_permissions)
        text = f"Incomplete: you have no permission to {missing} in namespace {report.namespace}"
        parts.append(plain(text, "yellow"))
    return Group(*[each for part in parts for each in (Text(), part)][1:])


def headline(report: Report, now: datetime) -> Text:
    """Return the first line: the job's name, state, readiness, restarts and age."""
    name = plain(f"{report.kind} {report.namespace}/{report.name}", "bold")
    state = coloured_state(report.state, "bold")
    return Text("  ").join([name, state, Text(facts_line(report, now), "dim")])


def facts_line(report: Report, now: datetime) -> str:
    """Return a line like `4/4 ready, 1 restart, started 2h15m ago`."""
    facts = []
    if report.state not in ("Succeeded", "Failed", "Deleted"):
        facts.append(f"{report.ready_replicas}/{report.wanted_replicas} ready")
    if report.restarts:
        in_place = f" ({report.in_place_restarts} in place)" * bool(report.in_place_restarts)
        facts.append(f"{report.restarts} restart{'s' * (report.restarts > 1)}{in_place}")
    if report.start_time and report.state != "Suspended":
        elapsed = duration((report.completion_time or now) - report.start_time)
        facts.append(f"ran {elapsed}" if report.completion_time else f"started {elapsed} ago")
    return ", ".join(facts)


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


def cause_line(failure: RankedFailure) -> str:
    """Return the category and the summary, like `Exception (rank 2): KeyError: 'x'`, if known."""
    if not failure.category:
        return ""
    who = "" if failure.rank is None else f" (rank {failure.rank})"
    summary = f": {_in_one_line(failure.summary)}" if failure.summary else ""
    return safe_line(f"{failure.category}{who}") + summary


def goodput_line(goodput: Goodput, now: datetime) -> str:
    """Return the share of training and the rest, like `97%: 2h15m training, 4m0s starting`."""
    seconds = goodput.seconds(now)
    if not (total := sum(seconds.values())):
        return ""
    order = sorted(Activity, key=lambda each: each is not Activity.TRAINING)
    spans = (f"{duration(timedelta(seconds=seconds[a]))} {a.lower()}" for a in order if seconds[a])
    return f"{100 * seconds[Activity.TRAINING] // total}%: {', '.join(spans)}"


def usage_line(usage: Usage) -> str:
    """Return a line like `16 nvidia.com/gpu now, 52.1h in all, 1.5h of it wasted`."""
    spent, wasted = map(accelerator_time, (usage.total_seconds, usage.wasted_seconds))
    return f"{usage.held} {usage.resource} now, {spent} in all, {wasted} of it wasted"


def _explanation(report: Report, now: datetime, detail: Detail) -> Iterator[RenderableType]:
    def clipped(text: str) -> Clipped:
        return Clipped([plain(text)], detail.explanation)

    if report.state in ("Failed", "Restarting") and report.message:
        yield clipped(report.message)
    rows: list[tuple[Text, RenderableType]] = []
    if (failure := report.failure) and not failure.recovered and (cause := cause_line(failure)):
        rows.append((Text("Cause", "bold red"), clipped(cause)))
    if waiting := report.waiting:
        since = f" for {duration(now - waiting.since)}" if waiting.since else ""
        summary = _in_one_line(f"{waiting.reason}{since}: {waiting.message}")
        rows.append((Text("Waiting", "bold yellow"), clipped(summary)))
    if report.advice:
        rows.append((Text("Try", "bold"), Group(*map(plain, safe_lines(report.advice)))))
    if fallback := report.in_place_fallback:
        text = _in_one_line(f"Restarts recreate all pods. {fallback.message}")
        rows.append((Text("InPlace", "bold yellow"), clipped(text)))
    if report.goodput and (spent := goodput_line(report.goodput, now)):
        rows.append((Text("Goodput", "bold"), clipped(spent)))
    if used := usage_of(report.accelerators, now):
        rows.append((Text("Held", "bold"), clipped("; ".join(map(usage_line, used)))))
    if rows:
        grid = Table.grid(Column(no_wrap=True), Column(), padding=(0, 2))
        for row in rows:
            grid.add_row(*row)
        yield grid


def _failure(failure: RankedFailure, detail: Detail) -> RenderableType:
    label = ("Recovered from", "bold") if failure.recovered else ("Last failure", "bold red")
    body = []
    if failure.recovered and (cause := cause_line(failure)):
        body.append(Clipped([plain(cause)], detail.explanation))
    is_said = failure.category and failure.message == failure.summary
    if failure.message and detail.traceback and not is_said:
        style = "dim" if failure.recovered else ""
        lines = [plain(line, style) for line in safe_lines(failure.message)]
        body.append(Clipped(lines, detail.traceback))
    return Group(
        Text.assemble(label, "  ", failure_line(failure)),
        *(Padding(each, (0, 0, 0, 2), expand=False) for each in body),
    )


def _timeline(entries: Sequence[TimelineEntry], now: datetime, detail: Detail) -> RenderableType:
    shown = _most_telling(entries, detail.timeline)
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
            plain(entry.reason, "yellow" if entry.warning else ""),
            plain(_in_one_line(entry.message) + repeats, wrap=detail.wrap),
        )
    hidden = len(entries) - len(shown)
    return Group(title("Timeline", f"{hidden} more with --all" * bool(hidden)), grid)


def _most_telling(entries: Sequence[TimelineEntry], count: int) -> list[TimelineEntry]:
    """Choose the last entry, then incidents, then other warnings, and the newest of each sort."""

    def weight(at: int) -> tuple[bool, bool, bool, int]:
        return at == len(entries) - 1, entries[at].incident is not None, entries[at].warning, at

    return [entries[at] for at in sorted(sorted(range(len(entries)), key=weight)[-count:])]


def _in_one_line(text: str) -> str:
    return " ".join(safe_lines(text))
