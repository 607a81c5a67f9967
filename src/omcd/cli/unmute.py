"""`omcd unmute`: let a session's trouble reach the phone again."""

import typer

from omcd.cli.options import (
    Config,
    Everyone,
    SessionOrAll,
    check_one_or_all,
    new_app,
    settings_or_defaults,
)
from omcd.cli.output import say
from omcd.errors import Refusal
from omcd.host.caching import FileCache
from omcd.observe.snapshot import Snapshot
from omcd.queries.lookup import find_session
from omcd.store import mutes
from omcd.store.database import open_database
from omcd.wording import session_title

app = new_app()


@app.command()
def unmute(
    context: typer.Context,
    session: SessionOrAll = None,
    everyone: Everyone = False,
    config: Config = None,
) -> None:
    """Lift a mute. Trouble that still stands is then sent."""
    check_one_or_all(session, everyone)
    snapshot = Snapshot(settings_or_defaults(context, config), FileCache())
    muted = mutes.current_mutes(snapshot.now).until
    chosen = find_session(session, snapshot, (), also=filter(None, muted)) if session else None
    title = session_title(chosen, snapshot.sessions[chosen].name) if chosen else "everything"
    if chosen and None in muted:
        raise Refusal("everything is muted; run omcd unmute --all")
    if chosen and chosen not in muted:
        raise Refusal(f"{title} is not muted")
    with open_database() as database:
        mutes.unmute(database, chosen)
    say(("unmuted ", "green"), title)
