"""The machine at one moment."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import filterfalse

from omcd.claude import (
    Brakes,
    ClaudeSessions,
    Evidence,
    entry_paths,
    quota_files,
    read_quotas,
    version_of,
)
from omcd.codex.sessions import CodexSessions, is_codex_process
from omcd.config.settings import Settings
from omcd.host.clock import start_of_day
from omcd.host.mounts import is_deleted, same_folder, silent_mount
from omcd.host.reading import FileCache, Unreadable
from omcd.model.facts import Account, Probe, Process, Quota
from omcd.model.spend import Cost, PriceList, total
from omcd.model.subjects import MACHINE
from omcd.observe.places import Places, Whereabouts
from omcd.observe.processes import ProcessLinks, find_unknown_processes
from omcd.observe.quotas import current_quotas
from omcd.observe.sessions import Sessions
from omcd.observe.transcripts import Transcripts, UsageAccess
from omcd.omc.names import hud_caches
from omcd.store.seen import (
    recall_machine,
    remember_accounts,
    remember_figures,
    remember_processes,
    save_seen,
)


class Snapshot:
    """The evidence that all scopes share."""

    def __init__(
        self,
        settings: Settings,
        cache: FileCache | None = None,
        *,
        may_write: bool = False,
        read_limit: int | None = None,
    ) -> None:
        """Look at the machine. With `may_write`, what is read of transcripts is kept."""
        self.settings = settings
        self.cache = cache = cache or FileCache()
        self.now = datetime.now(UTC)
        self._memory = recall_machine()
        self.brakes = Brakes()
        of_codex = tuple(filter(is_codex_process, self._memory.processes))
        of_claude = tuple(filterfalse(is_codex_process, self._memory.processes))
        memory = self._memory._replace(processes=of_claude)
        self.evidence = Evidence(cache, settings, self.now, memory, self.brakes.put_on)
        self.places = Places(self.evidence)
        self.transcripts = Transcripts(self.evidence, UsageAccess(may_write=may_write), read_limit)
        self.codex = CodexSessions(cache, settings, self.now, self.transcripts, of_codex)
        programs = ClaudeSessions(self.evidence, self.transcripts), self.codex
        self.sessions = Sessions(programs, self.places, self.transcripts, settings, self.now)

    @property
    def accounts(self) -> tuple[Account, ...]:
        return *self.evidence.accounts, *self.codex.index.accounts

    @cached_property
    def registered(self) -> Whereabouts:
        return Whereabouts(self.places, self.evidence.registry.processes)

    @cached_property
    def unknown_processes(self) -> Whereabouts:
        found = find_unknown_processes(self.evidence) if self.settings.inspect_processes else ()
        return Whereabouts(self.places, found)

    @cached_property
    def process_links(self) -> ProcessLinks:
        return ProcessLinks(self.evidence)

    @cached_property
    def prices(self) -> PriceList:
        return PriceList(self.settings.prices)

    @cached_property
    def spent_today(self) -> Cost | None:
        """The machine's spend since local midnight, if it has a budget and that is known."""
        if not self.settings.daily_budget:
            return None
        today, paths = (start_of_day(self.now), self.now), []
        with_process = (process.session_id for process in self.sessions.processes)
        for session_id in {*with_process, *self.sessions.written_since(today[0])}:
            with suppress(Unreadable):  # Its own look says why.
                paths += self.sessions.program_of(session_id).index.files_of(session_id)
        sums = self.transcripts.query(paths, lambda store: store.sums(self.prices, window=today))
        return None if sums is None else total(self.prices.cost(each.billed) for each in sums)

    @cached_property
    def quotas(self) -> tuple[Quota, ...]:
        folders = {each: main.first_folder for each, main in self.sessions.recent.items()}
        folders |= {process.session_id: process.cwd for process in self.evidence.registry.processes}
        paths = {
            path
            for session_id, folder in folders.items()
            for place in (self.places.locations_of(folder) if folder else ())
            if not silent_mount(place.root)
            for path in hud_caches(place.root, session_id)
        }
        figures = [
            figure
            for path in sorted({*paths, *quota_files()})
            for figure in read_quotas(self.evidence, path)
        ]
        figures += self.codex.quotas()
        found = ((quota, self.sessions[session_id]) for session_id, quota in figures)
        return current_quotas(self._memory.quotas, found, self.now, self.settings.grace)

    @property
    def newest_version(self) -> str | None:
        """The newest version of Claude Code that omcd has seen in a registry."""
        versions = (process.version for process in self.evidence.registry.processes)
        return max(
            filter(None, (*versions, self._memory.newest_version)), key=version_of, default=None
        )

    @property
    def troubled_sessions(self) -> frozenset[str]:
        return self._memory.troubled_sessions

    def knows_every_process(self) -> bool:
        """Whether no process has entered the registry since."""
        try:
            return self.evidence.registry.paths.issuperset(entry_paths(self.evidence.reachable))
        except Unreadable:
            return False

    @property
    def is_remembered(self) -> bool:
        """Whether omcd's memory has all that this shows, but for the time."""

        def running(processes: Iterable[Process]) -> set[tuple[object, ...]]:
            return {
                (p.identity, p.pid, p.session_id) for p in processes if p.probe is Probe.RUNNING
            }

        of_claude = filterfalse(is_codex_process, self._memory.processes)
        if running(self.evidence.registry.processes) != running(of_claude):
            return False
        if running(self.codex.running) - running(self._memory.processes):
            return False
        return self.evidence.missing_files.known_files.seen == self._memory.seen

    def remember(self, database: sqlite3.Connection) -> None:
        processes = (*self.evidence.registry.processes, *self.codex.running)
        remember_processes(database, processes, self.now)
        if (seen := self.evidence.missing_files.known_files.seen) != self._memory.seen:
            save_seen(database, MACHINE.key, seen)
        memory = self._memory._replace(
            quotas=self.quotas,
            newest_version=self.newest_version,
            unused_accounts=self._unused_accounts(),
        )
        if memory != self._memory:
            remember_figures(database, memory)
        # One that goes missing must be missed. One that the settings name is theirs to name.
        folders = [account.folder for account in self.evidence.accounts]
        gone = [f for f in folders if f not in self.evidence.missing_files.found and is_deleted(f)]
        remember_accounts(
            database, (f for f in folders if f not in self.settings.claude_folders), gone
        )

    def _unused_accounts(self) -> tuple[str, ...]:
        """Those with no process and no recent transcript. One that is lost stays as it was."""
        evidence = self.evidence
        if evidence.is_hidden:
            return self._memory.unused_accounts
        recent = self.sessions.written_since(self.now - self.settings.session_memory)
        written = {os.path.dirname(f) for each in recent for f in evidence.index.folders_of(each)}
        shared = set(map(same_folder, written))  # Accounts may share their transcripts.
        with_process = {process.account for process in evidence.registry.processes}
        return tuple(
            account.folder
            for account in evidence.accounts
            if account.folder not in with_process and same_folder(account.transcripts) not in shared
        )
