"""Joins a project's state with Claude Code's evidence into frozen facts."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from omcd.host.reading import Unreadable
from omcd.model.facts import Agent, Mode, Process, Project, Session, Sign, StateFile
from omcd.model.memory import Memory
from omcd.model.subjects import Location
from omcd.omc.quarantine import may_take_away, total_size
from omcd.omc.scanner import Scanner
from omcd.omc.state import ModeFile, StateFolder
from omcd.sessions.claude.evidence import Holding
from omcd.sweep.snapshot import Snapshot


def observe_project(
    snapshot: Snapshot, location: Location, memory: Memory, only: Collection[str] | None = None
) -> Project:
    return _Look(snapshot, location, memory, only).project()


class _Look:
    """One look at one project."""

    def __init__(
        self, snapshot: Snapshot, location: Location, memory: Memory, only: Collection[str] | None
    ) -> None:
        self._snapshot = snapshot
        self._evidence = snapshot.evidence
        self._settings = snapshot.settings
        self._location = location
        self._memory = memory
        self._latest_usable = snapshot.now + snapshot.settings.clock_skew_tolerance
        self._scanner = Scanner(snapshot.cache, snapshot.settings.max_state_file_bytes)
        self._state = StateFolder(self._scanner, location.root, only)
        self._signs: dict[str, list[Sign]] = defaultdict(list)
        self._is_hidden = self._evidence.is_hidden

    def project(self) -> Project:
        state = self._state
        swarm = self._swarm()
        modes = [*filter(None, map(self._mode, state.modes)), *filter(None, [swarm])]
        for tracking in state.tracking:
            starts = [at for at in tracking.content.starts if at <= self._latest_usable]
            if tracking.session_id and starts:
                self._signs[tracking.session_id].append(Sign(max(starts), "an agent's start"))
        named = {*state.sessions, *self._signs, *(t.session_id for t in state.tracking)}
        named.update(team.leader for team in state.teams)
        session_ids = set(filter(None, named))
        processes = self._processes(session_ids, modes)
        session_ids.update(process.session_id for process in processes)
        agents = self._agents(self._transcript_folders(session_ids), processes)
        session_ids.update(holder for agent in agents for holder in agent.holders)
        sessions = {session_id: self._session(session_id) for session_id in sorted(session_ids)}
        return Project(
            location=self._location,
            sessions=sessions,
            processes=processes,
            hidden=self._is_hidden,
            agents=tuple(agents),
            modes=tuple(modes),
            teams=tuple(state.teams),
            invalid_modes=tuple(state.invalid_modes),
            broken_locks=tuple(state.broken_locks),
            secrets=tuple(self._scanner.secrets),
            obstacles=tuple(dict.fromkeys(self._scanner.obstacles)),
        )

    def _usable(self, signs: Sequence[Sign], file: StateFile | None = None) -> tuple[Sign, ...]:
        """Drop times from the future. The mtime of `file` stands in if no time is left."""
        if signs and max(signs).at <= self._latest_usable:
            return tuple(signs)
        usable = tuple(sign for sign in signs if sign.at <= self._latest_usable)
        if usable or file is None or file.modified_at > self._latest_usable:
            return usable
        return (Sign(file.modified_at, "the file's mtime, for want of a usable time"),)

    def _processes(self, session_ids: set[str], modes: list[Mode]) -> tuple[Process, ...]:
        # What names no session is protected by any process that could have written it.
        is_unowned = any(mode.owner is None for mode in modes) or any(
            tracking.session_id is None for tracking in self._state.tracking
        )
        here = self._snapshot.processes_at(self._location, or_beneath=is_unowned)
        named = [p for sid in session_ids for p in self._evidence.processes.get(sid, ())]
        return tuple(dict.fromkeys([*here, *named]))

    def _transcript_folders(self, session_ids: set[str]) -> set[str]:
        index = self._evidence.index
        folders = index.folders_beneath({self._location.path, *self._location.checkouts})
        for name in folders.intersection(index.closed_folders):
            self._scanner.obstacles.append(index.closed_folders[name])
            self._is_hidden = True
        folders.difference_update(index.closed_folders)
        return folders.union(*map(index.folders_of, session_ids))

    def _mode(self, found: ModeFile) -> Mode | None:
        content, owner = found.content, found.owner
        signs = self._usable(content.signs, found.file if content.active else None)
        if owner:
            self._signs[owner] += [Sign(at, f"{found.name}: {source}") for at, source, _ in signs]
        if not content.active:
            return None
        mode = Mode(
            found.name,
            found.file.path,
            owner,
            signs,
            content.counter,
            linked=content.linked,
            record=content.record,
        )
        if owner and self._may_be_looping(mode):
            with suppress(Unreadable):
                return mode._replace(progress=self._evidence.progress(owner))
        return mode

    def _may_be_looping(self, mode: Mode) -> bool:
        if mode.counter is None:
            return False
        baseline = self._memory.baselines.get(mode.subject)
        has_risen = baseline is not None and mode.counter > baseline.counter
        return has_risen or mode.counter >= self._settings.loop_threshold or self._snapshot.thorough

    def _swarm(self) -> Mode | None:
        if (swarm := self._state.read_swarm()) is None:
            return None
        files, signs = swarm
        return Mode("swarm", files[0].path, signs=self._usable(signs, files[0]), swarm_files=files)

    def _agents(self, folders: set[str], processes: tuple[Process, ...]) -> list[Agent]:
        running = [(t, agent) for t in self._state.tracking for agent in t.content.running]
        if not running:
            return []
        holdings, obstacles = self._evidence.find_agents({a.id for _, a in running}, folders)
        self._scanner.obstacles += obstacles
        agents = []
        for tracking, found in running:
            held = holdings.get(found.id, [])
            agent = Agent(
                found.id,
                found.type,
                tracking.file.path,
                self._usable(found.signs, tracking.file),
                self._holders(tracking.session_id, held, processes),
                # Its files, or a newer copy, may lie in the folder that could not be listed.
                hidden=bool(obstacles),
                record=found.record,
            )
            try:
                if held:
                    agent = self._evidence.examine(agent, held, self._snapshot.thorough)
            except Unreadable as problem:
                self._scanner.obstacles.append(problem.obstacle())
                agent = agent._replace(hidden=True)
            if agent.signs:
                newest = max(agent.signs)
                for holder in agent.holders:
                    self._signs[holder].append(Sign(newest.at, f"agent {agent.id}", newest.path))
            agents.append(agent)
        return agents

    def _holders(
        self, folder_session: str | None, held: list[Holding], processes: tuple[Process, ...]
    ) -> tuple[str, ...]:
        if not held and not processes:
            return (folder_session,) if folder_session else ()
        holders = list(filter(None, (folder_session, *(holding.session_id for holding in held))))
        # After /clear the process lives on under a new id, whether or not it copies any file.
        for holder in set(holders) if processes else ():
            if holder in self._evidence.processes:
                continue
            ending = self._state.read_end_summary(holder)
            if ending and ending.cleared and ending.at:
                holders += [
                    process.session_id
                    for process in processes
                    if process.started_at is None or process.started_at <= ending.at
                ]
        return tuple(dict.fromkeys(holders))

    def _session(self, session_id: str) -> Session:
        files = self._state.sessions[session_id]
        signs, is_hidden = self._signs[session_id], False
        signs += [
            Sign(at, path.rpartition("/")[2], path)
            for path, at in files.hook_files
            if at <= self._latest_usable
        ]
        try:
            signs += self._evidence.session_signs(session_id)
        except Unreadable as problem:
            self._scanner.obstacles.append(problem.obstacle())
            is_hidden = True
        ending = self._state.read_end_summary(session_id)
        session = Session(
            session_id,
            tuple(signs),
            tuple(self._evidence.processes.get(session_id, ())),
            ending.at if ending and ending.at and ending.at <= self._latest_usable else None,
            is_hidden,
            (*files.spent_files, *files.hook_files),
        )
        since = session.silent_since
        is_recent = since and self._snapshot.now - since <= self._settings.prune_age
        return session if is_recent else self._with_all_old_files(session)

    def _with_all_old_files(self, session: Session) -> Session:
        """An end job is some thirty files, so this waits until the session could be tidied."""
        old_files = (*session.old_files, *self._state.finished_end_job(session.id))
        return session._replace(
            old_files=old_files,
            old_bytes=total_size(old_files),
            denied_file=next((f.path for f in old_files if not may_take_away(f)), None),
        )
