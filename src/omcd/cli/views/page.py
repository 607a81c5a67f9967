"""Lays out the report as one web page, from `page.html` and `page.css`. It decides nothing."""

import math
import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from omcd.base import wording
from omcd.base.redact import redact
from omcd.cli.output import homely
from omcd.cli.views.reply import first_and_last, reply_html
from omcd.notify.messages import machine
from omcd.queries.activity import check_line
from omcd.queries.report import Grade, Report, SessionReport
from omcd.queries.timeline import Activity

_AXIS_CELLS = 240
_MOST_TICKS = 9
_TICK_MINUTES = (1, 5, 15, 30, 60, 120, 180, 360, 720)


def _ticks(since: datetime, now: datetime) -> Iterator[tuple[float, str]]:
    """The round local times of the period, each with its place on the axis in percent."""
    least = (now - since) / _MOST_TICKS
    whole_days = timedelta(days=math.ceil(least / timedelta(days=1)))
    steps = (timedelta(minutes=minutes) for minutes in _TICK_MINUTES)
    step = next((each for each in steps if each >= least), whole_days)
    # Counting in wall-clock time keeps the ticks on round hours when the clocks change.
    tick = datetime.combine(since.astimezone().date(), datetime.min.time())
    while (moment := tick.astimezone()) < now:
        if moment > since:
            label = f"{tick:%H:%M}" if tick.hour or tick.minute else f"{tick:%b %d}"
            yield round(100 * (moment - since) / (now - since), 2), label
        tick += step


def _bars(report: Report, session: SessionReport) -> Iterator[tuple[str, float, float]]:
    """Each stretch of one activity, with its start and its length in percent of the axis."""
    start = 0.0
    for activity, cells in groupby(report.strip(session, _AXIS_CELLS)):
        length = 100 * len(list(cells)) / _AXIS_CELLS
        if activity is not Activity.IDLE:
            yield activity.name.lower(), round(start, 2), round(length, 2)
        start += length


def _as_text(value: object) -> object:
    """Treat all that the template prints as the terminal would: no secret, no hidden character."""
    return value if isinstance(value, Markup) else wording.printable(redact(str(value)))


def write_page(path: Path, report: Report, quotas: list[str], notes: list[str]) -> None:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "check_line": check_line,
        "first_and_last": first_and_last,
        "homely": homely,
        "markdown": lambda reply: Markup(reply_html(reply)),
    }
    page = templates.get_template("page.html").render(
        report=report,
        quotas=quotas,
        notes=notes,
        machine=machine(),
        ticks=list(_ticks(report.since, report.now)),
        bars=[list(_bars(report, session)) for session in report.sessions],
        wording=wording,
        Grade=Grade,
    )
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        if path.is_file():  # An older file keeps its mode, and a device's is not ours to change.
            os.fchmod(file.fileno(), 0o600)
        file.write(page.encode())
