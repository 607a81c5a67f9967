"""The commands that change a project: run, sweep, undo and stop."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from omcd.audit import Audit, Entry
from omcd.cli.options import (
    AsJson,
    Config,
    DryRun,
    OnlyProjects,
    Projects,
    new_app,
    settings_of,
)
from omcd.cli.output import command_line, complain, event_echo, say, show
from omcd.config import Settings
from omcd.errors import Failure, Refusal
from omcd.wording import count, listing, short

app = new_app("")


def _checked_settings(context: typer.Context, config: Path | None, is_named: bool) -> Settings:
    from omcd.supervisor.discovery import check_configured, missing_projects

    settings = settings_of(context, config)
    if not is_named:
        check_configured(settings)
        for path in missing_projects(settings):
            complain(f"projects: {path} is not a folder; going on without it")
    return settings


@app.command()
def run(
    context: typer.Context,
    projects: Projects = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Run the daemon in the foreground."""
    from omcd.supervisor.discovery import resolve_named
    from omcd.supervisor.running import run_daemon

    named = resolve_named(projects or ())
    audit = Audit(event_echo(as_json))
    run_daemon(
        named, lambda: _checked_settings(context, config, bool(named)), audit, dry_run=dry_run
    )


@app.command()
def sweep(
    context: typer.Context,
    projects: Projects = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Make one pass. This is safe beside a daemon."""
    from omcd.supervisor.discovery import resolve_named
    from omcd.supervisor.once import SingleSweep

    named = resolve_named(projects or ())
    settings = _checked_settings(context, config, bool(named))
    echo, shown = event_echo(as_json), []

    def echo_and_count(event: Entry) -> None:
        shown.append(event["event"])
        echo(event)

    single = SingleSweep(settings, Audit(echo_and_count), dry_run=dry_run)
    failures = single.run(named)
    if single.held:
        complain(f"the clock jumped, so {count(single.held, 'verdict')} must wait; see omcd status")
    if failures:
        raise Failure(f"cannot sweep: {failures[0]}")
    if not (shown or single.held or as_json) and sys.stdout.isatty():
        say(f"Nothing to report in {count(single.projects, 'project')}.")


@app.command()
def undo(
    context: typer.Context,
    action_id: Annotated[str, typer.Argument(metavar="ACTION_ID", help="From the action's event.")],
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Revert one of omcd's actions."""
    from omcd.supervisor.undo import undo as undo_action

    undo_action(action_id, Audit(event_echo(as_json)), settings_of(context, config))


@app.command()
def stop(
    context: typer.Context,
    session: Annotated[str, typer.Argument(metavar="SESSION", help="Its id, or a unique prefix.")],
    mode: Annotated[
        str | None, typer.Option(metavar="M", help="Stop only this mode, and those linked to it.")
    ] = None,
    projects: OnlyProjects = None,
    config: Config = None,
) -> None:
    """End a session's modes, even while it is alive."""
    from omcd.omc.names import validate_mode
    from omcd.supervisor import stop as stopping
    from omcd.supervisor.discovery import resolve_named
    from omcd.supervisor.lookup import find_session

    name = None if mode is None else validate_mode(mode)
    settings = settings_of(context, config)
    session_id, found = find_session(session, resolve_named(projects or ()), settings)
    work = [(p.location, stopping.modes_to_stop(p.modes, session_id, name)) for p in found]
    if not any(modes for _, modes in work):
        raise Refusal(f"session {short(session_id)} has no active {name or 'mode'}")
    for location, modes in work:
        if modes:
            action = stopping.stop(location, modes, Audit(), settings)
            names = listing([stopped.name for stopped in modes])
            say(("stopped ", "green"), f"{names} of session {short(session_id)}. To take it back:")
            show(command_line(2, action.event["command"]))
