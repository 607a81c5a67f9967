"""`omcd unpause`: let a held session go on."""

import typer

from omcd.act.pause import look_at, release
from omcd.brake.markers import standing_markers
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
from omcd.wording import short

app = new_app()


@app.command()
def unpause(
    context: typer.Context,
    session: SessionOrAll = None,
    everyone: Everyone = False,
    config: Config = None,
) -> None:
    """Let a paused session go on where it was, or lift a stop."""
    check_one_or_all(session, everyone)
    snapshot = Snapshot(settings_or_defaults(context, config), FileCache())
    # After /clear, a process has another session than its marker names.
    processes = snapshot.evidence.registry.processes
    now_in = {m.action_id: p.session_id for p in processes if (m := snapshot.brakes.marker_of(p))}
    held = [
        (marker, now_in.get(marker.action_id, marker.session_id)) for marker in standing_markers()
    ]
    if session:
        wanted = find_session(session, snapshot, (), also=(session_id for _, session_id in held))
        held = [(marker, session_id) for marker, session_id in held if session_id == wanted]
        if not held:
            raise Refusal(f"session {short(wanted)} is neither paused nor stopped")
    for marker, session_id in held:
        release(marker, snapshot.settings)
        done = "unpaused " if marker.kind == "pause" else "lifted the stop of "
        say((done, "green"), look_at(snapshot, session_id).title)
        if snapshot.sessions[session_id].was_stopped:
            say('  The brake ended its turn, so type "continue" in it.')
    if not held:
        say("No session is paused.")
