"""Reads a project's `.omc/state`, where files lie at the top or in a folder for each session."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from zlib import crc32

from omcd import __version__
from omcd.base.paths import is_within
from omcd.host.reading import modified_at, signature
from omcd.host.values import is_safe_name
from omcd.model.events import StateUnreadable
from omcd.model.facts import Account, LastActive, StateFile, Team, own_team_name
from omcd.model.subjects import WHOLE, SessionFilter
from omcd.omc import names, records
from omcd.omc.locks import is_broken_mode_lock
from omcd.omc.records import EndSummary, ModeState, Tracking
from omcd.omc.scanner import Child, Scanner
from omcd.omc.teams import read_named_team, read_teams

# Deep enough for runs/<job>/<action>/<attempt>/<nonce>/result.json.
_END_JOB_DEPTH = 4
_SESSION_DEPTH = 2
_VERSION = crc32(__version__.encode())
# Stand-in names for a session's end job and replay log, which lie outside its folder.
_END_JOB, _REPLAY = "/end job", "/replay"


class TrackingFile(NamedTuple):
    file: StateFile
    session_id: str | None
    content: Tracking


class ModeFile(NamedTuple):
    file: StateFile
    name: str
    owner: str | None
    content: ModeState

    @property
    def is_workflow(self) -> bool:
        return self.name == "autopilot" and self.content.is_workflow


@dataclass(slots=True)
class SessionFiles:
    """What lies in the state folder for one session."""

    hook_files: list[StateFile] = field(default_factory=list)  # A write shows that it lives.
    finished_files: list[StateFile] = field(default_factory=list)
    end_job: tuple[str, os.stat_result] | None = None


def find_mode_files(scanner: Scanner, root: str) -> tuple[StateFile, ...]:
    """The mode files in a state folder, by their names. Nothing is opened."""
    folder = names.state_folder(root)
    return tuple(
        StateFile(path, modified_at(status))
        for path, status in scanner.walk(folder, scanner.status(folder), _SESSION_DEPTH)
        if os.path.basename(path) in names.MODE_OF_FILE
    )


def session_ids_in(scanner: Scanner, root: str) -> set[str]:
    """The sessions that have state, found without opening their files."""
    state = StateFolder(scanner, root, (), SessionFilter(only=()))
    folder = names.state_folder(root)
    named = [
        *scanner.names(f"{folder}/sessions"),
        *map(names.owner_of_replay, scanner.names(folder)),
    ]
    return set(filter(is_safe_name, [*named, *(mode.owner for mode in state.modes)]))


def _signature(files: Iterable[Child]) -> int:
    """A hash that changes with these files, and with omcd's version, whose rules may differ."""
    return hash((_VERSION, *(signature(status) for _, _, status in files)))


class StateFolder:
    """The content of `<root>/state`. What could not be read is in `scanner.read_errors`."""

    def __init__(
        self,
        scanner: Scanner,
        root: str,
        accounts: Sequence[Account],
        wanted: SessionFilter = WHOLE,
    ) -> None:
        self._wanted = wanted
        self.scanner = scanner
        self.root = root
        self.tracking: list[TrackingFile] = []
        self.modes: list[ModeFile] = []
        self.teams: list[Team] = []
        self.invalid_modes: list[StateFile] = []
        self.broken_locks: list[StateFile] = []
        self.loose_files: list[StateFile] = []
        self.sessions: dict[str, SessionFiles] = defaultdict(SessionFiles)
        self.signatures: dict[str, int] = {}  # Of each session read, unless it has a lock file.
        self.inactive = {k: v for k, v in wanted.inactive.items() if not wanted.must_check(k)}
        self._swarm: dict[str, os.stat_result] = {}
        self._folder = names.state_folder(root)
        self._unread: dict[str, list[Child]] = defaultdict(list)
        for name, path, status in scanner.children(
            self._folder, self._folder_status(), self._is_wanted_at_top
        ):
            self._read_top_level(name, path, status)
        for session_id, files in self._unread.items():
            self._read_session(session_id, files)
        self._add_named_teams(accounts)

    def _is_wanted_at_top(self, name: str) -> bool:
        owner = names.owner_of_replay(name)
        return owner is None or self._wanted.must_check(owner)

    def _folder_status(self) -> os.stat_result | None:
        status = self.scanner.status(self._folder)
        if status and stat.S_ISLNK(status.st_mode):
            target = os.path.realpath(self._folder)
            if is_within(target, self.root):
                return self.scanner.status(target)
        return status

    def _read_top_level(self, name: str, path: str, status: os.stat_result) -> None:
        if name == "sessions":
            self._list_sessions(path, status)
        elif name == "team":
            self.teams += read_teams(self.scanner, path, status)
        elif name == "session-end-jobs":
            self._list_end_jobs(path, status)
        elif name in names.SWARM_FILES:
            self._swarm[name] = status
        elif owner := names.owner_of_replay(name):
            if is_safe_name(owner) and stat.S_ISREG(status.st_mode):
                self._unread[owner].append((_REPLAY, path, status))
        else:
            self._read_file(name, path, status, None)

    def _list_end_jobs(self, folder: str, status: os.stat_result) -> None:
        def is_wanted(name: str) -> bool:
            return name.endswith(".json") and self._wanted.must_check(name.removesuffix(".json"))

        for name, path, job in self.scanner.children(folder, status, is_wanted):
            session_id = name.removesuffix(".json")
            if session_id != "discovery" and is_safe_name(session_id):
                self._unread[session_id].append((_END_JOB, path, job))

    def _list_sessions(self, folder: str, status: os.stat_result) -> None:
        for name, path, session in self.scanner.children(folder, status, self._wanted.must_check):
            if stat.S_ISREG(session.st_mode):
                continue
            if is_safe_name(name):
                self._unread[name] += self.scanner.children(path, session)
            else:
                self.scanner.note(path, StateUnreadable.WRONG_SHAPE, "is not a session id", session)

    def _read_session(self, session_id: str, files: Sequence[Child]) -> None:
        current, known = _signature(files), self._wanted.inactive.get(session_id)
        if known and known.signature == current:
            self.inactive[session_id] = known
            return
        # A session with a lock is never skipped: the holder may die without any file changing.
        if not any(names.is_lock(name) for name, _, _ in files):
            self.signatures[session_id] = current
        for name, path, status in files:
            if name == _END_JOB:
                self.sessions[session_id].end_job = path, status
            elif name == _REPLAY:
                self.sessions[session_id].hook_files.append(StateFile(path, modified_at(status)))
            else:
                self._read_file(name, path, status, session_id)

    def _read_file(
        self, name: str, path: str, status: os.stat_result, session_id: str | None
    ) -> None:
        file = StateFile(path, modified_at(status))
        if name in (names.SESSION_TRACKING, names.FLAT_TRACKING):
            self._read_tracking(file, status, session_id)
        elif mode := names.MODE_OF_FILE.get(name):
            self._read_mode(file, status, mode, session_id)
        elif name in names.BOOKKEEPING or name in names.FLAT_BOOKKEEPING:
            self.scanner.check_for_secrets(path, status)
            if session_id and stat.S_ISREG(status.st_mode):
                # A cancel signal may be omcd's own, so its mtime must not count as activity.
                files = self.sessions[session_id]
                is_signal = name == names.CANCEL_SIGNAL
                (files.finished_files if is_signal else files.hook_files).append(file)
            elif name in names.FLAT_BOOKKEEPING and stat.S_ISREG(status.st_mode):
                self.loose_files.append(file)
        elif name.endswith(names.STATE_SUFFIX):
            if self.scanner.load(path, status, records.says_active, needed=False):
                self.invalid_modes.append(file)
        elif name.removesuffix(names.MODE_LOCK_SUFFIX) in names.MODE_OF_FILE:
            if is_broken_mode_lock(path):
                self.broken_locks.append(file)
        else:
            self.scanner.check_for_secrets(path, status)

    def _read_tracking(
        self, file: StateFile, status: os.stat_result, session_id: str | None
    ) -> None:
        tracking = self.scanner.load(file.path, status, records.as_tracking)
        if tracking is None:
            return
        self.tracking.append(TrackingFile(file, session_id, tracking))
        if tracking.misshapen:
            detail = f"has agent records of the wrong shape ({tracking.misshapen})"
            self.scanner.note(file.path, StateUnreadable.WRONG_RECORD, detail, status)
        elif session_id and not tracking.running:
            self.sessions[session_id].finished_files.append(file)

    def _read_mode(
        self, file: StateFile, status: os.stat_result, name: str, session_id: str | None
    ) -> None:
        mode = self.scanner.load(file.path, status, records.as_mode)
        if mode is None:
            return
        owner = mode.owner or session_id
        self.modes.append(ModeFile(file, name, owner, mode))
        if owner and not mode.active:
            self.sessions[owner].finished_files.append(file)

    def _add_named_teams(self, accounts: Sequence[Account]) -> None:
        """Give teams the leaders that modes name, and read those whose tasks Claude Code keeps."""
        leaders = {
            mode.content.team_name: mode.owner
            for mode in sorted(self.modes, key=lambda mode: mode.content.active)
            # Leave out Claude Code's own team, which the session's rules judge.
            if mode.content.team_name and mode.content.team_name != own_team_name(mode.owner or "")
        }
        with_tasks = {team.name for team in self.teams if team.tasks}
        elsewhere = (
            read_named_team(self.scanner, accounts, n) for n in sorted(leaders.keys() - with_tasks)
        )
        self.teams = [
            team._replace(leader=team.leader or leaders.get(team.name))
            for team in (*self.teams, *filter(None, elsewhere))
        ]

    def read_swarm(self) -> tuple[tuple[StateFile, ...], list[LastActive]] | None:
        """An active swarm's files and times. Its database is not opened, since that would write."""
        errors_before = len(self.scanner.read_errors)
        is_active = names.SWARM_MARKER in self._swarm or names.SWARM_DATABASES[0] in self._swarm
        files: list[StateFile] = []
        signs: list[LastActive] = []
        for name, status in self._swarm.items():
            file = StateFile(f"{self._folder}/{name}", modified_at(status))
            files.append(file)
            if name in (names.SWARM_MARKER, names.SWARM_SUMMARY):
                if content := self.scanner.load(file.path, status, records.as_swarm_file):
                    is_active = is_active or content[0]
                    signs += content[1]
            elif self.scanner.is_regular(file.path, status) and name in names.SWARM_DATABASES:
                signs.append(LastActive(file.modified_at, name, file.path))
        if not is_active or len(self.scanner.read_errors) > errors_before:
            return None
        return tuple(sorted(files, key=lambda f: not f.path.endswith(names.SWARM_MARKER))), signs

    @cached_property
    def _summaries(self) -> frozenset[str]:
        return frozenset(self.scanner.names(f"{self.root}/sessions"))

    def read_end_summary(self, session_id: str) -> EndSummary | None:
        if f"{session_id}.json" not in self._summaries:
            return None
        path = f"{self.root}/sessions/{session_id}.json"
        if (status := self.scanner.status(path)) is None:
            return None
        return self.scanner.load(path, status, records.as_end_summary)

    def finished_end_job(self, session_id: str) -> Iterator[StateFile]:
        """The files of the job that OMC runs when a session ends, once that job is complete."""
        job = self.sessions[session_id].end_job
        job_id = self.scanner.load(*job, records.as_finished_job, needed=False) if job else None
        if job is None or job_id is None:
            return
        yield StateFile(job[0], modified_at(job[1]))
        runs = f"{os.path.dirname(job[0])}/runs"
        if job_id and not os.path.islink(runs):
            folder = f"{runs}/{job_id}"
            for path, status in self.scanner.walk(
                folder, self.scanner.status(folder), _END_JOB_DEPTH
            ):
                if stat.S_ISREG(status.st_mode):
                    yield StateFile(path, modified_at(status))
