"""Builds each `Session` from Claude Code's registry and transcripts, once for a snapshot."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property

from msgspec.structs import replace

from omcd.config.settings import Settings
from omcd.host.caching import FileCache
from omcd.host.process_table import with_tmux_socket
from omcd.host.reading import Unreadable
from omcd.model.facts import Hindrance, Obstacle, Probe, Quote
from omcd.observe.places import Places
from omcd.observe.transcripts import Transcripts
from omcd.sessions.claude.evidence import Evidence
from omcd.sessions.claude.index import AgentFiles, first_folder
from omcd.sessions.claude.policy import Policy
from omcd.sessions.claude.quotes import read_quote
from omcd.sessions.fold import Thread
from omcd.sessions.session import Session

# A line reaches the disk a little after the time that it bears.
WRITE_LAG = timedelta(seconds=2)
_OUTCOMES = ("completed", "failed", "killed")


def outcome_of(agent_id: str, last_step: datetime, parent: Thread | None) -> str | None:
    """How an agent ended, if its parent was told that after the agent's last step."""
    told = parent.tasks.get(agent_id) if parent else None
    is_final = told and told.status in _OUTCOMES and told.at >= last_step - WRITE_LAG
    return told.status if told and is_final else None


class Sessions:
    def __init__(
        self,
        settings: Settings,
        now: datetime,
        cache: FileCache,
        evidence: Evidence,
        places: Places,
        transcripts: Transcripts,
    ) -> None:
        self._settings = settings
        self._now = now
        self._cache = cache
        self._evidence = evidence
        self._places = places
        self._transcripts = transcripts
        self._known: dict[str, Session] = {}

    def __getitem__(self, session_id: str) -> Session:
        evidence = self._evidence
        if session_id not in evidence.processes and not evidence.index.folders_of(session_id):
            return self.dated(session_id)
        if session_id not in self._known:
            self._known[session_id] = self._with_threads(self.named(session_id)).with_brake_judged()
        return self._known[session_id]

    def dated(self, session_id: str) -> Session:
        """A session with only its processes and its signs of life."""
        evidence = self._evidence
        processes = tuple(evidence.processes.get(session_id, ()))
        try:
            signs = tuple(evidence.session_signs(session_id))
        except Unreadable as problem:
            return Session(session_id, (), processes, hidden=True, obstacles=(problem.obstacle(),))
        return Session(session_id, signs, processes, hidden=evidence.is_hidden)

    def named(self, session_id: str) -> Session:
        """A session with all but its threads, which is enough to put the brake on."""
        evidence, session = self._evidence, self.dated(session_id)
        newest = sorted(
            session.processes, key=lambda p: (p.probe is not Probe.RUNNING, p.is_remembered)
        )
        folder = self.folder_of(session_id)
        session = session._replace(
            processes=tuple(map(with_tmux_socket, session.processes)),
            name=next((process.name for process in newest if process.name), None),
            folder=folder,
            project=folder and self._places.project_of(folder),
        )
        with suppress(Unreadable):  # `dated` has met the same.
            return session._replace(
                account=evidence.account_of(session_id),
                transcript=evidence.main_transcript(session_id),
            )
        return session

    def folder_of(self, session_id: str) -> str | None:
        """Where a session began."""
        evidence = self._evidence
        if given := next((p.cwd for p in evidence.processes.get(session_id, ()) if p.cwd), None):
            return given
        with suppress(Unreadable):
            path = evidence.main_transcript(session_id)
            return evidence.load(
                path or next(iter(evidence.index.agent_transcripts(session_id)), None), first_folder
            )
        return None

    def _with_threads(self, session: Session) -> Session:
        index, transcripts = self._evidence.index, self._transcripts
        files: dict[str, AgentFiles] = {}
        with suppress(Unreadable):
            for folder in index.folders_of(session.id):
                files |= index.agents_of(folder, session.id)
        paths = [*filter(None, [session.transcript, *(each.transcript for each in files.values())])]
        transcripts.read(paths)
        main, obstacles = transcripts.thread(session.transcript), transcripts.obstacles(paths)
        is_hidden = main is not None and main.is_hidden
        # A name that was made from the prompt may have been written there too.
        is_named = session.name or any(p.title or p.kind == "bg" for p in session.processes)
        offset = main.chosen_title if main and not is_named else None
        title = Quote(main.path, offset) if main and offset is not None else None
        return session._replace(
            name=session.name or read_quote(title),
            checkout=self._places.checkout_of(main.folder) if main and main.folder else None,
            main=None if is_hidden else main,
            agents=tuple(self._agents(session, main, files, obstacles)),
            hidden=session.hidden or is_hidden,
            against_lines=self._against_lines(session, main),
            obstacles=(*session.obstacles, *obstacles),
        )

    def _against_lines(self, session: Session, main: Thread | None) -> Hindrance | None:
        process = session.process
        if process is None or session.account is None:
            return Hindrance("it has no live process that omcd can reach", "see omcd status")
        may_bypass = main is None or main.is_hidden or main.bypasses
        policy = Policy(self._cache, session.account, process)
        no_inbox = Hindrance(
            "it has no inbox, as under --bare, on a cloud provider or in an old version",
            "type in it yourself",
        )
        return policy.against_lines(may_bypass=may_bypass) or (None if process.inbox else no_inbox)

    def _agents(
        self,
        session: Session,
        main: Thread | None,
        files: Mapping[str, AgentFiles],
        obstacles: list[Obstacle],
    ) -> Iterator[Thread]:
        evidence = self._evidence
        starts = (process.started_at for process in session.running)
        since = min(filter(None, starts), default=None)
        for agent_id, own in files.items():
            if (thread := self._transcripts.thread(own.transcript)) is None:
                continue
            if not (thread.is_unfinished or thread.is_hidden):
                yield replace(thread, parent_id=self._parent_of(own))
                continue
            try:
                meta = evidence.meta(own)
                marks = evidence.newest([own.meta], "meta") if meta.finished else []
            except Unreadable as problem:
                obstacles.append(problem.obstacle())
                yield replace(thread, is_hidden=True, calls=(), owes_reply=True)
                continue
            spawner = files.get(meta.parent_agent_id or "")
            parent = self._transcripts.thread(spawner.transcript) if spawner else main
            is_over = (
                # An older version leaves the mark on an agent that is given more work.
                (marks and thread.written_at <= marks[0].at + WRITE_LAG)
                or outcome_of(agent_id, thread.at, parent)
                or (since and thread.written_at < since)
            )
            calls = () if is_over else thread.calls
            yield replace(
                thread,
                parent_id=meta.parent_agent_id,
                calls=calls,
                owes_reply=not (is_over or calls),
            )

    def _parent_of(self, files: AgentFiles) -> str | None:
        with suppress(Unreadable):
            return self._evidence.meta(files).parent_agent_id
        return None

    @cached_property
    def _written_at(self) -> dict[str, float]:
        """When each recent session last wrote. Its agents may write while its main thread waits."""
        index, times = self._evidence.index, dict[str, float]()
        for path, at in index.written_at.items():
            session_id = path.rpartition("/")[2].removesuffix(".jsonl")
            times[session_id] = max(at, times.get(session_id, 0))
        oldest = (self._now - self._settings.session_memory).timestamp()
        for listing in index.listings.values():
            for session_id in listing.subfolders:
                if times.get(session_id, oldest) >= oldest:
                    with suppress(Unreadable):
                        for sign in self._evidence.newest(index.agent_transcripts(session_id), ""):
                            times[session_id] = max(sign.at.timestamp(), times.get(session_id, 0))
        return times

    def main_of(self, session_id: str) -> Thread | None:
        with suppress(Unreadable):
            return self._transcripts.thread(self._evidence.main_transcript(session_id))
        return None

    @cached_property
    def recent(self) -> Mapping[str, Thread]:
        """The main thread of each session that has written within `session_memory`."""
        ids = self.written_since(self._now - self._settings.session_memory)
        self._transcripts.read(
            path for each in ids for path in self._evidence.index.main_transcripts(each)
        )
        return {each: main for each in ids if (main := self.main_of(each))}

    @cached_property
    def live(self) -> tuple[Session, ...]:
        processes = self._evidence.registry.processes
        ids = sorted({p.session_id for p in processes if p.probe is Probe.RUNNING})
        return tuple(self[each] for each in ids)

    def written_since(self, moment: datetime) -> list[str]:
        oldest = moment.timestamp()
        return [session_id for session_id, at in self._written_at.items() if at >= oldest]
