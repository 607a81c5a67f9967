"""Builds each `Session` of Claude Code from its registry and transcripts."""

from collections.abc import Mapping
from contextlib import suppress

from omcd.claude.evidence import Evidence
from omcd.claude.inbox import NO_INBOX
from omcd.claude.policy import Policy
from omcd.claude.subagents import AgentEvidence
from omcd.host.reading import Unreadable
from omcd.model.facts import Probe, Problem
from omcd.transcripts.fold import Thread
from omcd.transcripts.reader import Threads
from omcd.transcripts.session import Session


class ClaudeSessions:
    def __init__(self, evidence: Evidence, transcripts: Threads) -> None:
        self._evidence = evidence
        self._transcripts = transcripts
        self.index = evidence.index
        self.processes = evidence.processes
        self.folder_of = evidence.folder_of
        self.main_transcript = evidence.main_transcript

    @property
    def written_at(self) -> Mapping[str, float]:
        return self._evidence.written_at

    def knows(self, session_id: str) -> bool:
        return session_id in self.processes or bool(self.index.folders_of(session_id))

    def dated(self, session_id: str) -> Session:
        evidence = self._evidence
        processes = tuple(self.processes.get(session_id, ()))
        try:
            signs = tuple(evidence.session_signs(session_id))
        except Unreadable as problem:
            errors = (problem.read_error(),)
            return Session(session_id, (), processes, hidden=True, read_errors=errors)
        return Session(session_id, signs, processes, hidden=evidence.is_hidden)

    def named(self, session_id: str) -> Session:
        session = self.dated(session_id)
        newest = sorted(
            session.processes, key=lambda p: (p.probe is not Probe.RUNNING, p.is_remembered)
        )
        session = session._replace(
            name=next((process.name for process in newest if process.name), None),
            folder=self.folder_of(session_id),
        )
        with suppress(Unreadable):  # `dated` has met the same.
            return session._replace(
                account=self._evidence.account_of(session_id),
                transcript=self.main_transcript(session_id),
            )
        return session

    def with_threads(self, session: Session) -> Session:
        main = self._transcripts.thread(session.transcript)
        agents = AgentEvidence(self._evidence, self._transcripts)
        threads = agents.threads_of(session, main)
        read_errors = (*self._transcripts.read_errors([session.transcript]), *agents.read_errors)
        is_hidden = main is not None and main.is_hidden
        return session._replace(
            main=None if is_hidden else main,
            agents=tuple(threads),
            teammates=self._teammates_of(session),
            open_tasks=self._evidence.open_tasks(session),
            hidden=session.hidden or is_hidden,
            against_lines=self._against_lines(session, main),
            read_errors=(*session.read_errors, *read_errors),
        ).with_brake_judged()

    def _teammates_of(self, session: Session) -> tuple[Thread, ...]:
        pids = {process.pid for process in session.running}
        threads = []
        for mate in self._evidence.registry.processes:
            if mate.leader in pids:
                with suppress(Unreadable):
                    threads.append(self._transcripts.thread(self.main_transcript(mate.session_id)))
        return tuple(filter(None, threads))

    def _against_lines(self, session: Session, main: Thread | None) -> Problem | None:
        process = session.process
        if process is None or session.account is None:
            return Problem("it has no live process that omcd can reach", "see omcd status")
        may_bypass = main is None or main.is_hidden or main.bypasses
        policy = Policy(self._evidence.cache, session.account, process)
        return policy.against_lines(may_bypass=may_bypass) or (None if process.inbox else NO_INBOX)
