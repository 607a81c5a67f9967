"""The commands that only look: status, why and log."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from omcd.audit import Audit, Entry, to_json
from omcd.cli.options import AsJson, Config, OnlyProjects, Projects, new_app, settings_of
from omcd.cli.output import command_line, event_lines, homely, print_json, say, show, wrapped
from omcd.config import parse_duration
from omcd.errors import Refusal
from omcd.host.caching import FileCache
from omcd.host.values import as_time

app = new_app("")


class LevelName(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@app.command()
def status(
    context: typer.Context,
    projects: Projects = None,
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the view up to date.")] = False,
    config: Config = None,
) -> None:
    """Show what needs you, and what is working."""
    from omcd.cli import status_view
    from omcd.supervisor.discovery import resolve_named
    from omcd.supervisor.overview import Overview, take_overview

    named, settings, cache = (
        resolve_named(projects or ()),
        settings_of(context, config),
        FileCache(),
    )

    def look() -> Overview:
        cache.forget_unused()
        return take_overview(named, settings, cache)

    if watch:
        with suppress(KeyboardInterrupt):
            status_view.watch(look, as_json)
    else:
        status_view.print_once(look(), as_json)


@app.command()
def why(
    context: typer.Context,
    given: Annotated[
        str, typer.Argument(metavar="ID", help="A session, agent, mode, TEAM/TASK or action.")
    ],
    projects: OnlyProjects = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show the evidence, the rule, and what comes next."""
    from omcd.supervisor.discovery import resolve_named
    from omcd.supervisor.lookup import explain_id

    found = explain_id(given, resolve_named(projects or ()), settings_of(context, config))
    for position, explanation in enumerate(found):
        if as_json:
            print_json(explanation._asdict())
            continue
        if position:
            say()
        title, project, evidence, rule, upcoming, command = explanation
        show(wrapped(0, (title, "bold"), (f" in {homely(project)}", "dim"), hang=2))
        for heading, rows in (("Evidence", evidence), ("Rule", rule), ("Next", upcoming)):
            say((heading, "cyan"))
            show(text for row in rows or ["none"] for text in wrapped(2, row, hang=2))
        if command:
            show(command_line(2, command, project))


def _parse_since(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.now(UTC) - parse_duration(text)
    if moment := as_time(text):
        return moment
    raise Refusal(f"--since: {text} is neither a duration, such as 2h, nor an ISO 8601 time")


@app.command()
def log(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new events.")] = False,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A duration such as 2h, or an ISO 8601 time.")
    ] = None,
    level: Annotated[
        LevelName, typer.Option(case_sensitive=False, help="This level and above.")
    ] = LevelName.INFO,
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only this project's events.")
    ] = None,
    as_json: AsJson = False,
    _config: Config = None,
) -> None:
    """Print the audit log, oldest first."""
    from omcd.omc.roots import RootFinder
    from omcd.supervisor.history import read_history

    earliest = _parse_since(since) if since else None
    too_low = list(LevelName)[: list(LevelName).index(level)]
    folder = os.path.realpath(project) if project else None
    paths = (
        {place.path for place in RootFinder(FileCache()).locate_named(folder)} if folder else None
    )
    if folder and paths and not os.path.isdir(folder):
        paths = {folder}  # A deleted project still has a history.

    def is_wanted(event: Entry) -> bool:
        at = as_time(event["timestamp"])
        return (
            event["level"] not in too_low
            and (earliest is None or (at is not None and at >= earliest))
            and (paths is None or str(event.get("project")) in paths)
        )

    with suppress(KeyboardInterrupt):
        for event in filter(is_wanted, read_history(Audit(), follow=follow)):
            if as_json:
                print(to_json(event), flush=True)
            else:
                show(event_lines(event, "%Y-%m-%d %H:%M:%S"))
