"""The machine at one moment."""

import os
from collections import defaultdict
from datetime import UTC, datetime

from omcd.config.settings import Settings
from omcd.host.caching import FileCache
from omcd.host.reading import Unreadable, is_within, list_names
from omcd.model.facts import Process
from omcd.model.subjects import Location
from omcd.omc.roots import RootFinder
from omcd.sessions.claude.evidence import Evidence
from omcd.sessions.claude.home import registry_folder


class Snapshot:
    """The evidence that all scopes share."""

    def __init__(self, settings: Settings, cache: FileCache, *, thorough: bool = False) -> None:
        self.settings = settings
        self.cache = cache
        self.thorough = thorough  # Read what no rule needs yet, to explain what comes next.
        self.now = datetime.now(UTC)
        self.evidence = Evidence(cache, settings, self.now)
        self.roots = RootFinder(cache)
        self._processes_in: dict[str, list[Process]] = defaultdict(list)
        for process in self.evidence.registry.processes:
            if process.cwd:
                self._processes_in[os.path.realpath(process.cwd)].append(process)
        self._folders_of_root: dict[str, list[str]] = defaultdict(list)
        for folder in self._processes_in:
            for location in self.roots.locate(folder):
                self._folders_of_root[location.root].append(folder)

    def processes_at(self, location: Location, *, or_beneath: bool) -> list[Process]:
        folders = self._folders_of_root.get(location.root, [])
        if or_beneath:
            beneath = (folder for folder in self._processes_in if is_within(folder, location.path))
            folders = list({*folders, *beneath})
        return [process for folder in folders for process in self._processes_in[folder]]

    def knows_every_process(self) -> bool:
        """Whether no process has entered the registry since."""
        try:
            return set(list_names(registry_folder())) <= self.evidence.registry.names
        except Unreadable:
            return False
