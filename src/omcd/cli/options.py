"""Arguments and options that several commands share."""

from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from omcd.cli.output import complain
from omcd.config.loading import load_settings
from omcd.config.settings import Settings, parse_duration
from omcd.errors import Refusal
from omcd.host.clock import local_time, start_of_day
from omcd.host.values import as_time
from omcd.observe.discovery import check_configured, missing_projects

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Read the settings from this file.")
]
Projects = Annotated[
    # Not Path, with which typer would refuse a project that cannot be read. That is to be reported.
    list[str] | None,
    typer.Argument(metavar="[PROJECT]...", help="Look only at these. By default they are found."),
]
OnlyProjects = Annotated[
    list[Path] | None, typer.Option("--project", metavar="DIR", help="Look only at this project.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show each step on stderr.")]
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


class _Command(TyperCommand):
    """typer's own help would show an argument in braces, and with its Python type."""

    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]

    def collect_usage_pieces(self, _context: Any) -> list[str]:
        return ["[OPTIONS]", *(str(argument.metavar) for argument in self._arguments())]

    def format_options(self, context: Any, formatter: Any) -> None:
        arguments = [
            (str(each.metavar).strip("[]."), each.help or "") for each in self._arguments()
        ]
        options = (each for each in self.get_params(context) if isinstance(each, TyperOption))
        described = list(filter(None, (option.get_help_record(context) for option in options)))
        for heading, rows in (("Arguments", arguments), ("Options", described)):
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


class _App(typer.Typer):
    def command(self, name: str | None = None, **options: Any) -> Any:
        return super().command(name, cls=_Command, **options)


def new_app(summary: str | None = None, *, top: type[TyperGroup] | None = None) -> typer.Typer:
    return _App(
        cls=top,
        help=summary,
        add_completion=top is not None,
        rich_markup_mode=None,
        # Its tracebacks would print local variables, which may hold prompts and keys.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def settings_path(context: typer.Context, config: Path | None) -> Path | None:
    """--config may stand before or after the command."""
    given = config or context.find_root().params.get("config")
    return Path(given) if given else None


def settings_of(context: typer.Context, config: Path | None) -> Settings:
    return load_settings(settings_path(context, config))


def settings_or_defaults(context: typer.Context, config: Path | None) -> Settings:
    """For the commands that are a way out, which a slip in the settings must not lock."""
    try:
        return settings_of(context, config)
    except Refusal as refusal:
        complain(f"{refusal}; going on with the default settings")
        return Settings()


def checked_settings(context: typer.Context, config: Path | None, is_named: bool) -> Settings:
    settings = settings_of(context, config)
    if not is_named:
        check_configured(settings)
        for path in missing_projects(settings):
            complain(f"projects: {path} is not a folder; going on without it")
    return settings


def check_one_or_all(session: str | None, everyone: bool) -> None:
    if bool(session) == everyone:
        raise Refusal("name one session, or give --all")


def parse_since(text: str, now: datetime) -> datetime:
    """A time of day is the last time that the clock showed it."""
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
    """A time of day is the next time that the clock shows it."""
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
