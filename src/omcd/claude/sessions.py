"""Builds each `Session` of Claude Code from its registry and transcripts."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from omcd.brake.markers import quota_files
from omcd.claude.diagnoses import diagnose
from omcd.claude.evidence import Evidence
from omcd.claude.inbox import NO_INBOX
from omcd.claude.index import first_folder, newest_in_each_folder
from omcd.claude.leftovers import ProcessLinks
from omcd.claude.naming import looks_like_claude_code
from omcd.claude.policy import Policy, version_of
from omcd.claude.registry import entry_paths
from omcd.claude.status_line import read_quotas
from omcd.claude.subagents import AgentEvidence, ProjectAgents
from omcd.host.mounts import is_deleted, same_folder
from omcd.host.processes import running_programs
from omcd.host.reading import Unreadable
from omcd.model.facts import (
    Account,
    Diagnosis,
    LeftoverCandidate,
    Output,
    Probe,
    Problem,
    Process,
    Quota,
)
from omcd.model.memory import MachineMemory
from omcd.model.subjects import Location
from omcd.transcripts.program import Checkup, OmcRunnerSessions, Surroundings
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread


class ClaudeSessions(OmcRunnerSessions):
    def __init__(self, around: Surroundings, accounts: Sequence[Account]) -> None:
        self._evidence = evidence = Evidence(around, accounts)
        self._transcripts = around.transcripts
        self.accounts = accounts
        self.reachable = evidence.reachable
        self.index = evidence.index
        self.is_hidden = evidence.is_hidden
        self.read_errors = evidence.read_errors
        # A registry entry changes whenever a turn begins, ends or meets a prompt.
        self.watched_folders = [account.registry for account in evidence.reachable]

    @property
    def processes(self) -> Mapping[str, Sequence[Process]]:
        return self._evidence.processes

    @property
    def written_at(self) -> Mapping[str, float]:
        return self._evidence.written_at

    def knows(self, session_id: str) -> bool:
        return session_id in self.processes or bool(self._evidence.index.folders_of(session_id))

    def folder_of(self, session_id: str) -> str | None:
        return self._evidence.folder_of(session_id)

    def main_transcript(self, session_id: str) -> str | None:
        return self._evidence.main_transcript(session_id)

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
        teammate = main and main.teammate
        return session._replace(
            main=None if is_hidden else main,
            agents=tuple(threads),
            teammates=self._teammates_of(session),
            team=self._evidence.team_of(session),
            has_left_team=bool(teammate and not self._evidence.is_in_team(teammate)),
            open_tasks=self._evidence.open_tasks(session),
            hidden=session.hidden or is_hidden,
            why_no_messages=self._why_no_messages(session, main),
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

    def _why_no_messages(self, session: Session, main: Thread | None) -> Problem | None:
        process = session.process
        if process is None or session.account is None:
            return Problem("it has no live process that omcd can reach", "see omcd status")
        may_bypass = main is None or main.is_hidden or main.bypasses
        policy = Policy(self._evidence.cache, session.account, process)
        return policy.why_no_messages(may_bypass=may_bypass) or (
            None if process.inbox else NO_INBOX
        )

    def recent_folders(self, since: datetime) -> Iterator[str]:
        """The first and latest folder of recent sessions. Old transcripts are not read on."""
        evidence, transcripts = self._evidence, self._transcripts
        fresh = (evidence.now - evidence.settings.session_memory).timestamp()
        for path, at in newest_in_each_folder(evidence.index, since):
            with suppress(Unreadable):
                thread = transcripts.thread(path) if at >= fresh else transcripts.last_known(path)
                first = (thread and thread.first_folder) or evidence.load(path, first_folder)
                yield from filter(None, (first, thread and thread.folder))

    def quotas(self, recent: Collection[str]) -> Iterable[tuple[str, Quota]]:  # noqa: ARG002
        return (figure for path in quota_files() for figure in self.quotas_in(path))

    def quotas_in(self, path: str) -> Iterable[tuple[str, Quota]]:
        return read_quotas(self._evidence, path)

    def diagnoses(self, checkup: Checkup) -> Iterable[Diagnosis]:
        return diagnose(self._evidence, checkup)

    @cached_property
    def _links(self) -> ProcessLinks:
        return ProcessLinks(self._evidence)

    def neighbours(self, session: Session) -> Sequence[Process]:
        return self._evidence.neighbours(session.id, session.folder)

    def outputs_of(self, process: Process) -> Sequence[Output]:
        return tuple(self._links.outputs_of(process))

    def sessions_with_leftovers(self) -> Iterable[str]:
        return self._links.sessions()

    def leftover_candidates(self, session_id: str) -> Sequence[LeftoverCandidate]:
        return self._links.candidates(session_id)

    def agent_search(self, location: Location, session_ids: Collection[str]) -> ProjectAgents:
        return ProjectAgents(self._evidence, self._transcripts, location, session_ids)

    def unknown_processes(self) -> Sequence[Process]:
        """A process that is merely named like Claude Code is enough to keep omcd from acting."""
        known = {p.pid for p in self._evidence.registry.processes if p.probe is Probe.RUNNING}
        return [p for p in running_programs(looks_like_claude_code) if p.pid not in known]

    def knows_every_process(self) -> bool:
        try:
            return self._evidence.registry.paths.issuperset(entry_paths(self.reachable))
        except Unreadable:
            return False

    def updated(self, memory: MachineMemory, recent: Collection[str]) -> MachineMemory:
        evidence = self._evidence
        versions = (*(each.version for each in evidence.registry.processes), memory.newest_version)
        # An account that goes missing must be missed. One in the settings is theirs to name.
        lost, named = evidence.missing_files.found, evidence.settings.claude_folders
        found = (account.folder for account in self.accounts if account.folder not in named)
        folders = dict.fromkeys((*memory.accounts, *found))
        return memory._replace(
            accounts=tuple(each for each in folders if each in lost or not is_deleted(each)),
            unused_accounts=memory.unused_accounts if self.is_hidden else self._unused(recent),
            newest_version=max(filter(None, versions), key=version_of, default=None),
        )

    def _unused(self, recent: Collection[str]) -> tuple[str, ...]:
        """The accounts with no process and no recent transcript."""
        index = self._evidence.index
        written = {os.path.dirname(folder) for each in recent for folder in index.folders_of(each)}
        shared = set(map(same_folder, written))  # Accounts may share their transcripts.
        with_process = {process.account for process in self._evidence.registry.processes}
        return tuple(
            account.folder
            for account in self.accounts
            if account.folder not in with_process and same_folder(account.transcripts) not in shared
        )
