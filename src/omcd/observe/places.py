"""Which project each folder belongs to, and which processes work there, at one moment."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from omcd.base.paths import ancestors, matches_any
from omcd.config.settings import Settings
from omcd.host.missing_files import MissingFiles
from omcd.host.mounts import silent_mount
from omcd.host.reading import FileCache, folder_key
from omcd.model.facts import Process
from omcd.model.subjects import Location
from omcd.omc.roots import RootFinder


class Places:
    """Maps folders to projects for one sweep, skipping mounts that do not answer."""

    def __init__(self, settings: Settings, cache: FileCache, missing_files: MissingFiles) -> None:
        self.roots = RootFinder(cache)
        self._settings = settings
        self._missing_files = missing_files
        self._locations: dict[str, list[Location]] = {}

    def is_excluded(self, folder: str) -> bool:
        """Whether the settings exclude a folder. It never touches a mount that does not answer."""
        patterns = self._excluded
        return bool(patterns) and any(matches_any(place, patterns) for place in ancestors(folder))

    @cached_property
    def _excluded(self) -> list[str]:
        given = self._settings.exclude
        return [*given, *(os.path.realpath(path) for path in given if not silent_mount(path))]

    def can_reach(self, folder: str) -> bool:
        """Whether a folder's mount answers. One that does not is reported, unless excluded."""
        if self.is_excluded(folder):
            return not silent_mount(folder)
        return self._missing_files.can_reach(folder)

    def locations_of(self, folder: str) -> list[Location]:
        if folder not in self._locations:
            is_reachable = self.can_reach(folder)
            self._locations[folder] = (
                self.roots.locate(os.path.realpath(folder)) if is_reachable else []
            )
        return self._locations[folder]

    def checkout_of(self, folder: str) -> str | None:
        checkout = (
            self.roots.checkout_of(os.path.realpath(folder)) if self.can_reach(folder) else None
        )
        return checkout.top if checkout else None

    def project_of(self, folder: str) -> str:
        """A folder's project, or the folder itself if OMC keeps its state in the home folder."""
        places = (location.path for location in self.locations_of(folder))
        return next((path for path in places if path != self.roots.home), folder)


class Whereabouts:
    """An index of processes by the projects that they work in."""

    def __init__(self, places: Places, processes: Iterable[Process]) -> None:
        self._home = places.roots.home
        self._in_root: dict[object, list[Process]] = defaultdict(list)
        self._beneath: dict[object, list[Process]] = defaultdict(list)
        given = defaultdict(list)
        for process in processes:
            given[process.cwd].append(process)
        for folder, there in given.items():
            if folder and places.can_reach(folder):
                for location in places.locations_of(folder):
                    self._in_root[folder_key(location.root)] += there
                for place in ancestors(os.path.realpath(folder)):
                    self._beneath[folder_key(place)] += there

    def at(self, location: Location, *, or_beneath: bool) -> tuple[Process, ...]:
        """The processes that use a project's state root, or also any in a folder beneath it."""
        if not self._in_root:
            return ()
        beneath: Iterable[Process] = self._beneath.get(folder_key(location.path), ())
        # OMC's Stop hook falls back to the home folder's modes, so any process may use those.
        if location.path == self._home:
            beneath = chain.from_iterable(self._in_root.values())
        beneath = beneath if or_beneath else ()
        return tuple(dict.fromkeys((*self._in_root.get(folder_key(location.root), ()), *beneath)))
