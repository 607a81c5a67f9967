"""Builds each `Session` from Claude Code's registry and transcripts, once for a snapshot."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from omcd.claude import NO_INBOX, AgentEvidence, Evidence, Policy, read_quote
from omcd.host.reading import Unreadable
from omcd.model.facts import Interface, Probe, Problem, Quote
from omcd.observe.places import Places
from omcd.observe.transcripts import Transcripts
from omcd.transcripts.fold import Thread
from omcd.transcripts.session import Session


def _name_in_team(main: Thread | None) -> str | None:
    return main.teammate.rpartition("@")[0] if main and main.teammate else None


class Sessions:
    def __init__(self, evidence: Evidence, places: Places, transcripts: Transcripts) -> None:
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
            errors = (problem.read_error(),)
            return Session(session_id, (), processes, hidden=True, read_errors=errors)
        return Session(session_id, signs, processes, hidden=evidence.is_hidden)

    def named(self, session_id: str) -> Session:
        """A session with all but its threads, which is enough to put the brake on."""
        evidence, session = self._evidence, self.dated(session_id)
        newest = sorted(
            session.processes, key=lambda p: (p.probe is not Probe.RUNNING, p.is_remembered)
        )
        folder = evidence.folder_of(session_id)
        session = session._replace(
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

    def _with_threads(self, session: Session) -> Session:
        main = self._transcripts.thread(session.transcript)
        agents = AgentEvidence(self._evidence, self._transcripts)
        threads = agents.threads_of(session, main)
        read_errors = (*self._transcripts.read_errors([session.transcript]), *agents.read_errors)
        is_hidden = main is not None and main.is_hidden
        # A name that was made from the prompt may have been written there too.
        is_named = session.name or any(
            p.title or p.interface is Interface.DETACHED for p in session.processes
        )
        offset = main.chosen_title if main and not is_named else None
        title = Quote(main.path, offset) if main and offset is not None else None
        return session._replace(
            name=session.name or read_quote(title) or _name_in_team(main),
            checkout=self._places.checkout_of(main.folder) if main and main.folder else None,
            main=None if is_hidden else main,
            agents=tuple(threads),
            teammates=self._teammates_of(session),
            open_tasks=self._evidence.open_tasks(session),
            hidden=session.hidden or is_hidden,
            against_lines=self._against_lines(session, main),
            read_errors=(*session.read_errors, *read_errors),
        )

    def _teammates_of(self, session: Session) -> tuple[Thread, ...]:
        pids = {process.pid for process in session.running}
        mates = (each for each in self._evidence.registry.processes if each.leader in pids)
        return tuple(filter(None, (self.main_of(each.session_id) for each in mates)))

    def _against_lines(self, session: Session, main: Thread | None) -> Problem | None:
        process = session.process
        if process is None or session.account is None:
            return Problem("it has no live process that omcd can reach", "see omcd status")
        may_bypass = main is None or main.is_hidden or main.bypasses
        policy = Policy(self._evidence.cache, session.account, process)
        return policy.against_lines(may_bypass=may_bypass) or (None if process.inbox else NO_INBOX)

    def main_of(self, session_id: str) -> Thread | None:
        with suppress(Unreadable):
            return self._transcripts.thread(self._evidence.main_transcript(session_id))
        return None

    @cached_property
    def recent(self) -> Mapping[str, Thread]:
        """The main thread of each session that has written within `session_memory`."""
        ids = self.written_since(self._evidence.now - self._evidence.settings.session_memory)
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
        return [session_id for session_id, at in self._evidence.written_at.items() if at >= oldest]
