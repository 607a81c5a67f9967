"""What Claude Code's files show of a session's agents."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from omcd.claude.evidence import Evidence, Meta
from omcd.claude.index import AgentFiles
from omcd.host.reading import Unreadable
from omcd.model.events import StateUnreadable
from omcd.model.facts import Agent, LastActive, ReadError
from omcd.model.subjects import Location
from omcd.transcripts.reader import Threads
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread
from omcd.transcripts.turn import AWAITING_MODEL, ENDED

# Maps an agent's id to the id and transcript of each agent that it spawned.
_Children = Mapping[str, list[tuple[str, str | None]]]
# A record reaches the disk up to this long after its timestamp.
_WRITE_LAG = timedelta(seconds=2)
_OUTCOMES = ("completed", "failed", "killed")


def _reported_outcome(agent_id: str, last_step: datetime, parent: Thread | None) -> str | None:
    """How an agent ended, by its parent's transcript, unless the agent has worked since."""
    task = parent.tasks.get(agent_id) if parent else None
    is_final = task and task.status in _OUTCOMES and task.at >= last_step - _WRITE_LAG
    return task.status if task and is_final else None


class AgentPlace(NamedTuple):
    """Where an agent's files lie. In Claude Code's oldest layout they are under no session."""

    session_id: str | None
    folder: str
    files: AgentFiles


def _is_older(path: str, moment: datetime) -> bool:
    with suppress(OSError):
        return os.stat(path).st_mtime < moment.timestamp()
    return False


class AgentEvidence:
    """Reads the threads of a session's agents. What cannot be read is noted in `read_errors`."""

    def __init__(self, evidence: Evidence, transcripts: Threads) -> None:
        self._transcripts = transcripts
        self._evidence = evidence
        self.read_errors: list[ReadError] = []

    def threads_of(self, session: Session, main: Thread | None) -> list[Thread]:
        """A session's agents. The turn of one that can no longer be running is marked as ended."""
        files: dict[str, AgentFiles] = {}
        with suppress(Unreadable):
            for folder in self._evidence.index.folders_of(session.id):
                files |= self._evidence.index.agents_of(folder, session.id)
        paths = [each.transcript for each in files.values() if each.transcript]
        self._transcripts.read(paths)
        self.read_errors += self._transcripts.read_errors(paths)
        since = min(filter(None, (process.started_at for process in session.running)), default=None)
        threads = (self._transcripts.thread(path) for path in paths)
        return [
            self._with_ending_checked(thread, files, main, since) for thread in threads if thread
        ]

    def _with_ending_checked(
        self,
        thread: Thread,
        files: Mapping[str, AgentFiles],
        main: Thread | None,
        process_began_at: datetime | None,
    ) -> Thread:
        """Add an agent's parent, and end its open turn if other files show that it is over."""
        own, is_open = files[thread.agent_id or ""], thread.is_unfinished or thread.is_hidden
        try:
            meta = self._evidence.meta(own)
            marks = self._evidence.newest([own.meta], "meta") if is_open and meta.finished else []
        except Unreadable as problem:
            if not is_open:
                return thread
            self.read_errors.append(problem.read_error())
            return replace(thread, is_hidden=True, turn=AWAITING_MODEL)
        thread = replace(thread, parent_id=meta.parent_agent_id)
        if not is_open:
            return thread
        spawner = files.get(meta.parent_agent_id or "")
        parent = self._transcripts.thread(spawner.transcript) if spawner else main
        is_over = (
            # The meta file's `finished` counts only if the agent has not written since: an older
            # Claude Code leaves it set when it gives the agent more work.
            (marks and thread.written_at <= marks[0].at + _WRITE_LAG)
            or _reported_outcome(thread.agent_id or "", thread.at, parent)
            or (process_began_at and thread.written_at < process_began_at)
        )
        if is_over:
            return replace(thread, turn=ENDED)
        return thread if thread.is_unfinished else replace(thread, turn=AWAITING_MODEL)


class ProjectAgents:
    """Finds the files of the agents that one project's OMC state lists. An `AgentSearch`."""

    def __init__(
        self, evidence: Evidence, transcripts: Threads, location: Location, named: Collection[str]
    ) -> None:
        """`named` are the sessions that the project's state names."""
        self._index = index = evidence.index
        self._evidence = evidence
        self._transcripts = transcripts
        self._named = named
        self._places: dict[str, list[AgentPlace]] = defaultdict(list)
        self._children: dict[tuple[str, str], _Children] = {}
        self._has_closed_folder = False
        folders = index.folders_beneath({location.path, *location.checkouts})
        self.read_errors = [index.closed_folders[n] for n in folders & index.closed_folders.keys()]
        self.is_hidden = bool(self.read_errors or folders & evidence.lost_folders)
        self._folders = (folders & index.listings.keys()).union(*map(index.folders_of, named))

    def find(self, agent_ids: Collection[str], since: datetime) -> Mapping[str, list[str | None]]:
        """Find agents by id, since /clear hands a background agent to another session.

        A session is skipped if the project's OMC state does not name it, and its own transcript
        is older than `since`.
        """
        for folder in self._folders:
            listing = self._index.listings[folder]
            for session_id in (None, *listing.subfolders):
                main = listing.transcripts.get(session_id or "")
                if main and session_id not in self._named and _is_older(main, since):
                    continue
                for agent_id, files in self._agents_in(folder, session_id).items():
                    if agent_id in agent_ids:
                        self._places[agent_id].append(AgentPlace(session_id, folder, files))
        return {key: [each.session_id for each in held] for key, held in self._places.items()}

    def _agents_in(self, folder: str, session_id: str | None) -> Mapping[str, AgentFiles]:
        if session_id is None:
            return self._index.listings[folder].agents
        try:
            return self._index.agents_of(folder, session_id)
        except Unreadable as problem:
            self.read_errors.append(problem.read_error())
            self._has_closed_folder = True
            return {}

    def examine(self, agent: Agent) -> tuple[Agent, str | None, int]:
        """Add what an agent's files show: when it last wrote, its open call, and how it ended."""
        evidence, places = self._evidence, self._places.get(agent.id, [])
        # The agent's transcript may lie in a folder that could not be listed.
        agent = agent._replace(hidden=self._has_closed_folder, has_transcript=False)
        if not (places or any(map(self._index.folders_of, agent.possible_sessions))):
            return agent, None, 0
        try:
            paths = [place.files.transcript for place in places if place.files.transcript]
            own = evidence.newest(paths, "its transcript")
            sizes = [(path, status.st_size) for path in paths if (status := evidence.status(path))]
            longest, size = max(sizes, key=lambda found: found[1], default=(None, 0))
            agent = agent._replace(
                signs=(*agent.signs, *own),
                has_transcript=bool(size),
                has_meta=any(place.files.meta for place in places),
            )
            descendants = self._descendants(agent.id, places)
            spawned = evidence.newest(descendants, "an agent that it spawned")
            agent = agent._replace(signs=(*agent.signs, *spawned))
            agent = self._with_ending(agent, places, own[0] if own else None, longest)
        except Unreadable as problem:
            self.read_errors.append(problem.read_error())
            agent = agent._replace(hidden=True)
        return (agent, None, 0) if agent.hidden else (agent, longest, size)

    def _with_ending(
        self, agent: Agent, places: list[AgentPlace], own: LastActive | None, longest: str | None
    ) -> Agent:
        evidence = self._evidence
        thread = self._transcripts.thread((own and own.path) or longest) or Thread()
        self.read_errors += self._transcripts.read_errors([thread.path])
        if thread.is_hidden:
            return agent._replace(hidden=True)
        if thread.has_damaged_record:
            detail = "has a damaged record near its end"
            self.read_errors.append(
                ReadError(thread.path, StateUnreadable.UNPARSABLE, detail, thread.written_at)
            )
        call = thread.calls[-1] if thread.calls and not thread.has_damaged_record else None
        has_unknown_end = thread.has_damaged_record or thread.has_unknown_end
        metas = {p.files.meta: evidence.meta(p.files) for p in places if p.files.meta}
        may_work = bool(call) or has_unknown_end or thread.is_requesting
        is_marked = self._is_marked_finished(metas, own if may_work else None)
        outcome = None if is_marked else self._outcome(agent, places, own)
        has_failed = thread.halt or any(meta.success is False for meta in metas.values())
        return agent._replace(
            finished=is_marked or outcome is not None,
            ended_badly=bool(has_failed) or outcome not in (None, "completed"),
            pending_tool=call.tool if call else None,
            pending_detail=thread.quote(call),
            is_requesting=thread.is_requesting,
            has_unknown_end=has_unknown_end,
        )

    def _is_marked_finished(self, metas: Mapping[str, Meta], at_work: LastActive | None) -> bool:
        marks = self._evidence.newest([path for path, m in metas.items() if m.finished], "meta")
        # `finished` stays set when an agent is given more work, so ignore it if work came later.
        grace = self._evidence.settings.grace
        return any(not at_work or at_work.at - mark.at <= grace for mark in marks)

    def _outcome(
        self, agent: Agent, places: list[AgentPlace], own: LastActive | None
    ) -> str | None:
        """How an agent ended, by the transcript of any session or agent that may be its parent."""
        evidence, last = self._evidence, own.at if own else agent.last_activity
        if last is None:
            return None
        parents = list(map(evidence.main_transcript, agent.possible_sessions))
        for session_id, folder, files in places:
            if session_id and (parent_id := evidence.meta(files).parent_agent_id):
                siblings = self._index.agents_of(folder, session_id)
                parents.append(siblings.get(parent_id, AgentFiles()).transcript)
        threads = map(self._transcripts.thread, parents)
        outcomes = (_reported_outcome(agent.id, last, parent) for parent in threads)
        return next(filter(None, outcomes), None)

    def _children_in(self, folder: str, session_id: str) -> _Children:
        if (folder, session_id) not in self._children:
            children = defaultdict(list)
            for child_id, files in self._index.agents_of(folder, session_id).items():
                if files.meta and (parent_id := self._evidence.meta(files).parent_agent_id):
                    children[parent_id].append((child_id, files.transcript))
            self._children[folder, session_id] = children
        return self._children[folder, session_id]

    def _descendants(self, agent_id: str, places: list[AgentPlace]) -> list[str | None]:
        """The transcripts of an agent's children, their children, and so on."""
        families = [self._children_in(p.folder, p.session_id) for p in places if p.session_id]
        transcripts, parents, seen = [], [agent_id], {agent_id}
        for parent_id in parents:
            for family in families:
                for child_id, transcript in family.get(parent_id, ()):
                    transcripts.append(transcript)
                    if child_id not in seen:
                        seen.add(child_id)
                        parents.append(child_id)
        return transcripts
