"""`omcd pause`: hold a session before its next tool call."""

import typer

from omcd.cli.options import Config, Everyone, SessionOrAll, check_one_or_all, new_app, settings_of
from omcd.cli.output import command_line, say, show
from omcd.errors import Refusal
from omcd.host.caching import FileCache
from omcd.model.events import SessionPaused
from omcd.queries.lookup import find_session
from omcd.sweep.brake import check_hook
from omcd.sweep.pause import apply_brake, look_at, out_of_reach, running
from omcd.sweep.snapshot import Snapshot
from omcd.wording import listing, shell, short

app = new_app()


@app.command()
def pause(
    context: typer.Context,
    session: SessionOrAll = None,
    everyone: Everyone = False,
    config: Config = None,
) -> None:
    """Hold a session and its agents before their next tool call."""
    check_one_or_all(session, everyone)
    snapshot = Snapshot(settings_of(context, config), FileCache())
    check_hook()
    chosen = (
        [find_session(session, snapshot, ())] if session else sorted(snapshot.evidence.processes)
    )
    cases = [case for case in (look_at(snapshot, each) for each in chosen) if case.process]
    if session and not cases:
        raise Refusal(f"session {short(chosen[0])} has no live process that omcd can reach")
    for case in cases:
        unheld = [process for process in running(case) if not process.pause]
        if not unheld:
            say(f"{case.title} is paused already")
        elif apply_brake(case, SessionPaused.REQUESTED, unheld):
            say(("paused ", "green"), f"{case.title}; a call that is running goes on to its end")
        else:
            say(f"{case.title} has just ended")
    if cases:
        show(command_line(2, shell("omcd", "unpause", short(chosen[0]) if session else "--all")))
    else:
        say("No session is running.")
    if everyone and (others := out_of_reach(snapshot)):
        say(("Not paused, as no process is known: ", "yellow"), listing(list(map(short, others))))
