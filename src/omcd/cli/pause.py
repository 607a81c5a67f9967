"""`omcd pause` and `unpause`: hold a session before its next step, and let it go on."""

from omcd.act.pause import apply_brake, is_held, look_at, out_of_reach, release
from omcd.base.errors import Failure, Refusal
from omcd.base.wording import count, listing, shell, short
from omcd.brake.markers import standing_markers
from omcd.brake.scripts import has_script, write_scripts
from omcd.cli.options import (
    Everyone,
    SessionOrAll,
    check_one_or_all,
    read_settings,
    settings_or_defaults,
)
from omcd.cli.output import Piece, command_line, say, show
from omcd.host.clock import wait_for
from omcd.model.events import SessionPaused
from omcd.model.facts import Problem
from omcd.observe.snapshot import Snapshot
from omcd.programs import hook_fault
from omcd.queries.lookup import find_session
from omcd.rules.session_context import SessionContext


def pause(session: SessionOrAll = None, everyone: Everyone = False) -> None:
    check_one_or_all(session, everyone)
    snapshot = Snapshot(read_settings())
    chosen = _chosen(snapshot, session)
    faults = {ctx.session.id: fault for ctx in chosen if (fault := _fault_of(snapshot, ctx))}
    if chosen and len(faults) == len(chosen):
        raise Refusal(f"{chosen[0].title} cannot be paused, since {faults[chosen[0].session.id]}")
    asked = [ctx for ctx in chosen if ctx.session.id not in faults and _put_on(ctx)]
    # Wait for all the receipts at once, so that many sessions take no longer than one.
    busy = [each for ctx in asked for each in ctx.session.running if each.may_be_busy]
    wait_for(lambda: all(map(is_held, busy)), snapshot.settings.stop_confirm_delay)
    for ctx in chosen:
        say(*_outcome(ctx, faults.get(ctx.session.id), was_asked=ctx in asked))
    if chosen:
        whom = short(chosen[0].session.id) if session else "--all"
        show(command_line(2, shell("omcd", "unpause", whom)))
    else:
        say("No session is running.")
    if everyone and (others := out_of_reach(snapshot)):
        say(("Not paused, as no process is known: ", "yellow"), listing(list(map(short, others))))
    if faults:
        raise Failure(f"{count(len(faults), 'session')} could not be paused")


def _chosen(snapshot: Snapshot, given: str | None) -> list[SessionContext]:
    everyone = sorted({process.session_id for process in snapshot.sessions.processes})
    ids = [find_session(given, snapshot, ())] if given else everyone
    chosen = [ctx for each in ids if (ctx := look_at(snapshot, each)).process]
    if given and not chosen:
        raise Refusal(f"session {short(ids[0])} has no live process that omcd can reach")
    return chosen


def _outcome(ctx: SessionContext, fault: Problem | None, *, was_asked: bool) -> list[Piece]:
    if fault:
        return [("Not paused: ", "yellow"), f"{ctx.title}, since {fault}"]
    if not was_asked:
        return [f"{ctx.title} has just ended"]
    if all(map(is_held, ctx.session.running)):
        return [("paused ", "green"), f"{ctx.title}; the hook is holding it"]
    step = "request" if ctx.account.holds_requests else "call"
    hold = f"the brake to hold {ctx.title} before its next {step}; omcd status shows when it does"
    return [("asked ", "green"), hold]


def _fault_of(snapshot: Snapshot, ctx: SessionContext) -> Problem | None:
    if fault := hook_fault(ctx.account, ctx.process):
        return fault
    is_marked = any(process.pause for process in ctx.session.running) and has_script()
    if is_marked and any(p.failed_pause for p in snapshot.sessions[ctx.session.id].running):
        cause = "it runs on through its pause, so the hook does not run in it"
        if likely := ctx.account.why_hook_fails:
            return Problem(f"{cause}: {likely.cause}", f"press Esc {ctx.where}, and {likely.fix}")
        return Problem(cause, f"press Esc {ctx.where}")
    return None


def _put_on(ctx: SessionContext) -> bool:
    """Pause a session, and say whether it has a pause now."""
    unmarked = [process for process in ctx.session.running if not process.pause]
    write_scripts()
    return not unmarked or bool(apply_brake(ctx, SessionPaused.REQUESTED, unmarked))


def unpause(session: SessionOrAll = None, everyone: Everyone = False) -> None:
    check_one_or_all(session, everyone)
    snapshot = Snapshot(settings_or_defaults())
    # After /clear, a process has another session than its marker names.
    processes = snapshot.sessions.processes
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
