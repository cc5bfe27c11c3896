"""Shares the lines of a terminal among the parts of a description."""

from datetime import datetime

from rich.console import Console, RenderableType

from trainop.views.report import Report
from trainop.views.screen import DEFAULT_DETAIL, Detail, description

_LEAST_DETAIL = Detail(
    explanation=1, ranks=2, last_lines=0, traceback=0, timeline=0, hang=0, wrap=False
)
# Each step gives one part up to so many lines, if there is room. What matters most comes first.
_STEPS = (
    ("traceback", 1),
    ("hang", 2),
    ("last_lines", 2),
    ("ranks", 3),
    ("timeline", 2),
    ("explanation", 3),
    ("hang", 4),
    ("last_lines", 4),
    ("traceback", 5),
    ("ranks", 4),
    ("timeline", 4),
    ("explanation", 6),
    ("last_lines", 8),
    ("traceback", 12),
    ("ranks", 8),
    ("timeline", 8),
    *((part, lines) for part, lines in DEFAULT_DETAIL._asdict().items() if part != "wrap"),
)


def one_screen(report: Report, now: datetime, console: Console) -> RenderableType:
    """Return the fullest description that leaves a line of the terminal for the prompt."""

    def spare_lines(detail: Detail) -> int:
        rendered = console.render_lines(description(report, now, detail), pad=False)
        return console.height - 1 - len(rendered)

    for detail in (DEFAULT_DETAIL, DEFAULT_DETAIL._replace(wrap=False)):
        if spare_lines(detail) >= 0:
            return description(report, now, detail)
    detail, spare = _LEAST_DETAIL, spare_lines(_LEAST_DETAIL)
    for part, most in _steps_for(report):
        if spare <= 0:
            break
        # A part may need fewer lines than it is allowed, so the most is tried first.
        for lines in dict.fromkeys((most, min(most, getattr(detail, part) + spare))):
            fuller = Detail._make((detail._asdict() | {part: lines}).values())
            if (left := spare_lines(fuller)) >= 0:
                detail, spare = fuller, left
                break
    return description(report, now, detail)


def _steps_for(report: Report) -> list[tuple[str, int]]:
    """Return the steps. The traceback of a failure that is over comes last, if it has a summary."""
    is_over = bool(report.failure and report.failure.recovered and report.failure.summary)
    return sorted(_STEPS, key=lambda step: is_over and step[0] == "traceback")
