"""`omcd mute`: keep a session's trouble off the phone."""

from typing import Annotated

import typer

from omcd.cli.options import (
    Config,
    Everyone,
    SessionOrAll,
    check_one_or_all,
    new_app,
    parse_until,
    settings_of,
)
from omcd.cli.output import command_line, say, show
from omcd.host.caching import FileCache
from omcd.observe.snapshot import Snapshot
from omcd.queries.lookup import find_session
from omcd.store import mutes
from omcd.store.database import open_database
from omcd.wording import clock_time, session_title, shell, short

app = new_app()


@app.command()
def mute(
    context: typer.Context,
    session: SessionOrAll = None,
    everyone: Everyone = False,
    how_long: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="WHEN", help="Such as 2h or 07:00. By default, until unmute."
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Send no message about a session. Its trouble stays in status."""
    check_one_or_all(session, everyone)
    snapshot = Snapshot(settings_of(context, config), FileCache())
    until = parse_until(how_long, snapshot.now) if how_long else None
    chosen = find_session(session, snapshot, (), also=snapshot.sessions.recent) if session else None
    with open_database() as database:
        mutes.mute(database, chosen, until)
    title = session_title(chosen, snapshot.sessions[chosen].name) if chosen else "everything"
    end = clock_time(until, snapshot.now) if until else "you unmute it"
    say(("muted ", "green"), f"{title} until {end}")
    show(command_line(2, shell("omcd", "unmute", short(chosen) if chosen else "--all")))
