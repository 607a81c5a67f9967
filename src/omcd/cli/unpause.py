"""`omcd unpause`: let a held session go on."""

import typer

from omcd.act.pause import look_at, release
from omcd.brake.markers import live_markers
from omcd.cli.options import Config, Everyone, SessionOrAll, check_one_or_all, new_app, settings_of
from omcd.cli.output import say
from omcd.errors import Refusal
from omcd.host.caching import FileCache
from omcd.observe.snapshot import Snapshot
from omcd.queries.lookup import find_session
from omcd.wording import short

app = new_app()


@app.command()
def unpause(
    context: typer.Context,
    session: SessionOrAll = None,
    everyone: Everyone = False,
    config: Config = None,
) -> None:
    """Let a paused session go on where it was."""
    check_one_or_all(session, everyone)
    snapshot = Snapshot(settings_of(context, config), FileCache())
    # After /clear, a process has another session than its marker names.
    processes = {p.pid: p for p in snapshot.evidence.registry.processes if p.pause}
    held = [
        (marker, processes[marker.pid].session_id if marker.pid in processes else marker.session_id)
        for marker in live_markers()
        if marker.kind == "pause"
    ]
    if session:
        wanted = find_session(session, snapshot, ())
        held = [(marker, session_id) for marker, session_id in held if session_id == wanted]
        if not held:
            raise Refusal(f"session {short(wanted)} is not paused")
    for marker, session_id in held:
        release(marker, snapshot.settings)
        say(("unpaused ", "green"), look_at(snapshot, session_id).title)
        if snapshot.sessions[session_id].was_stopped:
            say('  The brake had to end its turn; type "continue" in its terminal.')
    if not held:
        say("No session is paused.")
