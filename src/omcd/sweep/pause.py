"""Putting the brake on and taking it off, on the user's word."""

import time
from collections.abc import Iterable
from contextlib import suppress

from omcd.config.settings import Settings
from omcd.errors import Refusal
from omcd.host.caching import FileCache
from omcd.host.process_table import with_tmux_socket
from omcd.host.processes import probe_remembered
from omcd.host.reading import Unreadable
from omcd.model.conversation import Conversation
from omcd.model.events import SessionPaused, SessionStopped
from omcd.model.facts import Probe, Process
from omcd.model.subjects import SessionScope
from omcd.omc.writing import Outdated
from omcd.rules.pauses import braking
from omcd.rules.session_case import SessionCase
from omcd.sessions.claude.registry import read_registry
from omcd.sessions.claude.threads import main_thread
from omcd.store.audit import Audit
from omcd.store.database import open_database
from omcd.store.journal import Action, Journal
from omcd.store.lock import acting
from omcd.store.markers import Marker, is_marker_of, marker_path, read_markers, remove_marker
from omcd.sweep.act import Actor, place_of
from omcd.sweep.intents import finish
from omcd.sweep.recover import recover
from omcd.sweep.snapshot import Snapshot
from omcd.sweep.undo import undo_action

_LOOK_SECONDS = 0.1


def look_at(snapshot: Snapshot, session_id: str) -> SessionCase:
    """Only what the brake needs, so that a long transcript does not delay it."""
    evidence, folder = snapshot.evidence, snapshot.folder_of(session_id)
    processes = tuple(map(with_tmux_socket, evidence.processes.get(session_id, ())))
    session = Conversation(
        id=session_id,
        processes=processes,
        name=next((process.name for process in processes if process.name), None),
        project=folder and snapshot.project_of(folder),
        transcript=evidence.main_transcript(session_id),
    )
    return SessionCase(session, snapshot.settings, snapshot.now)


def running(case: SessionCase) -> list[Process]:
    return [process for process in case.session.processes if process.probe is Probe.RUNNING]


def apply_brake(
    case: SessionCase, reason: SessionPaused | SessionStopped, processes: Iterable[Process]
) -> list[Action]:
    """Those that have gone meanwhile are passed over."""
    audit, settings, actions = Audit(), case.settings, []
    story = "is to be held" if isinstance(reason, SessionPaused) else "is to end its turn"
    place = place_of(SessionScope(case.session.id), case)
    with open_database() as database, acting(audit, settings):
        journal = Journal(database)
        recover(journal, audit, settings)
        for process in processes:
            with suppress(Outdated):
                made = Actor(journal, audit, settings).make(
                    place, [braking(case, process, reason, story)]
                )
                finish(made, journal, audit)
                actions += made
    return actions


def release(marker: Marker, settings: Settings) -> None:
    """By an undo, so that it is logged. Trouble with the journal must not keep a session held."""
    try:
        with suppress(Refusal):
            undo_action(marker.action_id, Audit(), settings)
    finally:
        if is_marker_of(marker_path(marker.pid), marker.action_id):
            remove_marker(marker_path(marker.pid))


def live_markers() -> list[Marker]:
    return [m for m in read_markers() if probe_remembered(m.pid, m.identity) is not Probe.GONE]


def has_turn_ended(session_id: str, settings: Settings) -> bool:
    """Wait a little for that."""
    deadline = time.perf_counter() + settings.stop_confirm_delay.total_seconds()
    while True:
        processes = read_registry(FileCache(), settings.max_state_file_bytes).processes
        own = (p for p in processes if p.session_id == session_id and p.probe is Probe.RUNNING)
        if not any(process.may_be_busy for process in own):
            return True
        if time.perf_counter() > deadline:
            return False
        time.sleep(_LOOK_SECONDS)


def out_of_reach(snapshot: Snapshot) -> list[str]:
    """Sessions that seem to be at work, such as teammates in panes, and have no process to mark."""
    evidence, found = snapshot.evidence, []
    for session_id in snapshot.written_since(snapshot.now - snapshot.settings.runaway_window):
        probes = {process.probe for process in evidence.processes.get(session_id, ())}
        with suppress(Unreadable):
            _, ending = main_thread(evidence, evidence.main_transcript(session_id))
            if not (ending.has_exited or probes & {Probe.RUNNING, Probe.GONE}):
                found.append(session_id)
    return found


def was_halted(snapshot: Snapshot, session_id: str) -> bool:
    with suppress(Unreadable):
        path = snapshot.evidence.main_transcript(session_id)
        return main_thread(snapshot.evidence, path)[1].ended_by == "hook"
    return False
