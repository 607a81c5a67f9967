"""Reads a project's OMC state, and joins it with Claude Code's evidence of who is alive.

`observe/look.py` calls this once for each project in a sweep. The project's rules judge the result.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import takewhile

from omcd.base.errors import Failure
from omcd.base.paths import ancestors
from omcd.host.git import tracked_files
from omcd.host.missing_files import KnownFiles
from omcd.host.mounts import silent_mount, why_silent
from omcd.model.events import EvidenceLost, StateUnreadable
from omcd.model.facts import (
    Agent,
    LastActive,
    Mode,
    Probe,
    Process,
    Progress,
    Quote,
    ReadError,
    StateFile,
)
from omcd.model.memory import Memory
from omcd.model.subjects import WHOLE, Location, SessionFilter
from omcd.observe.excerpts import quote_error
from omcd.observe.snapshot import Snapshot
from omcd.omc.names import state_folder
from omcd.omc.removal import may_take_away, total_size
from omcd.omc.scanner import Scanner
from omcd.omc.state import ModeFile, StateFolder
from omcd.rules.facts import Project
from omcd.transcripts.parts import UNDATED
from omcd.transcripts.program import AgentSearch
from omcd.transcripts.session import Session


def observe_project(
    snapshot: Snapshot, location: Location, memory: Memory, wanted: SessionFilter = WHOLE
) -> Project:
    if mount := silent_mount(location.root):
        loss = ReadError(mount, EvidenceLost.MOUNT, why_silent(mount))
        return Project(location, hidden=True, read_errors=(loss,), seen=memory.seen)
    return _Look(snapshot, location, memory, wanted).project()


class _Look:
    """Gathers the facts about one project, at one moment."""

    def __init__(
        self, snapshot: Snapshot, location: Location, memory: Memory, wanted: SessionFilter
    ) -> None:
        self._snapshot = snapshot
        self._runner = snapshot.omc_runner
        self._settings = settings = snapshot.settings
        self._location = location
        self._latest_usable = snapshot.now + settings.clock_skew_tolerance
        self._scanner = Scanner(snapshot.cache, settings.max_state_file_bytes)
        self._state = StateFolder(self._scanner, location.root, self._runner.reachable, wanted)
        self._signs: dict[str, list[LastActive]] = defaultdict(list)
        self._is_hidden = self._runner.is_hidden
        self._known_files = KnownFiles(memory.seen, snapshot.now, settings.lost_evidence_limit)
        self._with_lost_transcript: set[str] = set()
        self._old_bytes: dict[str, int] = {}
        self._denied_files: dict[str, str] = {}

    def project(self) -> Project:
        state = self._state
        modes = [*filter(None, map(self._mode, state.modes)), *filter(None, [self._swarm()])]
        self._note_agents_starts()
        leaders = {team.leader for team in state.teams}
        named = {*state.sessions, *self._signs, *leaders, *(t.session_id for t in state.tracking)}
        session_ids = set(filter(None, named))
        processes = self._processes(session_ids, modes)
        with_process = {process.session_id for process in processes}
        session_ids |= with_process
        modes = [self._with_progress(mode, processes) for mode in modes]
        agents = self._agents(session_ids, processes)
        possible_sessions = {possible for agent in agents for possible in agent.possible_sessions}
        with_work = possible_sessions.union(filter(None, (mode.owner for mode in modes)))
        for session_id in with_work:
            path = self._snapshot.sessions.transcript_of(session_id)
            if self._is_lost(f"session {session_id}", path):
                self._with_lost_transcript.add(session_id)
        in_use = with_work | with_process | leaders
        live = tuple(process for process in processes if process.probe is Probe.RUNNING)
        unknown: tuple[Process, ...] = ()
        if modes or agents:
            unknown = self._snapshot.unknown_processes.at(self._location, or_beneath=True)
        sessions = {
            each: self._session(each, each in in_use, live, unknown)
            for each in sorted(session_ids | possible_sessions)
        }
        tracked = self._tracked(sessions.values())
        return Project(
            location=self._location,
            sessions=sessions,
            processes=processes,
            unknown_processes=unknown,
            hidden=self._is_hidden,
            agents=tuple(agents),
            modes=tuple(modes),
            teams=tuple(state.teams),
            invalid_modes=tuple(state.invalid_modes),
            broken_locks=tuple(state.broken_locks),
            secrets=tuple(dict.fromkeys(self._scanner.secrets)),
            read_errors=tuple(dict.fromkeys(self._scanner.read_errors)),
            workflows=tuple((m.file, m.owner) for m in state.modes if m.is_workflow),
            old_bytes=self._old_bytes,
            denied_files=self._denied_files,
            loose_files=tuple(state.loose_files),
            tracked=tracked,
            seen=self._known_files.seen,
            inactive=state.inactive,
            signatures=state.signatures,
        )

    def _note_agents_starts(self) -> None:
        """Count the start of a session's newest agent as a sign that the session was alive."""
        for tracking in self._state.tracking:
            starts = [at for at in tracking.content.starts if at <= self._latest_usable]
            if tracking.session_id and starts:
                self._signs[tracking.session_id].append(LastActive(max(starts), "an agent's start"))

    def _usable(
        self, signs: Sequence[LastActive], file: StateFile | None = None
    ) -> tuple[LastActive, ...]:
        """Drop signs of life that are dated in the future. If none is left, use `file`'s mtime."""
        usable = tuple(sign for sign in signs if sign.at <= self._latest_usable)
        if usable or file is None or file.modified_at > self._latest_usable:
            return usable
        return (LastActive(file.modified_at, "the file's mtime, for want of a usable time"),)

    def _processes(self, session_ids: set[str], modes: list[Mode]) -> tuple[Process, ...]:
        # A mode or tracking file that names no session may belong to any process in or beneath the
        # project, so all of those count.
        is_unowned = any(mode.owner is None for mode in modes) or any(
            tracking.session_id is None for tracking in self._state.tracking
        )
        here = self._snapshot.registered.at(self._location, or_beneath=is_unowned)
        named = [p for sid in session_ids for p in self._runner.processes.get(sid, ())]
        return tuple(dict.fromkeys([*here, *named]))

    def _mode(self, found: ModeFile) -> Mode | None:
        content, owner = found.content, found.owner
        signs = self._usable(content.signs, found.file if content.active else None)
        if owner:
            self._signs[owner] += [
                LastActive(at, f"{found.name}: {source}") for at, source, _ in signs
            ]
        if not content.active:
            return None
        return Mode(
            found.name,
            found.file.path,
            owner,
            signs,
            content.counter,
            linked=content.linked,
            record=content.record,
            is_copy=self._is_copy(found),
        )

    def _is_copy(self, found: ModeFile) -> bool:
        """Whether a mode file is ultrapower's copy, in the home folder, of another project's mode.

        It is not if a session that keeps its state in the home folder may own it.
        """
        location, snapshot = self._location, self._snapshot
        is_flat = os.path.dirname(found.file.path) == state_folder(location.root)
        if location.path != snapshot.places.roots.home or not is_flat:
            return False
        own = snapshot.registered.at(location, or_beneath=False)
        return not any(found.owner in (None, process.session_id) for process in own)

    def _with_progress(self, mode: Mode, processes: tuple[Process, ...]) -> Mode:
        if mode.counter is None or mode.is_copy:
            return mode
        live = {p.session_id for p in processes if p.probe is Probe.RUNNING}
        drivers = (
            self._snapshot.sessions[each] for each in ([mode.owner] if mode.owner else sorted(live))
        )
        found = {each.id: progress for each in drivers if (progress := _progress_of(each))}
        if not found:
            return mode
        # A mode that names no session belongs to the one whose stops the Stop hook blocks most.
        driver = max(found, key=lambda session_id: found[session_id].blocked_stops)
        if not mode.owner and len(live) > 1 and not found[driver].blocked_stops:
            return mode
        return mode._replace(progress=found[driver], driver=driver)

    def _swarm(self) -> Mode | None:
        if (swarm := self._state.read_swarm()) is None:
            return None
        files, signs = swarm
        return Mode("swarm", files[0].path, signs=self._usable(signs, files[0]), swarm_files=files)

    def _agents(self, session_ids: set[str], processes: tuple[Process, ...]) -> list[Agent]:
        search = self._runner.agent_search(self._location, session_ids)
        self._is_hidden |= search.is_hidden
        agents = list(self._found_agents(search, processes))
        self._scanner.read_errors += search.read_errors
        return agents

    def _found_agents(self, search: AgentSearch, processes: tuple[Process, ...]) -> Iterator[Agent]:
        running = [(t, agent) for t in self._state.tracking for agent in t.content.running]
        if not running:
            return
        starts = (min(agent.signs).at if agent.signs else UNDATED for _, agent in running)
        since = min(*starts, self._snapshot.now) - self._settings.session_memory
        holders = search.find({agent.id for _, agent in running}, since)
        for tracking, found in running:
            named = (tracking.session_id, *holders.get(found.id, ()))
            agent = Agent(
                found.id,
                found.type,
                tracking.file.path,
                self._usable(found.signs, tracking.file),
                self._possible_sessions(named, processes),
                record=found.record,
            )
            agent, path, size = search.examine(agent)
            if self._is_lost(f"agent {agent.id}", path, size, agent):
                agent = agent._replace(hidden=True)
            if agent.signs:
                newest = max(agent.signs)
                for possible in agent.possible_sessions:
                    self._signs[possible].append(newest._replace(source=f"agent {agent.id}"))
            yield agent

    def _is_lost(
        self, key: str, path: str | None, size: int = 0, agent: Agent | None = None
    ) -> bool:
        """Whether a transcript has gone or shrunk since the last sweep.

        The loss is reported too, unless a whole folder's loss or a read error already covers it.
        """
        known_files = self._known_files
        loss = known_files.sees(key, path, size) if path else known_files.misses(key)
        if loss is None:
            return False
        last = agent.last_activity if agent else None
        is_growing = path and last and self._snapshot.now - last <= self._settings.grace
        if not (self._is_hidden or (agent and agent.hidden) or is_growing):
            gone = takewhile(lambda place: not os.path.lexists(place), ancestors(loss.path))
            self._scanner.read_errors.append(loss._replace(path=[loss.path, *gone][-1]))
        return not is_growing

    def _tracked(self, sessions: Iterable[Session]) -> frozenset[str] | None:
        """The state files that git tracks, or None if git fails. Git runs only before pruning."""
        state, oldest = self._state, self._snapshot.now - self._settings.prune_age
        times = [session.silent_since for session in sessions if session.old_files]
        times += [file.modified_at for file in state.loose_files]
        if not state.broken_locks and not any(at and at < oldest for at in times):
            return frozenset()
        folder = state_folder(self._location.root)
        try:
            return tracked_files(folder, self._snapshot.cache)
        except Failure as failure:
            detail = f"is not tidied, since git cannot say what it tracks: {failure}"
            self._scanner.note(
                f"{self._location.path}/.git", StateUnreadable.IO_ERROR, detail, None
            )
            return None

    def _possible_sessions(
        self, named: Iterable[str | None], processes: tuple[Process, ...]
    ) -> tuple[str, ...]:
        """The sessions that may be running an agent, given those in whose folders it has files."""
        possible_sessions = list(filter(None, named))
        # After /clear, a process goes on under a new session id and its agents keep running. So an
        # agent of a cleared session may belong to any process that began before the /clear.
        for possible in set(possible_sessions) if processes else ():
            if possible in self._runner.processes:
                continue
            ending = self._state.read_end_summary(possible)
            if ending and ending.cleared and ending.at:
                possible_sessions += [
                    process.session_id for process in processes if process.began_before(ending.at)
                ]
        return tuple(dict.fromkeys(possible_sessions))

    def _session(
        self,
        session_id: str,
        is_in_use: bool,
        live: tuple[Process, ...],
        unknown_processes: tuple[Process, ...],
    ) -> Session:
        """A session, with the signs of life and old files that this project's state adds."""
        files, sessions = self._state.sessions[session_id], self._snapshot.sessions
        signs = self._signs[session_id]
        signs += [
            LastActive(at, path.rpartition("/")[2], path)
            for path, at in files.hook_files
            if at <= self._latest_usable
        ]
        if is_in_use:
            known = sessions[session_id]
        elif signs and self._is_young(max(signs).at):
            # The session's files are too young to prune, so its transcripts need not be read.
            known = Session(session_id)
        else:
            known = sessions.dated(session_id)
        self._scanner.read_errors += known.read_errors
        ending = self._state.read_end_summary(session_id)
        ended_at = ending.at if ending else None
        session = known._replace(
            signs=(*signs, *known.signs),
            hidden=known.hidden or self._is_hidden or session_id in self._with_lost_transcript,
            ended_at=ended_at if ended_at and ended_at <= self._latest_usable else None,
            old_files=(*files.finished_files, *files.hook_files),
            possible_processes=live,
            unknown_processes=unknown_processes,
        )
        return (
            session if self._is_young(session.silent_since) else self._with_all_old_files(session)
        )

    def _is_young(self, since: datetime | None) -> bool:
        return since is not None and self._snapshot.now - since <= self._settings.prune_age

    def _with_all_old_files(self, session: Session) -> Session:
        """Add the files of OMC's session-end job. They are many, so are listed only when old."""
        old_files = (*session.old_files, *self._state.finished_end_job(session.id))
        self._old_bytes[session.id] = total_size(old_files)
        if denied := next((file.path for file in old_files if not may_take_away(file)), None):
            self._denied_files[session.id] = denied
        return session._replace(old_files=old_files)


def _progress_of(session: Session) -> Progress | None:
    """What has happened since a session's last successful call. None without a transcript."""
    if (main := session.main) is None:
        return None
    failure = max(
        reversed(list(main.setbacks.failures.values())), key=lambda each: each.times, default=None
    )
    # If the last success has no timestamp, use the time at which its transcript was written.
    successes = {
        thread.path: thread.written_at
        if thread.setbacks.last_success == UNDATED
        else thread.setbacks.last_success
        for thread in session.threads
        if thread.setbacks.last_success
    }
    last = max(successes.values(), default=None)
    blocked_stops = main.setbacks.blocked_stops if last == successes.get(main.path) else 0
    if failure is None or failure.times == 1:
        return Progress(last, blocked_stops)
    text = quote_error(Quote(main.path, failure.offset, failure.call_id))
    return Progress(last, blocked_stops, failure.summary, text)
