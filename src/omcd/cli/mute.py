"""`omcd mute` and `unmute`: keep a session's trouble off the phone."""

from typing import Annotated

import typer

from omcd.base.errors import Refusal
from omcd.base.wording import clock_time, shell, short
from omcd.cli.options import (
    Everyone,
    SessionOrAll,
    check_one_or_all,
    parse_until,
    read_settings,
    settings_or_defaults,
)
from omcd.cli.output import command_line, say, show
from omcd.observe.snapshot import Snapshot
from omcd.queries.lookup import find_session
from omcd.store import incidents
from omcd.store.database import open_database


def mute(
    session: SessionOrAll = None,
    everyone: Everyone = False,
    how_long: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="WHEN", help="Such as 2h or 07:00. By default, until unmute."
        ),
    ] = None,
) -> None:
    check_one_or_all(session, everyone)
    snapshot = Snapshot(read_settings())
    until = parse_until(how_long, snapshot.now) if how_long else None
    chosen = None
    if session:
        chosen = find_session(session, snapshot, (), also=snapshot.sessions.recent_ids)
    with open_database() as database:
        incidents.mute(database, chosen, until)
    title = snapshot.sessions[chosen].title if chosen else "everything"
    end = clock_time(until, snapshot.now) if until else "you unmute it"
    say(("muted ", "green"), f"{title} until {end}")
    show(command_line(2, shell("omcd", "unmute", short(chosen) if chosen else "--all")))


def unmute(session: SessionOrAll = None, everyone: Everyone = False) -> None:
    check_one_or_all(session, everyone)
    snapshot = Snapshot(settings_or_defaults())
    muted = incidents.current_mutes(snapshot.now).until
    chosen = find_session(session, snapshot, (), also=filter(None, muted)) if session else None
    title = snapshot.sessions[chosen].title if chosen else "everything"
    if chosen and None in muted:
        raise Refusal("everything is muted; run omcd unmute --all")
    if chosen and chosen not in muted:
        raise Refusal(f"{title} is not muted")
    with open_database() as database:
        incidents.unmute(database, chosen)
    say(("unmuted ", "green"), title)
