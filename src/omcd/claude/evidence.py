"""Reads Claude Code's folders for what shows that its sessions and agents are alive."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from msgspec import Struct

from omcd.claude.index import AgentFiles, TranscriptIndex
from omcd.claude.registry import read_registry, with_remembered
from omcd.claude.teams import find_teammates, read_own_teams
from omcd.host.jsonl import Shape
from omcd.host.processes import with_tmux_server, with_tty
from omcd.host.reading import Unreadable, modified_at, read_object, status_of
from omcd.host.values import as_record, as_time
from omcd.model.events import StateUnreadable
from omcd.model.facts import DEFAULT_PROGRAM, Account, LastActive, Probe, Process, ReadError
from omcd.transcripts.program import Surroundings


def _read_stats(path: str, size_limit: int) -> dict[str, datetime]:
    """The time of each session's last tool call, from an account's `.session-stats.json`."""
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
    return _META.read(path, size_limit, follow=True)


class Evidence:
    """All accounts' folders at one moment. Methods that open more files may raise Unreadable."""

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
        self._stats_errors: list[ReadError] = []
        self._last_tool_calls = [self._stats_of(account) for account in self.reachable]
        self.index = TranscriptIndex(cache, self.reachable)
        self.teams = read_own_teams(cache, self.reachable, limit)
        mates = find_teammates(cache, self.teams, self.index) if settings.inspect_processes else ()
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
        self.read_errors = (*registry.read_errors, *self.index.read_errors, *self._stats_errors)

    def _stats_of(self, account: Account) -> Mapping[str, datetime]:
        path, status = f"{account.folder}/.session-stats.json", None
        try:
            if status := status_of(path):
                return self.cache.load(
                    path, status, _read_stats, self.settings.max_state_file_bytes
                )
        except FileNotFoundError:
            pass
        except Unreadable as problem:
            self._stats_errors.append(problem.read_error(status))
        return {}

    @property
    def is_hidden(self) -> bool:
        """Whether evidence is unreadable or lost, so that any session may be alive unseen."""
        unread = (error.reason for error in self._stats_errors)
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
        """The mtime of the newest of these files as a sign of life, in a list of one or none."""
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
        signs = self.newest(self.index.main_transcripts(session_id), "transcript")
        signs += self.newest(self.index.agent_transcripts(session_id), "subagent transcript")
        for times in self._last_tool_calls:
            at = times.get(session_id)
            if at and at - self.now <= self.settings.clock_skew_tolerance:
                signs.append(LastActive(at, "tool call in .session-stats.json"))
        return signs

    def main_transcript(self, session_id: str) -> str | None:
        """A session's transcript. If several project folders hold one, the one written last."""
        paths = self.index.main_transcripts(session_id)
        if len(paths) < 2:
            return next(iter(paths), None)
        return max(paths, key=lambda p: ((s := self.status(p)) and s.st_mtime) or 0)

    def meta(self, files: AgentFiles) -> Meta:
        try:
            return self.load(files.meta, _read_meta, self.settings.max_state_file_bytes) or Meta()
        except Unreadable as problem:
            if problem.reason is StateUnreadable.DENIED:
                raise
            return Meta()
