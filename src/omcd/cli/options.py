"""Arguments and options that several commands share."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Annotated

import typer

from omcd.base.errors import Refusal
from omcd.cli.app import GIVEN
from omcd.cli.output import complain
from omcd.config.loading import load_settings
from omcd.config.paths import default_settings_path
from omcd.config.settings import Settings
from omcd.config.value_types import parse_duration
from omcd.host.clock import local_time, start_of_day
from omcd.host.mounts import missing_folders, silent_mount, why_silent
from omcd.host.values import as_time

Projects = Annotated[
    # With Path, typer would refuse a project that cannot be read, which omcd should report.
    list[str] | None,
    typer.Argument(metavar="[PROJECT]...", help="Look only at these. By default they are found."),
]
OnlyProjects = Annotated[
    list[Path] | None, typer.Option("--project", metavar="DIR", help="Look only at this project.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show each step on stderr.")]
OnlyPrint = Annotated[bool, typer.Option("--print", help="Only show it, and change nothing.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Decide and report, but change nothing.")]
OneSession = Annotated[
    str, typer.Argument(metavar="SESSION", help="Its name, its id, or a unique prefix of that.")
]
SessionOrAll = Annotated[
    str | None,
    typer.Argument(metavar="[SESSION]", help="Its name, its id, or a unique prefix of that."),
]
Everyone = Annotated[bool, typer.Option("--all", help="Every live session.")]
Since = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="Such as 2h, 22:00, today, yesterday, or an ISO 8601 time."),
]


def settings_path() -> Path:
    return GIVEN.config or default_settings_path()


def read_settings() -> Settings:
    return load_settings(GIVEN.config)


def settings_or_defaults() -> Settings:
    """Read the settings, or use the defaults, so that a typo never blocks `unpause` or `unmute`."""
    try:
        return read_settings()
    except Refusal as refusal:
        complain(f"{refusal}; going on with the default settings")
        return Settings()


def checked_settings(path: Path | None, *, is_named: bool) -> Settings:
    """Read the settings. Warn of missing `projects`, and refuse only if all are missing."""
    settings = load_settings(path)
    missing = [] if is_named else missing_folders(settings.projects)
    if missing and len(missing) == len(settings.projects):
        raise Refusal(f"projects: {missing[0]} is not a folder")
    for folder in missing:
        complain(f"projects: {folder} is not a folder; going on without it")
    return settings


def resolve_named(folders: Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    for folder in folders:
        if mount := silent_mount(os.path.abspath(folder)):
            raise Refusal(f"{folder} lies in {mount}, which {why_silent(mount)}")
        if not os.path.isdir(folder):
            raise Refusal(f"{folder} is not a folder")
    return tuple(os.path.realpath(folder) for folder in folders)


def check_one_or_all(session: str | None, everyone: bool) -> None:
    if bool(session) == everyone:
        raise Refusal("name one session, or give --all")


def parse_since(text: str, now: datetime) -> datetime:
    """Read a time in the past. A time of day is the last time that the clock showed it."""
    word = text.strip().lower()
    if word in ("today", "yesterday"):
        return start_of_day(now, days_back=int(word == "yesterday"))
    with suppress(ValueError):
        return now - parse_duration(word)
    if clock := _time_of_day(word):
        days = (now.astimezone().date() - timedelta(days=back) for back in (0, 1))
        return next(at for day in days if (at := local_time(day, clock)) <= now)
    if moment := as_time(text):
        return moment
    raise Refusal(f"--since: {text} is none of 2h, 22:00, today, yesterday or an ISO 8601 time")


def parse_until(text: str, now: datetime) -> datetime:
    """Read a time to come. A time of day is the next time that the clock shows it."""
    word = text.strip().lower()
    with suppress(ValueError):
        return now + parse_duration(word)
    if clock := _time_of_day(word):
        days = (now.astimezone().date() + timedelta(days=ahead) for ahead in (0, 1))
        return next(at for day in days if (at := local_time(day, clock)) > now)
    if (moment := as_time(text)) and moment > now:
        return moment
    raise Refusal(f"--for: {text} is none of 2h, 07:00 or an ISO 8601 time to come")


def _time_of_day(word: str) -> time | None:
    for shape in ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"):
        with suppress(ValueError):
            return datetime.strptime(word.replace(" ", ""), shape).time()  # noqa: DTZ007
    return None
