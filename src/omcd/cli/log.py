"""`omcd log`: print the audit log."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, get_args

import typer

from omcd.cli.options import AsJson, Since, parse_since
from omcd.cli.output import event_lines, show
from omcd.host.reading import FileCache
from omcd.host.values import as_time
from omcd.model.events import Level
from omcd.omc.roots import RootFinder
from omcd.store.audit import Audit, AuditEvent, read_log, to_json

LowestLevel = Annotated[Level, typer.Option(case_sensitive=False, help="This level and above.")]


def log(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new events.")] = False,
    since: Since = None,
    level: LowestLevel = "info",
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only this project's events.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    earliest = parse_since(since, datetime.now(UTC)) if since else None
    levels = get_args(Level)
    too_low = levels[: levels.index(level)]
    paths = None
    if project:
        folder = os.path.realpath(project)
        paths = {place.path for place in RootFinder(FileCache()).locate_named(folder)}
        if paths and not os.path.isdir(folder):
            paths = {folder}  # A deleted project still has a history.

    def is_wanted(event: AuditEvent) -> bool:
        at = as_time(event["timestamp"])
        return (
            event["level"] not in too_low
            and (earliest is None or (at is not None and at >= earliest))
            and (paths is None or str(event.get("project")) in paths)
        )

    with suppress(KeyboardInterrupt):
        for event in filter(is_wanted, read_log(Audit(), follow=follow)):
            if as_json:
                print(to_json(event), flush=True)
            else:
                show(event_lines(event, "%Y-%m-%d %H:%M:%S"))
