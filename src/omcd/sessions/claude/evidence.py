"""Evidence of life from Claude Code's folder, gathered for the sessions and agents asked about."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from omcd.config.settings import Settings
from omcd.host.caching import FileCache
from omcd.host.reading import Unreadable, modified_at
from omcd.model.events import StateUnreadable
from omcd.model.facts import Agent, Obstacle, Process, Progress, Sign
from omcd.sessions.claude.index import AgentFiles, TranscriptIndex
from omcd.sessions.claude.registry import read_registry
from omcd.sessions.claude.stats import read_stats
from omcd.sessions.claude.tail import Meta, read_ending, read_meta, read_progress

T = TypeVar("T")
# For each agent's id, the ids and transcripts of those that it spawned.
_Family = Mapping[str, list[tuple[str, str | None]]]


class Holding(NamedTuple):
    """An agent's files in one session's folder. The oldest layout names no session."""

    session_id: str | None
    folder: str
    files: AgentFiles


class Evidence:
    """Claude Code's folder at one moment. Methods that read further may raise Unreadable."""

    def __init__(self, cache: FileCache, settings: Settings, now: datetime) -> None:
        self._cache = cache
        self._settings = settings
        self._now = now
        self._statuses: dict[str, os.stat_result | None] = {}
        self._families: dict[tuple[str, str], _Family] = {}
        self.registry = read_registry(cache, settings.max_state_file_bytes)
        self.processes: dict[str, list[Process]] = defaultdict(list)
        for process in self.registry.processes:
            self.processes[process.session_id].append(process)
        self.stats = read_stats(cache, settings.max_state_file_bytes)

    @cached_property
    def index(self) -> TranscriptIndex:
        return TranscriptIndex(self._cache)

    @property
    def obstacles(self) -> tuple[Obstacle, ...]:
        others = (self.index.obstacle, self.stats.obstacle)
        return (*self.registry.obstacles, *filter(None, others))

    @property
    def is_hidden(self) -> bool:
        """Whether any session at all may be alive without our seeing it."""
        stats = self.stats.obstacle
        is_denied = stats is not None and stats.reason is StateUnreadable.DENIED
        return bool(self.registry.obstacles or self.index.obstacle or is_denied)

    def _status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            self._statuses[path] = self._cache.status(path)
        return self._statuses[path]

    def _load(self, path: str | None, read: Callable[..., T], *extra: Any) -> T | None:
        if path and (status := self._status(path)):
            with suppress(FileNotFoundError):
                return self._cache.load(path, status, read, *extra)
        return None

    def _newest(self, paths: Iterable[str | None], source: str) -> list[Sign]:
        """The sign of the file that was written last, if there is one."""
        newest: tuple[os.stat_result, str] | None = None
        for path in paths:
            status = self._status(path) if path else None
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
            signs += self._newest(self.index.main_transcripts(session_id), "transcript")
            signs += self._newest(self.index.agent_transcripts(session_id), "subagent transcript")
        at = self.stats.last_tool_call.get(session_id)
        if at and at - self._now <= self._settings.clock_skew_tolerance:
            signs.append(Sign(at, "tool call in .session-stats.json"))
        return signs

    def find_agents(
        self, agent_ids: Collection[str], folders: Iterable[str]
    ) -> tuple[dict[str, list[Holding]], list[Obstacle]]:
        """Find agents by id, since /clear hands a background agent to another session."""
        holdings: dict[str, list[Holding]] = defaultdict(list)
        obstacles = []
        for folder in folders:
            listing = self.index.listings[folder]
            for session_id in (None, *listing.subfolders):
                try:
                    held = (
                        self.index.agents_of(folder, session_id) if session_id else listing.agents
                    )
                except Unreadable as problem:
                    obstacles.append(problem.obstacle())
                    continue
                for agent_id, files in held.items():
                    if agent_id in agent_ids:
                        holdings[agent_id].append(Holding(session_id, folder, files))
        return holdings, obstacles

    def examine(self, agent: Agent, holdings: list[Holding], thorough: bool) -> Agent:
        """Add what an agent's files show. Their content is read only once it has gone quiet."""
        own = self._newest([holding.files.transcript for holding in holdings], "its transcript")
        signs = (*agent.signs, *own)
        if not thorough and self._is_fresh(signs):
            return agent._replace(signs=signs)
        spawned = self._newest(self._descendants(agent.id, holdings), "an agent that it spawned")
        signs += tuple(spawned)
        if not thorough and self._is_fresh(spawned):
            return agent._replace(signs=signs)
        ending = self._load(own[0].path if own else None, read_ending)
        metas = [(h.files.meta, self._meta(h.files)) for h in holdings if h.files.meta]
        finished = self._newest([path for path, meta in metas if meta.finished], "meta")
        pending_tool = ending.pending_tool if ending else None
        # An agent that was sent more work after it finished keeps its old mark.
        is_resumed = pending_tool and finished and own[0].at - finished[0].at > self._settings.grace
        return agent._replace(
            signs=signs,
            finished=bool(finished) and not is_resumed,
            ended_badly=bool(ending and ending.api_error) or any(m.failed for _, m in metas),
            pending_tool=pending_tool,
        )

    def _is_fresh(self, signs: Collection[Sign]) -> bool:
        return bool(signs) and self._now - max(signs).at <= self._settings.grace

    def _meta(self, files: AgentFiles) -> Meta:
        try:
            return self._load(files.meta, read_meta, self._settings.max_state_file_bytes) or Meta()
        except Unreadable as problem:
            if problem.reason is StateUnreadable.DENIED:
                raise
            return Meta()

    def _family(self, folder: str, session_id: str) -> _Family:
        if (folder, session_id) not in self._families:
            children = defaultdict(list)
            for child_id, files in self.index.agents_of(folder, session_id).items():
                if files.meta and (parent_id := self._meta(files).parent_id):
                    children[parent_id].append((child_id, files.transcript))
            self._families[folder, session_id] = children
        return self._families[folder, session_id]

    def _descendants(self, agent_id: str, holdings: list[Holding]) -> list[str | None]:
        """The transcripts of the agents that it spawned, however indirectly."""
        families = [self._family(h.folder, h.session_id) for h in holdings if h.session_id]
        transcripts, parents, seen = [], [agent_id], {agent_id}
        for parent_id in parents:
            for family in families:
                for child_id, transcript in family.get(parent_id, ()):
                    transcripts.append(transcript)
                    if child_id not in seen:
                        seen.add(child_id)
                        parents.append(child_id)
        return transcripts

    def progress(self, session_id: str) -> Progress | None:
        """What the session has achieved lately, or None if its transcript cannot be seen."""
        main = self._newest(self.index.main_transcripts(session_id), "transcript")
        progress = self._load(main[0].path, read_progress) if main else None
        if progress is None:
            return None
        for path in self.index.agent_transcripts(session_id):
            for sign in self._newest([path], "subagent transcript"):
                if progress.last_success and sign.at <= progress.last_success:
                    continue
                theirs = self._load(path, read_progress)
                at = theirs.last_success if theirs else None
                if at and (progress.last_success is None or at > progress.last_success):
                    progress = progress._replace(last_success=at, blocked_stops=0)
        return progress
