"""Putting the brake on and taking it off, on the user's word."""

from collections.abc import Iterable
from contextlib import suppress

from omcd.act.actor import actor_of_command, place_of, undo_action
from omcd.base.errors import Refusal
from omcd.brake.markers import Brakes, Marker, remove_markers
from omcd.config.settings import Settings
from omcd.host.clock import wait_for
from omcd.host.reading import FileCache
from omcd.model.events import SessionPaused, SessionStopped
from omcd.model.facts import Probe, Process
from omcd.observe.snapshot import Snapshot
from omcd.omc.writing import Outdated
from omcd.rules.facts import SessionFacts
from omcd.rules.session.pauses import braking
from omcd.rules.session_context import SessionContext
from omcd.store.audit import Audit
from omcd.store.journal import Action


def look_at(snapshot: Snapshot, session_id: str) -> SessionContext:
    """Look at a session without its threads, so that a long transcript delays no pause."""
    facts = SessionFacts(snapshot.sessions.named(session_id))
    return SessionContext(facts, snapshot.settings, snapshot.now)


def apply_brake(
    ctx: SessionContext, reason: SessionPaused | SessionStopped, processes: Iterable[Process]
) -> list[Action]:
    """Pause or stop these processes. Those that have gone meanwhile are passed over."""
    story = "is to be held" if isinstance(reason, SessionPaused) else "is to end its turn"
    place, actions = place_of(ctx), []
    with actor_of_command(Audit(), ctx.settings) as actor:
        for process in processes:
            with suppress(Outdated):
                actions += actor.make(place, [braking(ctx, process, reason, story)])
    return actions


def release(marker: Marker, settings: Settings) -> None:
    """Lift a marker by a logged undo, and remove it even if the journal fails."""
    try:
        with suppress(Refusal):
            undo_action(marker.action_id, Audit(), settings)
    finally:
        remove_markers(marker.action_id)


def is_held(process: Process) -> bool:
    """Whether the hook has given a receipt for its pause."""
    pause = Brakes().put_on(process).pause
    return pause is not None and pause.held_at is not None


def has_turn_ended(session_id: str, settings: Settings) -> bool:
    """Wait a little for a session to come to rest, and say whether it has."""
    cache = FileCache()

    def is_at_rest() -> bool:
        running = Snapshot(settings, cache).sessions.dated(session_id).running
        return not any(process.may_be_busy for process in running)

    return wait_for(is_at_rest, settings.stop_confirm_delay)


def out_of_reach(snapshot: Snapshot) -> list[str]:
    """Sessions that seem to be at work, such as teammates in panes, and have no process to mark."""
    recent = snapshot.sessions.written_since(snapshot.now - snapshot.settings.runaway_window)
    return [
        session.id
        for session in map(snapshot.sessions.__getitem__, recent)
        if not session.has_exited
        and not any(process.probe in (Probe.RUNNING, Probe.GONE) for process in session.processes)
    ]
