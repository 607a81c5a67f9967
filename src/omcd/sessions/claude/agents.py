"""What Claude Code's files show of a subagent that OMC believes to be running."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from omcd.host.reading import Unreadable
from omcd.model.events import StateUnreadable
from omcd.model.facts import Agent, Obstacle, Sign
from omcd.sessions.claude.ending import Ending, read_ending
from omcd.sessions.claude.evidence import Evidence
from omcd.sessions.claude.index import AgentFiles
from omcd.sessions.claude.tail import OUTCOMES, WRITE_LAG, read_outcome

# For each agent's id, the ids and transcripts of those that it spawned.
_Family = Mapping[str, list[tuple[str, str | None]]]


class Holding(NamedTuple):
    """An agent's files in one session's folder. The oldest layout names no session."""

    session_id: str | None
    folder: str
    files: AgentFiles


class AgentEvidence:
    """What cannot be read is noted in `obstacles`."""

    def __init__(self, evidence: Evidence, grace: timedelta, now: datetime) -> None:
        self._evidence = evidence
        self._grace = grace
        self._now = now
        self._families: dict[tuple[str, str], _Family] = {}
        self.obstacles: list[Obstacle] = []

    def examine(self, agent: Agent, holdings: list[Holding], thorough: bool) -> Agent:
        """Add what an agent's files show. Their content is read only once it has gone quiet."""
        evidence = self._evidence
        try:
            own = evidence.newest([h.files.transcript for h in holdings], "its transcript")
            agent = agent._replace(
                signs=(*agent.signs, *own),
                has_transcript=bool(self.transcript_of(holdings)[1]),
                has_meta=any(holding.files.meta for holding in holdings),
            )
            if not thorough and self._is_fresh(agent.signs):
                return agent
            descendants = self._descendants(agent.id, holdings)
            spawned = evidence.newest(descendants, "an agent that it spawned")
            agent = agent._replace(signs=(*agent.signs, *spawned))
            if not thorough and self._is_fresh(spawned):
                return agent
            return self._with_ending(agent, holdings, own[0] if own else None)
        except Unreadable as problem:
            self.obstacles.append(problem.obstacle())
            return agent._replace(hidden=True)

    def transcript_of(self, holdings: list[Holding]) -> tuple[str | None, int]:
        """The path and size of an agent's longest transcript."""
        paths = filter(None, (holding.files.transcript for holding in holdings))
        sizes = [(path, s.st_size) for path in paths if (s := self._evidence.status(path))]
        return max(sizes, key=lambda found: found[1]) if sizes else (None, 0)

    def _with_ending(self, agent: Agent, holdings: list[Holding], own: Sign | None) -> Agent:
        evidence = self._evidence
        try:
            ending = evidence.load(own.path if own else None, read_ending, True) or Ending()
        except Unreadable as problem:
            if problem.reason is not StateUnreadable.UNPARSABLE:
                raise
            self.obstacles.append(problem.obstacle(evidence.status(problem.path)))
            ending, agent = Ending(), agent._replace(is_torn=True)
        metas = [(h.files.meta, evidence.meta(h.files)) for h in holdings if h.files.meta]
        marks = evidence.newest([path for path, meta in metas if meta.finished], "meta")
        # An agent that was sent more work after it finished keeps its old mark.
        is_resumed = marks and own and own.at - marks[0].at > self._grace
        is_marked = bool(marks) and not (is_resumed and (ending.pending_tool or agent.is_torn))
        outcome = None if is_marked else self._outcome(agent, holdings, own)
        has_failed = ending.halt is not None or any(meta.failed for _, meta in metas)
        return agent._replace(
            finished=is_marked or outcome is not None,
            ended_badly=has_failed or outcome not in (None, "completed"),
            pending_tool=ending.pending_tool,
            pending_detail=ending.calls[0].detail if ending.calls else None,
        )

    def _outcome(self, agent: Agent, holdings: list[Holding], own: Sign | None) -> str | None:
        """What its parent was told after its own last step."""
        evidence, last = self._evidence, own.at if own else agent.last_activity
        if last is None:
            return None
        parents = list(map(evidence.main_transcript, agent.holders))
        for session_id, folder, files in holdings:
            if session_id and (parent_id := evidence.meta(files).parent_id):
                siblings = evidence.index.agents_of(folder, session_id)
                parents.append(siblings.get(parent_id, AgentFiles()).transcript)
        for path in parents:
            with suppress(Unreadable):
                outcome = evidence.load(path, read_outcome, agent.id, last - WRITE_LAG)
                if outcome in OUTCOMES:
                    return outcome
        return None

    def find(
        self, agent_ids: Collection[str], folders: Iterable[str], but_for: Collection[str]
    ) -> tuple[dict[str, list[Holding]], list[Obstacle]]:
        """Find agents by id, since /clear hands a background agent to another session."""
        holdings: dict[str, list[Holding]] = defaultdict(list)
        obstacles = []
        for folder in folders:
            listing = self._evidence.index.listings[folder]
            for session_id in (None, *listing.subfolders.difference(but_for)):
                try:
                    held = (
                        self._evidence.index.agents_of(folder, session_id)
                        if session_id
                        else listing.agents
                    )
                except Unreadable as problem:
                    obstacles.append(problem.obstacle())
                    continue
                for agent_id, files in held.items():
                    if agent_id in agent_ids:
                        holdings[agent_id].append(Holding(session_id, folder, files))
        return holdings, obstacles

    def _is_fresh(self, signs: Collection[Sign]) -> bool:
        return bool(signs) and self._now - max(signs).at <= self._grace

    def _family(self, folder: str, session_id: str) -> _Family:
        if (folder, session_id) not in self._families:
            children = defaultdict(list)
            for child_id, files in self._evidence.index.agents_of(folder, session_id).items():
                if files.meta and (parent_id := self._evidence.meta(files).parent_id):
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
