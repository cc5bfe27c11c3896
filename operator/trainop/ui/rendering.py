"""Fills the templates. Every value is escaped, so text from jobs and pods stays text."""

from datetime import datetime, timedelta
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from trainop.ui.overview import ORDERS
from trainop.views import screen
from trainop.views.cells import health, rank_numbers
from trainop.views.text import duration, safe_lines
from trainop.views.usage import accelerator_time
from trainop_api import AcceleratorUse


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def job_url(kind: str, namespace: str, name: str) -> str:
    return "/".join(["/jobs", *(quote(part, safe="") for part in (namespace, kind.lower(), name))])


def _printable(value: object) -> object:
    """Escape control codes and overrides of text direction, as on a terminal."""
    if isinstance(value, str) and not (isinstance(value, Markup) or value.isprintable()):
        return "\n".join(safe_lines(value))
    return "" if value is None else value


def _tone(state: str) -> str:
    """Return the CSS class of the state of a job or a rank, which gives its colour and sign."""
    return ("bad", "changing", "gone", "done" if state == "Succeeded" else "running")[health(state)]


def _clock(time: datetime | None) -> str:
    return f"{time.astimezone():%b %d %H:%M:%S}" if time else ""


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("trainop.ui"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_printable,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(job_url=job_url, screen=screen, ORDERS=ORDERS, USES=list(AcceleratorUse))
_TEMPLATES.filters.update(
    accelerator_time=accelerator_time,
    clock=_clock,
    duration=duration,
    rank_numbers=rank_numbers,
    seconds=lambda seconds: duration(timedelta(seconds=seconds)),
    tone=_tone,
)
