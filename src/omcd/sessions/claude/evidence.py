"""Evidence of life from Claude Code's folder, gathered for the sessions and agents asked about."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from omcd.config.settings import Settings
from omcd.host.caching import FileCache
from omcd.host.reading import Unreadable, modified_at
from omcd.model.events import StateUnreadable
from omcd.model.facts import Obstacle, Process, Progress, Sign
from omcd.model.memory import MachineMemory
from omcd.sessions.claude.index import AgentFiles, TranscriptIndex
from omcd.sessions.claude.losses import Losses
from omcd.sessions.claude.registry import Registry, read_registry, with_pauses, with_remembered
from omcd.sessions.claude.stats import Stats, read_stats
from omcd.sessions.claude.tail import Meta, read_meta, read_progress
from omcd.sessions.witness import Witness

T = TypeVar("T")


class Evidence:
    """Claude Code's folder at one moment. Methods that read further may raise Unreadable."""

    def __init__(
        self, cache: FileCache, settings: Settings, now: datetime, memory: MachineMemory
    ) -> None:
        self._cache = cache
        self._settings = settings
        self._now = now
        self._statuses: dict[str, os.stat_result | None] = {}
        self._is_memory_unreadable = memory.is_unreadable
        self.losses = Losses(Witness(memory.seen, now, settings.debris_age))
        self.is_reachable = self.losses.check_claude_folder()
        registry, self.stats = Registry((), ()), Stats({})
        if self.is_reachable:
            registry = read_registry(cache, settings.max_state_file_bytes)
            self.stats = read_stats(cache, settings.max_state_file_bytes)
        self.registry = with_pauses(with_remembered(registry, memory.processes), memory.pauses)
        self.processes: dict[str, list[Process]] = defaultdict(list)
        for process in self.registry.processes:
            self.processes[process.session_id].append(process)
        self.index = TranscriptIndex(cache, is_reachable=self.is_reachable)
        self.lost_folders = {
            name for name, loss in self.index.lost.items() if self.losses.note(*loss)
        }

    @property
    def obstacles(self) -> tuple[Obstacle, ...]:
        others = (self.index.obstacle, self.stats.obstacle)
        return (*self.registry.obstacles, *filter(None, others))

    @property
    def is_hidden(self) -> bool:
        """Whether any session at all may be alive without our seeing it."""
        stats = self.stats.obstacle
        is_denied = stats is not None and stats.reason is StateUnreadable.DENIED
        is_lost = self.losses.hides_every_session or self._is_memory_unreadable
        return bool(self.registry.obstacles or self.index.obstacle or is_denied or is_lost)

    def status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            self._statuses[path] = self._cache.status(path)
        return self._statuses[path]

    def load(self, path: str | None, read: Callable[..., T], *extra: Any) -> T | None:
        if path and (status := self.status(path)):
            with suppress(FileNotFoundError):
                return self._cache.load(path, status, read, *extra)
        return None

    def newest(self, paths: Iterable[str | None], source: str) -> list[Sign]:
        """The sign of the file that was written last, if there is one."""
        newest: tuple[os.stat_result, str] | None = None
        for path in paths:
            status = self.status(path) if path else None
            if path and status and (newest is None or status.st_mtime > newest[0].st_mtime):
                newest = status, path
        if newest is None:
            return []
        at = modified_at(newest[0])
        if at - self._now > self._settings.clock_skew_tolerance:
            # A file server's clock that runs ahead must not make a busy agent look silent.
            return [Sign(self._now, f"{source}, dated in the future")]
        return [Sign(at, source, newest[1])]

    def session_signs(self, session_id: str) -> list[Sign]:
        signs = []
        if self.index.folders_of(session_id):
            signs += self.newest(self.index.main_transcripts(session_id), "transcript")
            signs += self.newest(self.index.agent_transcripts(session_id), "subagent transcript")
        at = self.stats.last_tool_call.get(session_id)
        if at and at - self._now <= self._settings.clock_skew_tolerance:
            signs.append(Sign(at, "tool call in .session-stats.json"))
        return signs

    def main_transcript(self, session_id: str) -> str | None:
        """The one that was written last, if it has been moved from folder to folder."""
        paths = self.index.main_transcripts(session_id)
        return max(paths, key=lambda p: ((s := self.status(p)) and s.st_mtime) or 0, default=None)

    def meta(self, files: AgentFiles) -> Meta:
        try:
            return self.load(files.meta, read_meta, self._settings.max_state_file_bytes) or Meta()
        except Unreadable as problem:
            if problem.reason is StateUnreadable.DENIED:
                raise
            return Meta()

    def progress(self, session_id: str) -> Progress | None:
        """What the session has achieved lately, or None if its transcript cannot be seen."""
        progress = self.load(self.main_transcript(session_id), read_progress)
        if progress is None:
            return None
        for path in self.index.agent_transcripts(session_id):
            for sign in self.newest([path], "subagent transcript"):
                if progress.last_success and sign.at <= progress.last_success:
                    continue
                theirs = self.load(path, read_progress)
                at = theirs.last_success if theirs else None
                if at and (progress.last_success is None or at > progress.last_success):
                    progress = progress._replace(last_success=at, blocked_stops=0)
        return progress
