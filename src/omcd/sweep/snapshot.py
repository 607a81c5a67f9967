"""The machine at one moment."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

from omcd.config.settings import Settings
from omcd.host.caching import FileCache
from omcd.host.git import ancestors
from omcd.host.globs import matches_any
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, folder_key, list_names
from omcd.model.facts import Probe, Process
from omcd.model.spend import PriceList
from omcd.model.subjects import MACHINE, Location
from omcd.omc.roots import RootFinder
from omcd.omc.scanner import Scanner
from omcd.omc.teams import own_teams_by_leader
from omcd.sessions.claude.evidence import Evidence
from omcd.sessions.claude.folders import first_folder, recent_transcripts
from omcd.sessions.claude.home import registry_folder
from omcd.sessions.claude.suspects import Ties
from omcd.store.markers import read_pauses
from omcd.store.seen import recall_machine, remember_processes, save_seen


class Snapshot:
    """The evidence that all scopes share."""

    def __init__(
        self,
        settings: Settings,
        cache: FileCache,
        *,
        thorough: bool = False,
        may_write: bool = False,
        is_hurried: bool = False,
    ) -> None:
        self.settings = settings
        self.cache = cache
        self.thorough = thorough  # Read what no rule needs yet, to explain what comes next.
        self.may_write = may_write  # Whether the usage that it reads is kept.
        self.is_hurried = is_hurried  # Whether a long read is left to the daemon's child.
        self.left_usage_unread = False
        self.now = datetime.now(UTC)
        self._memory = recall_machine()._replace(pauses=read_pauses())
        self.evidence = Evidence(cache, settings, self.now, self._memory)
        self.roots = RootFinder(cache)

    def is_excluded(self, folder: str) -> bool:
        """This touches neither the folder nor an excluded mount that does not answer."""
        patterns = self._excluded
        return bool(patterns) and any(matches_any(place, patterns) for place in ancestors(folder))

    @cached_property
    def _excluded(self) -> list[str]:
        given = self.settings.exclude
        return [*given, *(os.path.realpath(path) for path in given if not silent_mount(path))]

    def can_reach(self, folder: str) -> bool:
        """A mount that does not answer is reported, unless the folder is excluded anyway."""
        if self.is_excluded(folder):
            return not silent_mount(folder)
        return self.evidence.losses.can_reach(folder)

    @cached_property
    def _processes_in(self) -> dict[str, list[Process]]:
        given = defaultdict(list)
        for process in self.evidence.registry.processes:
            given[process.cwd].append(process)
        real: dict[str, list[Process]] = defaultdict(list)
        for folder, processes in given.items():
            if folder and self.can_reach(folder):
                real[os.path.realpath(folder)] += processes
        return real

    @cached_property
    def _folders_of_root(self) -> dict[object, list[str]]:
        folders = defaultdict(list)
        for folder in self._processes_in:
            for location in self.roots.locate(folder):
                folders[folder_key(location.root)].append(folder)
        return folders

    @cached_property
    def _folders_beneath(self) -> dict[object, list[str]]:
        folders = defaultdict(list)
        for folder in self._processes_in:
            for place in ancestors(folder):
                folders[folder_key(place)].append(folder)
        return folders

    def processes_at(self, location: Location, *, or_beneath: bool) -> list[Process]:
        if not self._processes_in:
            return []
        folders = self._folders_of_root.get(folder_key(location.root), [])
        if or_beneath:
            folders = sorted({*folders, *self._folders_beneath.get(folder_key(location.path), ())})
        return [process for folder in folders for process in self._processes_in[folder]]

    def folder_of(self, session_id: str) -> str | None:
        """Where a session began."""
        evidence = self.evidence
        if given := next((p.cwd for p in evidence.processes.get(session_id, ()) if p.cwd), None):
            return given
        with suppress(Unreadable):
            return evidence.load(evidence.main_transcript(session_id), first_folder)
        return None

    def locations_of(self, folder: str) -> list[Location]:
        return self.roots.locate(os.path.realpath(folder)) if self.can_reach(folder) else []

    def project_of(self, folder: str) -> str:
        """The root in the home folder serves every folder outside git, and so names none."""
        places = (location.path for location in self.locations_of(folder))
        return next((path for path in places if path != self.roots.home), folder)

    @cached_property
    def ties(self) -> Ties | None:
        return Ties(self.evidence) if self.settings.find_leftovers else None

    @cached_property
    def prices(self) -> PriceList:
        return PriceList(self.settings.prices)

    def written_since(self, moment: datetime) -> list[str]:
        """The sessions whose main transcript was."""
        paths = recent_transcripts(self.evidence.index, moment)
        return [os.path.basename(path).removesuffix(".jsonl") for path in paths]

    @cached_property
    def own_teams(self) -> dict[int, str]:
        return own_teams_by_leader(Scanner(self.cache, self.settings.max_state_file_bytes))

    @property
    def troubled_sessions(self) -> frozenset[str]:
        return self._memory.troubled_sessions

    def knows_every_process(self) -> bool:
        """Whether no process has entered the registry since."""
        try:
            names = list_names(registry_folder()) if self.evidence.is_reachable else ()
        except Unreadable:
            return False
        return self.evidence.registry.names.issuperset(names)

    @property
    def is_remembered(self) -> bool:
        """Whether omcd's memory has all that this shows, but for the time."""

        def running(processes: Iterable[Process]) -> set[tuple[object, ...]]:
            return {
                (p.identity, p.pid, p.session_id) for p in processes if p.probe is Probe.RUNNING
            }

        is_same = running(self.evidence.registry.processes) == running(self._memory.processes)
        return is_same and self.evidence.losses.witness.seen == self._memory.seen

    def remember(self, database: sqlite3.Connection) -> None:
        remember_processes(database, self.evidence.registry.processes, self.now)
        if (seen := self.evidence.losses.witness.seen) != self._memory.seen:
            save_seen(database, MACHINE.key, seen)
