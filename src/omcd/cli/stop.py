"""`omcd stop`: end a session's modes."""

from typing import Annotated

import typer

from omcd.cli.options import Config, OnlyProjects, new_app, settings_of
from omcd.cli.output import command_line, say, show
from omcd.errors import Refusal
from omcd.host.caching import FileCache
from omcd.omc.names import validate_mode
from omcd.queries.lookup import find_session
from omcd.store.audit import Audit
from omcd.sweep.discover import Discovery, resolve_named
from omcd.sweep.snapshot import Snapshot
from omcd.sweep.stop import plan_stops, stop_modes
from omcd.wording import listing, short, undo_command

app = new_app()


@app.command()
def stop(
    context: typer.Context,
    session: Annotated[
        str, typer.Argument(metavar="SESSION", help="Its name, its id, or a unique prefix of that.")
    ],
    mode: Annotated[
        str | None, typer.Option(metavar="M", help="Stop only this mode, and those linked to it.")
    ] = None,
    projects: OnlyProjects = None,
    config: Config = None,
) -> None:
    """End a session's modes, even while it is alive."""
    name = None if mode is None else validate_mode(mode)
    settings = settings_of(context, config)
    snapshot = Snapshot(settings, FileCache())
    locations = Discovery(resolve_named(projects or ()), snapshot).locations()
    session_id = find_session(session, snapshot, locations)
    plans = plan_stops(snapshot, locations, session_id, name)
    left = sorted({each.name for _, plan in plans for each in plan.left})
    if not any(plan.modes or plan.workflows for _, plan in plans):
        hint = f"; {_unowned(left)}" if left else ""
        raise Refusal(f"session {short(session_id)} has no active {name or 'mode'}{hint}")
    for location, plan in plans:
        if plan.modes or plan.workflows:
            actions = stop_modes(location, session_id, plan, Audit(), settings)
            names = listing(["autopilot"] * len(plan.workflows) + [m.name for m in plan.modes])
            done = "switched off " if left else "stopped "
            say((done, "green"), f"{names} of session {short(session_id)}. To take it back:")
            for action in reversed(actions):
                show(command_line(2, undo_command(action.id)))
    if left:
        say(("It may go on: ", "yellow"), _unowned(left))


def _unowned(names: list[str]) -> str:
    return (
        f"{listing(names)} names no session, and another live one may be using it;"
        f" --mode {names[0]} stops it all the same"
    )
