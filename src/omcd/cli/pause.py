"""`omcd pause`: hold a session before its next tool call."""

import typer

from omcd.act.pause import apply_brake, look_at, out_of_reach
from omcd.brake.hook import check_hook, hook_fault
from omcd.cli.options import Config, Everyone, SessionOrAll, check_one_or_all, new_app, settings_of
from omcd.cli.output import command_line, say, show
from omcd.errors import Failure, Refusal
from omcd.host.caching import FileCache
from omcd.model.events import SessionPaused
from omcd.observe.snapshot import Snapshot
from omcd.queries.lookup import find_session
from omcd.wording import count, listing, shell, short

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
    chosen = (
        [find_session(session, snapshot, ())] if session else sorted(snapshot.evidence.processes)
    )
    cases = [case for case in (look_at(snapshot, each) for each in chosen) if case.process]
    if session and not cases:
        raise Refusal(f"session {short(chosen[0])} has no live process that omcd can reach")
    faults = {case.session.id: fault for case in cases if (fault := hook_fault(case.account))}
    if cases and len(faults) == len(cases):
        check_hook(cases[0].account)
    for case in cases:
        unheld = [process for process in case.session.running if not process.pause]
        if fault := faults.get(case.session.id):
            say(("Not paused: ", "yellow"), f"{case.title}, since {fault.cause}; {fault.cure}")
        elif not unheld:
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
    if faults:
        raise Failure(f"{count(len(faults), 'session')} could not be paused")
