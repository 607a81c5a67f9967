"""The machine at one moment."""

import os
from collections import defaultdict
from datetime import UTC, datetime

from omcd.config.settings import Settings
from omcd.host.caching import FileCache
from omcd.host.reading import is_within
from omcd.model.facts import Location, Process, Project
from omcd.omc.roots import RootFinder
from omcd.omc.scanner import Scanner
from omcd.omc.state import find_mode_files
from omcd.sessions.claude.evidence import Evidence
from omcd.sessions.claude.home import claude_home

# Trouble in Claude Code's own folder belongs to no project.
NO_PROJECT = Location("", "")


class Snapshot:
    """Looks at projects as they are at one moment, sharing the evidence between them."""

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

    def look_at_claude_home(self) -> Project:
        scanner = Scanner(self.cache, self.settings.max_state_file_bytes)
        return Project(
            location=NO_PROJECT,
            misplaced_modes=find_mode_files(scanner, claude_home()),
            obstacles=self.evidence.obstacles,
        )

    def processes_at(self, location: Location, *, or_beneath: bool) -> list[Process]:
        folders = self._folders_of_root.get(location.root, [])
        if or_beneath:
            beneath = (folder for folder in self._processes_in if is_within(folder, location.path))
            folders = list({*folders, *beneath})
        return [process for folder in folders for process in self._processes_in[folder]]
