"""Finds the projects and sessions to look at.

Folders come from the command line, the settings and recent sessions. The disk is never crawled.
"""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from omcd.base.paths import ancestors
from omcd.config.settings import Settings
from omcd.host.git import find_checkout, worktrees
from omcd.model.facts import Probe, Process
from omcd.model.subjects import MACHINE, Location, Scope, SessionScope
from omcd.observe.sessions import has_loose_ends, processes_of
from omcd.observe.snapshot import Snapshot
from omcd.omc.names import state_folder
from omcd.omc.roots import RootFinder, merge
from omcd.store.diagnostics import log_step
from omcd.store.seen import reflected_repositories


def _configured(pattern: str, may_look: Callable[[str], bool]) -> list[str]:
    if not may_look(pattern):
        return []
    matches = [pattern] if os.path.isdir(pattern) else glob.glob(pattern)
    return [os.path.realpath(match) for match in filter(may_look, matches) if os.path.isdir(match)]


def _chosen_folders(settings: Settings, may_look: Callable[[str], bool]) -> list[str]:
    folders = [folder for pattern in settings.projects for folder in _configured(pattern, may_look)]
    if settings.discover or not settings.projects:
        with suppress(FileNotFoundError):
            folders.append(os.getcwd())
    # Under launchd the working folder is /, which is no project.
    return [folder for folder in folders if folder != "/"]


def _surviving_folder(folder: str) -> str | None:
    """The folder itself, or the checkout that contained it if it has been deleted."""
    if os.path.isdir(folder):
        return os.path.realpath(folder)
    checkout = find_checkout(folder)
    return os.path.realpath(checkout.top) if checkout else None


def _with_worktrees(folders: set[str], roots: RootFinder) -> Iterator[str]:
    yield from folders
    repositories = {each.common_dir: each for each in map(roots.checkout_of, folders) if each}
    for checkout in repositories.values():
        yield from (top for top in worktrees(checkout) if top not in folders and os.path.isdir(top))


class Discovery:
    """The folders and projects that a sweep, or one of omcd's commands, is to look at."""

    def __init__(self, named: Sequence[str], snapshot: Snapshot) -> None:
        settings = snapshot.settings
        self._roots = snapshot.places.roots
        self._snapshot = snapshot
        self._is_named = bool(named)
        self._chosen = list(
            named or filter(self._is_included, _chosen_folders(settings, self._is_included))
        )
        self._live: set[str] = set()
        folders = set(self._chosen)
        if settings.discover and not named:
            processes = processes_of(snapshot.omc_runner)
            since = snapshot.now - settings.discovery_window
            used = {process.cwd for process in processes if process.cwd}
            used.update(snapshot.omc_runner.recent_folders(since))
            pointed_to = map(_surviving_folder, filter(self._is_included, used))
            folders.update(filter(self._is_included, filter(None, pointed_to)))
            folders = set(filter(self._is_included, _with_worktrees(folders, self._roots)))
            self._live = {p.cwd for p in processes if p.cwd and p.probe is Probe.RUNNING}
        self.folders = sorted(folders)
        log_step("discovered", folders=len(folders))

    def _is_included(self, folder: str) -> bool:
        snapshot = self._snapshot
        return self._is_named or (
            not snapshot.places.is_excluded(folder) and snapshot.places.can_reach(folder)
        )

    def locations(self) -> list[Location]:
        """The projects that have OMC state, that the user chose, or that have a live session."""
        found = [place for folder in self._chosen for place in self._roots.locate_named(folder)]
        if self.only_in is None:  # ultrapower copies every project's modes to the home folder.
            home = self._roots.home
            found += filter(may_have_state, (p for p in self._roots.locate(home) if p.path == home))
        for folder in set(self.folders).difference(self._chosen):
            found += [
                location
                for location in self._roots.locate(folder)
                if folder in self._live or may_have_state(location)
            ]
        return [location for location in merge(found) if self._is_included(location.path)]

    def scopes(self) -> list[Scope]:
        return [*self.locations(), *_sessions_in_view(self._snapshot, self.only_in), MACHINE]

    @property
    def only_in(self) -> list[str] | None:
        """The folders whose sessions count, or None if all do."""
        return None if self._snapshot.settings.discover and not self._is_named else self._chosen

    def reflected_folders(self) -> list[str]:
        """The folders in which reflect may have stored findings."""
        others = reflected_repositories() if self.only_in is None else ()
        return [*self.folders, *filter(self._is_included, others)]


def _sessions_in_view(snapshot: Snapshot, only_in: Sequence[str] | None) -> list[SessionScope]:
    """The sessions that run or ran lately, left work unfinished, or have trouble or leftovers."""
    settings, sessions = snapshot.settings, snapshot.sessions
    oldest = snapshot.now - settings.session_memory

    def is_current(process: Process) -> bool:
        if process.probe is not Probe.GONE:
            return True
        if process.is_remembered:
            return has_loose_ends(sessions.main_of(process.session_id))
        last = sessions.dated(process.session_id).last_activity
        times = (last, process.last_seen, process.status_since, process.started_at)
        return any(at and at >= oldest for at in times)

    view = View(snapshot, only_in)
    wanted = {p.session_id for p in sessions.processes if is_current(p)}
    wanted.update(snapshot.memory.troubled_sessions)
    for program in snapshot.programs.values() if settings.find_leftovers else ():
        wanted.update(program.sessions_with_leftovers())
    # The registry does not name every session, and a headless run may come and go between sweeps.
    wanted.update(
        sessions.written_since(snapshot.now - max(settings.runaway_window, settings.news_age))
    )
    wanted.update(each for each, main in sessions.recent.runs.items() if has_loose_ends(main))
    return [
        SessionScope(session_id)
        for session_id in sorted(wanted)
        if view.holds(sessions.folder_of(session_id))
    ]


class View:
    """Selects sessions by folder: those in `only_in` and its projects, or all if that is None."""

    def __init__(self, snapshot: Snapshot, only_in: Sequence[str] | None) -> None:
        self._snapshot = snapshot
        self._only_in = None if only_in is None else set(only_in)
        self._answers: dict[str | None, bool] = {}

    @cached_property
    def _projects(self) -> set[str]:
        return set(map(self._snapshot.places.project_of, self._only_in or ()))

    def holds(self, folder: str | None) -> bool:
        if folder not in self._answers:
            self._answers[folder] = self._holds(folder)
        return self._answers[folder]

    def _holds(self, folder: str | None) -> bool:
        """Whether a folder is selected. An unknown one is, so its session's incidents can clear."""
        snapshot = self._snapshot
        if folder is None or self._only_in is None:
            return folder is None or not snapshot.places.is_excluded(folder)
        real = os.path.realpath(folder) if snapshot.places.can_reach(folder) else folder
        is_beneath = not self._only_in.isdisjoint(("/", *ancestors(real)))
        return is_beneath or snapshot.places.project_of(real) in self._projects


def may_have_state(location: Location) -> bool:
    try:
        os.lstat(state_folder(location.root))
    except OSError as error:
        return isinstance(error, PermissionError)  # A denied folder must be reported.
    return True
