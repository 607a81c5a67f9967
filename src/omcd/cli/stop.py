"""`omcd stop`: end a session's modes, and its turn."""

from typing import Annotated

import typer

from omcd.act.pause import apply_brake, has_turn_ended, look_at
from omcd.act.stop import plan_stops, stop_modes
from omcd.base.errors import Refusal
from omcd.base.wording import listing, shell, short, undo_command
from omcd.cli.options import OneSession, OnlyProjects, resolve_named, settings_or_defaults
from omcd.cli.output import command_line, say, show
from omcd.model.events import SessionStopped
from omcd.model.facts import Problem
from omcd.model.subjects import Location
from omcd.observe.discovery import Discovery
from omcd.observe.snapshot import Snapshot
from omcd.omc.names import validate_mode
from omcd.programs import hook_fault
from omcd.queries.lookup import find_session
from omcd.rules.linked_modes import Stopping
from omcd.rules.panes import pane_command
from omcd.rules.phases import timers_of
from omcd.rules.session_context import SessionContext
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
    snapshot = Snapshot(settings_or_defaults())
    locations = Discovery(resolve_named(projects or ()), snapshot).locations()
    session_id = find_session(session, snapshot, locations)
    ctx = look_at(snapshot, session_id)
    if problem := ctx.account.why_not_steered:
        raise Refusal(f"{ctx.title} cannot be stopped, since {problem}")
    plans, left = plan_stops(snapshot, locations, session_id, name)
    has_timer = bool(ctx.process and timers_of(ctx, snapshot.sessions[session_id]))
    busy = [] if name else [p for p in ctx.session.running if p.may_be_busy or has_timer]
    fault = hook_fault(ctx.account, ctx.process) if busy else None
    stops = apply_brake(ctx, SessionStopped.REQUESTED, busy) if busy and not fault else []
    if not plans and not stops:
        raise _nothing_to_stop(ctx, name, left, fault)
    for location, plan in plans.items():
        _stop_modes(ctx, location, plan, "switched off " if left else "stopped ")
    if stops:
        can_see_prompts = bool(snapshot.sessions[session_id].main or busy[0].prompted_at)
        _say_what_follows(ctx, can_see_prompts=can_see_prompts, has_timer=has_timer)
    elif fault:
        say(("Not yet at rest: ", "yellow"), _needs_esc(ctx, fault))
    if left:
        say(("It may go on: ", "yellow"), _unowned(left))


def _nothing_to_stop(
    ctx: SessionContext, name: str | None, left: list[str], fault: Problem | None
) -> Refusal:
    hints = [*([_unowned(left)] if left else []), *([_needs_esc(ctx, fault)] if fault else [])]
    lack = f"session {short(ctx.session.id)} has no active {name or 'mode'}"
    return Refusal("; ".join([lack, *hints]))


def _stop_modes(ctx: SessionContext, location: Location, plan: Stopping, done: str) -> None:
    actions = stop_modes(location, ctx.session.id, plan, Audit(), ctx.settings)
    names = listing(["autopilot"] * len(plan.workflows) + [mode.name for mode in plan.modes])
    say((done, "green"), f"{names} of session {short(ctx.session.id)}. To take it back:")
    for action in reversed(actions):
        show(command_line(2, undo_command(action.id)))


def _where(ctx: SessionContext) -> str:
    command = pane_command(ctx.process, ctx.account)
    return f"{ctx.where}: {command}" if command else ctx.where


def _needs_esc(ctx: SessionContext, fault: Problem) -> str:
    return f"omcd cannot end its turn, since {fault}, or press Esc {_where(ctx)}"


def _say_what_follows(ctx: SessionContext, *, can_see_prompts: bool, has_timer: bool) -> None:
    if has_turn_ended(ctx.session.id, ctx.settings):
        say(("stopped ", "green"), f"the turn of {ctx.title}.")
    else:
        ending = f"The turn of {ctx.title} will end at its next step, if the hook runs in it."
        say(ending, f" To end it now, press Esc {_where(ctx)}")
    unpause = shell("omcd", "unpause", short(ctx.session.id))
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
