"""`omcd stop`: end a session's modes, and its turn."""

from typing import Annotated

import typer

from omcd.act.pause import apply_brake, has_turn_ended, look_at
from omcd.act.stop import plan_stops, stop_modes
from omcd.base.errors import Refusal
from omcd.base.wording import listing, shell, short, undo_command
from omcd.claude import hook_fault
from omcd.cli.options import OneSession, OnlyProjects, resolve_named, settings_or_defaults
from omcd.cli.output import command_line, say, show
from omcd.model.events import SessionStopped
from omcd.model.facts import Hindrance
from omcd.observe.discovery import Discovery
from omcd.observe.snapshot import Snapshot
from omcd.omc.names import validate_mode
from omcd.queries.lookup import find_session
from omcd.rules.panes import pane_command, where
from omcd.rules.phases import timers_of
from omcd.rules.session_case import SessionCase
from omcd.store.audit import Audit


def stop(
    session: OneSession,
    mode: Annotated[
        str | None,
        typer.Option(
            metavar="M", help="Stop only this mode and those linked to it, and not the turn."
        ),
    ] = None,
    projects: OnlyProjects = None,
) -> None:
    name = None if mode is None else validate_mode(mode)
    settings = settings_or_defaults()
    snapshot = Snapshot(settings)
    locations = Discovery(resolve_named(projects or ()), snapshot).locations()
    session_id = find_session(session, snapshot, locations)
    case, plans = look_at(snapshot, session_id), plan_stops(snapshot, locations, session_id, name)
    left = sorted({each.name for _, plan in plans for each in plan.left})
    plans = [(location, plan) for location, plan in plans if plan.modes or plan.workflows]
    main = snapshot.sessions[session_id].main
    has_timer = bool(case.process and timers_of(case, snapshot.sessions[session_id]))
    busy = [p for p in case.session.running if (p.may_be_busy or has_timer) and not name]
    fault = hook_fault(case.account, case.process) if busy else None
    stops = apply_brake(case, SessionStopped.REQUESTED, busy) if busy and not fault else []
    if not plans and not stops:
        hints = [*([_unowned(left)] if left else []), *([_needs_esc(case, fault)] if fault else [])]
        raise Refusal(
            "; ".join([f"session {short(session_id)} has no active {name or 'mode'}", *hints])
        )
    for location, plan in plans:
        actions = stop_modes(location, session_id, plan, Audit(), settings)
        names = listing(["autopilot"] * len(plan.workflows) + [m.name for m in plan.modes])
        done = "switched off " if left else "stopped "
        say((done, "green"), f"{names} of session {short(session_id)}. To take it back:")
        for action in reversed(actions):
            show(command_line(2, undo_command(action.id)))
    if stops and has_turn_ended(session_id, case.account, settings):
        say(("stopped ", "green"), f"the turn of {case.title}.")
    elif stops:
        say(
            f"The turn of {case.title} will end at its next step, if the hook runs in it.",
            f" To end it now, press Esc {_where(case)}",
        )
    elif fault:
        say(("Not yet at rest: ", "yellow"), _needs_esc(case, fault))
    if stops:
        _say_what_follows(
            case, can_see_prompts=bool(main or busy[0].prompted_at), has_timer=has_timer
        )
    if left:
        say(("It may go on: ", "yellow"), _unowned(left))


def _where(case: SessionCase) -> str:
    command = pane_command(case.process, case.account)
    return f"{where(case.process)}: {command}" if command else where(case.process)


def _needs_esc(case: SessionCase, fault: Hindrance) -> str:
    return f"omcd cannot end its turn, since {fault}, or press Esc {_where(case)}"


def _say_what_follows(case: SessionCase, *, can_see_prompts: bool, has_timer: bool) -> None:
    unpause = shell("omcd", "unpause", short(case.session.id))
    if can_see_prompts:
        say(f"The stop stands until your next prompt, or {unpause}")
    else:
        say(f"omcd cannot see its prompts, so run {unpause} before you type the next one.")
    if has_timer:
        say(
            ("Its timer goes on firing: ", "yellow"),
            "each tick costs one request before the brake ends it. To end a /loop, ask the "
            "session to cancel it.",
        )


def _unowned(names: list[str]) -> str:
    return (
        f"{listing(names)} names no session, and another live one may be using it;"
        f" --mode {names[0]} stops it all the same"
    )
