"""`omcd pause`: hold a session before its next tool call."""

import typer

from omcd.act.pause import apply_brake, is_held, look_at, out_of_reach
from omcd.brake.hook import has_script, hook_fault, write_scripts
from omcd.cli.options import Config, Everyone, SessionOrAll, check_one_or_all, new_app, settings_of
from omcd.cli.output import command_line, say, show
from omcd.errors import Failure, Refusal
from omcd.host.caching import FileCache
from omcd.host.clock import wait_for
from omcd.model.events import SessionPaused
from omcd.model.facts import Hindrance
from omcd.observe.snapshot import Snapshot
from omcd.queries.lookup import find_session
from omcd.rules.session_case import SessionCase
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
    faults = {case.session.id: fault for case in cases if (fault := _fault_of(snapshot, case))}
    if cases and len(faults) == len(cases):
        raise Refusal(f"{cases[0].title} cannot be paused, since {faults[cases[0].session.id]}")
    made = {case.session.id: _put_on(case) for case in cases if case.session.id not in faults}
    # They get their moment together, and not one after the other.
    busy = [
        each
        for case in cases
        if case.session.id in made
        for each in case.session.running
        if each.may_be_busy
    ]
    wait_for(lambda: all(map(is_held, busy)), snapshot.settings.stop_confirm_delay)
    for case in cases:
        if fault := faults.get(case.session.id):
            say(("Not paused: ", "yellow"), f"{case.title}, since {fault}")
        elif not made[case.session.id]:
            say(f"{case.title} has just ended")
        elif all(map(is_held, case.session.running)):
            say(("paused ", "green"), f"{case.title}; the hook is holding it")
        else:
            say(
                ("asked ", "green"),
                f"the brake to hold {case.title} before its next call; omcd status shows when "
                "it does",
            )
    if cases:
        show(command_line(2, shell("omcd", "unpause", short(chosen[0]) if session else "--all")))
    else:
        say("No session is running.")
    if everyone and (others := out_of_reach(snapshot)):
        say(("Not paused, as no process is known: ", "yellow"), listing(list(map(short, others))))
    if faults:
        raise Failure(f"{count(len(faults), 'session')} could not be paused")


def _fault_of(snapshot: Snapshot, case: SessionCase) -> Hindrance | None:
    if fault := hook_fault(case.account, case.process):
        return fault
    is_marked = any(process.pause for process in case.session.running)
    if (
        is_marked
        and has_script()
        and any(p.failed_pause for p in snapshot.sessions[case.session.id].running)
    ):
        return Hindrance(
            "it runs on through its pause, so the hook does not run in it",
            f"press Esc {case.where}",
        )
    return None


def _put_on(case: SessionCase) -> bool:
    """Say whether it has a pause now. One that stands gets its script again, in case that went."""
    unmarked = [process for process in case.session.running if not process.pause]
    write_scripts()
    return not unmarked or bool(apply_brake(case, SessionPaused.REQUESTED, unmarked))
