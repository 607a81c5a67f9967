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
from omcd.claude.index import TranscriptIndex, first_folder, newest_in_each_folder, write_times
from omcd.claude.leftovers import ProcessLinks
from omcd.claude.naming import looks_like_claude_code, slug
from omcd.claude.policy import Policy, version_of
from omcd.claude.registry import entry_paths
from omcd.claude.status_line import read_quotas
from omcd.claude.subagents import AgentEvidence, ProjectAgents
from omcd.claude.teams import count_open_tasks
from omcd.host.mounts import is_deleted, same_folder
from omcd.host.processes import running_programs
from omcd.host.reading import Unreadable
from omcd.host.values import is_safe_name
from omcd.model.facts import (
    Account,
    Diagnosis,
    LeftoverCandidate,
    Output,
    Probe,
    Problem,
    Process,
    Quota,
    own_team_name,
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
        self.index: TranscriptIndex = evidence.index
        self.is_hidden = evidence.is_hidden
        self.read_errors = evidence.read_errors
        # Watch the registry, since an entry changes whenever a turn begins, ends or asks the user.
        self.watched_folders = [account.registry for account in evidence.reachable]

    @property
    def processes(self) -> Mapping[str, Sequence[Process]]:
        return self._evidence.processes

    @cached_property
    def written_at(self) -> Mapping[str, float]:
        """When each recent session or any of its agents last wrote, in epoch seconds."""
        evidence, index = self._evidence, self.index
        times: dict[str, float] = {}
        for path, at in index.written_at.items():
            session_id = path.rpartition("/")[2].removesuffix(".jsonl")
            times[session_id] = max(at, times.get(session_id, 0))
        oldest = (evidence.now - evidence.settings.session_memory).timestamp()
        for listing in index.listings.values():
            for session_id in listing.subfolders:
                if times.get(session_id, oldest) >= oldest:
                    with suppress(Unreadable):
                        for _, at in write_times(index.agent_transcripts(session_id)):
                            times[session_id] = max(at, times.get(session_id, 0))
        return times

    def knows(self, session_id: str) -> bool:
        return session_id in self.processes or bool(self.index.folders_of(session_id))

    def main_transcript(self, session_id: str) -> str | None:
        return self._evidence.main_transcript(session_id)

    def folder_of(self, session_id: str) -> str | None:
        if given := next((p.cwd for p in self.processes.get(session_id, ()) if p.cwd), None):
            return given
        with suppress(Unreadable):
            path = self.main_transcript(session_id)
            path = path or next(iter(self.index.agent_transcripts(session_id)), None)
            return self._evidence.load(path, first_folder)
        return None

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
        with suppress(Unreadable):  # `dated` has already noted this error.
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
        teammate, team = main and main.teammate, self._team_of(session)
        is_in_team = any(teammate in each.panes for each in self._evidence.teams)
        return session._replace(
            main=None if is_hidden else main,
            agents=tuple(threads),
            teammates=self._teammates_of(session),
            team=team,
            has_left_team=bool(teammate and not is_in_team),
            open_tasks=self._open_tasks(session, team),
            hidden=session.hidden or is_hidden,
            why_no_messages=self._why_no_messages(session, main),
            read_errors=(*session.read_errors, *read_errors),
        ).with_brake_judged()

    def _team_of(self, session: Session) -> str:
        """The name of a session's team, found by pid, since /clear changes the session's id."""
        pids = {process.pid for process in session.running}
        led = (team.name for team in self._evidence.teams if team.leader in pids)
        return next(led, own_team_name(session.id))

    def _open_tasks(self, session: Session, team: str) -> int | None:
        """The open tasks in a session's own list and its team's, if either is on disk."""
        if not (session.account and session.account in self.reachable and is_safe_name(session.id)):
            return None
        folders = (f"{session.account.tasks}/{name}" for name in (session.id, team))
        limit = self._evidence.settings.max_state_file_bytes
        return count_open_tasks(self._evidence.cache, folders, limit)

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
        """The first and latest folder of recent sessions. Older ones use what was last read."""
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
        def slugs(session_id: str, folder: str | None) -> set[str]:
            folders = self.index.folders_of(session_id)
            return {slug(folder or ""), *map(os.path.basename, folders)}

        own = slugs(session.id, session.folder)
        return tuple(
            process
            for process in self._evidence.registry.processes
            if process.probe is not Probe.GONE
            and (process.cwd is None or not own.isdisjoint(slugs(process.session_id, process.cwd)))
        )

    def outputs_of(self, process: Process) -> Sequence[Output]:
        return tuple(self._links.outputs_of(process))

    def sessions_with_leftovers(self) -> Iterable[str]:
        return self._links.sessions()

    def leftover_candidates(self, session_id: str) -> Sequence[LeftoverCandidate]:
        return self._links.candidates(session_id)

    def agent_search(self, location: Location, session_ids: Collection[str]) -> ProjectAgents:
        return ProjectAgents(self._evidence, self._transcripts, location, session_ids)

    def unknown_processes(self) -> Sequence[Process]:
        """Unregistered processes named like Claude Code. Any of them keeps omcd from acting."""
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
        # Remember the accounts found, so that omcd notices if one goes missing. Those in the
        # settings are left out, so that removing one there forgets it.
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
        folders_of = self.index.folders_of
        written = {os.path.dirname(folder) for each in recent for folder in folders_of(each)}
        shared = set(map(same_folder, written))  # Accounts may share their transcripts.
        with_process = {process.account for process in self._evidence.registry.processes}
        return tuple(
            account.folder
            for account in self.accounts
            if account.folder not in with_process and same_folder(account.transcripts) not in shared
        )
