"""Evidence of life from Claude Code's folder, gathered for the sessions and agents asked about."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from omcd.claude.index import AgentFiles, TranscriptIndex, first_folder
from omcd.claude.naming import slug
from omcd.claude.registry import read_registry, with_remembered
from omcd.claude.teams import count_open_tasks, find_teammates, read_own_teams
from omcd.host.jsonl import Shape
from omcd.host.processes import with_tmux_server, with_tty
from omcd.host.reading import FileCache, Unreadable, modified_at, read_object, status_of
from omcd.host.values import as_record, as_time, is_safe_name
from omcd.model.events import StateUnreadable
from omcd.model.facts import (
    DEFAULT_PROGRAM,
    Account,
    LastActive,
    Probe,
    Process,
    ReadError,
    own_team_name,
)
from omcd.transcripts.program import Surroundings
from omcd.transcripts.session import Session


class Stats(NamedTuple):
    last_tool_call: Mapping[str, datetime]
    read_error: ReadError | None = None


def read_stats(cache: FileCache, account: Account, size_limit: int) -> Stats:
    path, status = f"{account.folder}/.session-stats.json", None
    try:
        status = status_of(path)
        return Stats(cache.load(path, status, _read_times, size_limit) if status else {})
    except FileNotFoundError:
        return Stats({})
    except Unreadable as problem:
        return Stats({}, problem.read_error(status))


def _read_times(path: str, size_limit: int) -> dict[str, datetime]:
    sessions = as_record(read_object(path, size_limit, follow=True).get("sessions"))
    return {
        session_id: moment
        for session_id, record in sessions.items()
        if (moment := as_time(as_record(record).get("updated_at")))
    }


T = TypeVar("T")


class Meta(Struct, frozen=True, rename="camel"):
    """What Claude Code notes beside an agent's transcript."""

    finished: bool = False
    success: bool | None = None
    parent_agent_id: str | None = None


_META = Shape(Meta)


def _read_meta(path: str, size_limit: int) -> Meta:
    return _META.convert(read_object(path, size_limit, follow=True))


class Evidence:
    """Every account's folder at one moment. Methods that read further may raise Unreadable."""

    def __init__(self, around: Surroundings, accounts: Sequence[Account]) -> None:
        settings, self.now, memory, cache, self.missing_files, transcripts, with_brake = around
        self.cache = cache
        self.settings = settings
        self.status = transcripts.status
        self.accounts = accounts
        self._is_memory_unreadable = memory.is_unreadable
        self.reachable = tuple(
            account
            for account in self.accounts
            if self.missing_files.check_account(
                account, was_in_use=account.folder not in memory.unused_accounts
            )
        )
        limit = settings.max_state_file_bytes
        registry = read_registry(cache, self.reachable, limit)
        self.stats = [read_stats(cache, account, limit) for account in self.reachable]
        self.index = TranscriptIndex(cache, self.reachable)
        self._teams = read_own_teams(cache, self.reachable, limit)
        mates = find_teammates(cache, self._teams, self.index) if settings.inspect_processes else ()
        registered = {each.pid for each in registry.processes if each.probe is Probe.RUNNING}
        found = (*registry.processes, *(mate for mate in mates if mate.pid not in registered))
        found = tuple(map(with_tty, found)) if settings.inspect_processes else found
        registry = registry._replace(processes=tuple(map(with_tmux_server, found)))
        registry = with_remembered(registry, memory.processes.get(DEFAULT_PROGRAM, ()))
        self.registry = registry._replace(processes=tuple(map(with_brake, registry.processes)))
        self.processes: dict[str, list[Process]] = defaultdict(list)
        for process in self.registry.processes:
            self.processes[process.session_id].append(process)
        self.lost_folders = {
            name for name, loss in self.index.lost.items() if self.missing_files.note(*loss)
        }

    @property
    def read_errors(self) -> tuple[ReadError, ...]:
        others = (stats.read_error for stats in self.stats)
        return (*self.registry.read_errors, *self.index.read_errors, *filter(None, others))

    @property
    def is_hidden(self) -> bool:
        """Whether any session at all may be alive without our seeing it."""
        unread = (stats.read_error.reason for stats in self.stats if stats.read_error)
        is_lost = self.missing_files.hides_every_session or self._is_memory_unreadable
        is_closed = bool(self.registry.read_errors or self.index.read_errors)
        return is_closed or is_lost or StateUnreadable.DENIED in unread

    def account_of(self, session_id: str) -> Account | None:
        """A session's account: that of its live process, or where it was last written."""
        processes = self.processes.get(session_id, ())
        live = (process.account for process in processes if process.probe is Probe.RUNNING)
        path = self.main_transcript(session_id)
        written = [path.rpartition("/")[0]] if path else self.index.folders_of(session_id)
        folders = (
            *live,
            *(each.rsplit("/", 2)[0] for each in written),
            *(p.account for p in processes),
        )
        return next((a for folder in folders for a in self.accounts if a.folder == folder), None)

    def load(self, path: str | None, read: Callable[..., T], *extra: Any) -> T | None:
        if path and (status := self.status(path)):
            with suppress(FileNotFoundError):
                return self.cache.load(path, status, read, *extra)
        return None

    def newest(self, paths: Iterable[str | None], source: str) -> list[LastActive]:
        """The sign of the file that was written last, if there is one."""
        newest: tuple[os.stat_result, str] | None = None
        for path in paths:
            status = self.status(path) if path else None
            if path and status and (newest is None or status.st_mtime > newest[0].st_mtime):
                newest = status, path
        if newest is None:
            return []
        at = modified_at(newest[0])
        if at - self.now > self.settings.clock_skew_tolerance:
            # A file server's clock that runs ahead must not make a busy agent look silent.
            return [LastActive(self.now, f"{source}, dated in the future")]
        return [LastActive(at, source, newest[1])]

    def session_signs(self, session_id: str) -> list[LastActive]:
        signs = []
        if self.index.folders_of(session_id):
            signs += self.newest(self.index.main_transcripts(session_id), "transcript")
            signs += self.newest(self.index.agent_transcripts(session_id), "subagent transcript")
        for stats in self.stats:
            at = stats.last_tool_call.get(session_id)
            if at and at - self.now <= self.settings.clock_skew_tolerance:
                signs.append(LastActive(at, "tool call in .session-stats.json"))
        return signs

    def main_transcript(self, session_id: str) -> str | None:
        """A session's transcript: the one written last, if it has been moved."""
        paths = self.index.main_transcripts(session_id)
        if len(paths) < 2:
            return next(iter(paths), None)
        return max(paths, key=lambda p: ((s := self.status(p)) and s.st_mtime) or 0)

    def folder_of(self, session_id: str) -> str | None:
        """Where a session began."""
        if given := next((p.cwd for p in self.processes.get(session_id, ()) if p.cwd), None):
            return given
        with suppress(Unreadable):
            path = self.main_transcript(session_id)
            return self.load(
                path or next(iter(self.index.agent_transcripts(session_id)), None), first_folder
            )
        return None

    @cached_property
    def written_at(self) -> dict[str, float]:
        """When each recent session last wrote. Its agents may write while its main thread waits."""
        index, times = self.index, dict[str, float]()
        for path, at in index.written_at.items():
            session_id = path.rpartition("/")[2].removesuffix(".jsonl")
            times[session_id] = max(at, times.get(session_id, 0))
        oldest = (self.now - self.settings.session_memory).timestamp()
        for listing in index.listings.values():
            for session_id in listing.subfolders:
                if times.get(session_id, oldest) >= oldest:
                    with suppress(Unreadable):
                        for sign in self.newest(index.agent_transcripts(session_id), ""):
                            times[session_id] = max(sign.at.timestamp(), times.get(session_id, 0))
        return times

    def neighbours(self, session_id: str, folder: str | None) -> tuple[Process, ...]:
        """The processes that may live, and began in the same folder as a session."""

        def names(session_id: str, folder: str | None) -> set[str]:
            folders = self.index.folders_of(session_id)
            return {slug(folder or ""), *(each.rpartition("/")[2] for each in folders)}

        own = names(session_id, folder)
        return tuple(
            process
            for process in self.registry.processes
            if process.probe is not Probe.GONE
            and (process.cwd is None or not own.isdisjoint(names(process.session_id, process.cwd)))
        )

    def team_of(self, session: Session) -> str:
        """Its team's name, which stays when /clear gives a session a new id."""
        pids = {process.pid for process in session.running}
        led = (team.name for team in self._teams if team.leader in pids)
        return next(led, own_team_name(session.id))

    def is_in_team(self, teammate: str) -> bool:
        return any(teammate in team.panes for team in self._teams)

    def open_tasks(self, session: Session) -> int | None:
        """The open tasks in a session's own list and its team's, if either is on disk."""
        if not (session.account and session.account in self.reachable and is_safe_name(session.id)):
            return None
        folders = (f"{session.account.tasks}/{n}" for n in (session.id, self.team_of(session)))
        return count_open_tasks(self.cache, folders, self.settings.max_state_file_bytes)

    def meta(self, files: AgentFiles) -> Meta:
        try:
            return self.load(files.meta, _read_meta, self.settings.max_state_file_bytes) or Meta()
        except Unreadable as problem:
            if problem.reason is StateUnreadable.DENIED:
                raise
            return Meta()
