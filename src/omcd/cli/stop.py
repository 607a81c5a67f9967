"""`omcd stop`: end a session's modes."""

from typing import Annotated

import typer

from omcd.cli.options import Config, OnlyProjects, new_app, settings_of
from omcd.cli.output import command_line, say, show
from omcd.errors import Refusal
from omcd.omc.names import validate_mode
from omcd.queries.lookup import find_session
from omcd.store.audit import Audit
from omcd.sweep.discover import resolve_named
from omcd.sweep.stop import modes_to_stop, stop_modes
from omcd.wording import listing, short, undo_command

app = new_app()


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
    name = None if mode is None else validate_mode(mode)
    settings = settings_of(context, config)
    session_id, found = find_session(session, resolve_named(projects or ()), settings)
    work = [(p.location, modes_to_stop(p.modes, session_id, name)) for p in found]
    if not any(modes for _, modes in work):
        raise Refusal(f"session {short(session_id)} has no active {name or 'mode'}")
    for location, modes in work:
        if modes:
            action = stop_modes(location, modes, Audit(), settings)
            names = listing([stopped.name for stopped in modes])
            say(("stopped ", "green"), f"{names} of session {short(session_id)}. To take it back:")
            show(command_line(2, undo_command(action.id)))
