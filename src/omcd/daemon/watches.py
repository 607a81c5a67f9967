"""Watching folders for file events, with watchdog.

An event only wakes the worker. If one is missed, the next periodic sweep finds the change.
"""

import errno
import os
import resource
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from omcd.base.errors import explain
from omcd.base.paths import ancestors, is_within
from omcd.daemon.wakeups import Wakeups
from omcd.host import platforms
from omcd.host.mounts import distinct
from omcd.host.writing import TEMP_MARK
from omcd.model.events import WatchFailed
from omcd.model.subjects import Location
from omcd.omc.names import is_lock, shows_only_life, state_folder
from omcd.programs import owner_of
from omcd.store.audit import AuditEvent, entry

_FOLDER_EVENTS: list[type[events.FileSystemEvent]] = [
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
# Without this filter, each file that the worker reads would raise an event and wake it again.
_WRITE_EVENTS: list[type[events.FileSystemEvent]] = [
    *_FOLDER_EVENTS,
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.FileAttribEvent,
]
# While `.omc/state` does not exist, `.omc` or else the project's folder is watched in its place.
_AWAITING_LEVELS = 3
_DESCRIPTORS = 10_240
# A wake-up's key is a project's state root, or one of these two followed by a path.
PROGRAM_FOLDER = "program folder:"
TRANSCRIPT = "transcript:"
# A busy session writes many times a second, and no alarm needs to hear of that sooner.
_TRANSCRIPT_DELAY_SECONDS = 2.0
_LIMITS = {
    errno.ENOSPC: "fs.inotify.max_user_watches",
    errno.EMFILE: "fs.inotify.max_user_instances",
}


class _Target(NamedTuple):
    folder: str
    is_wanted: bool  # False for a parent that is watched until the wanted folder is made.
    device: int
    inode: int


class _Handler(events.FileSystemEventHandler):
    """Wakes the worker. It must never raise, since that ends watchdog's thread for all folders."""

    def __init__(self, folder: str, key: str, wakeups: Wakeups) -> None:
        self._folder = folder
        self._key = key
        self._wakeups = wakeups
        self.is_lost = False

    def dispatch(self, event: events.FileSystemEvent) -> None:
        path = os.fsdecode(event.dest_path or event.src_path)
        if path == self._folder and isinstance(event, events.DirDeletedEvent):
            # This watch is dead. `_arm` could not tell, as a new folder often gets the same inode.
            self.is_lost = True
        name = os.path.basename(path)
        if self._key.startswith(PROGRAM_FOLDER) and owner_of(path):
            self._wakeups.note_change(TRANSCRIPT + path, _TRANSCRIPT_DELAY_SECONDS)
        # Each try at an action writes a lock and a temp file. If those woke the worker, an action
        # that fails would be tried in a loop. A mere sign of life gives nothing to act on either.
        elif TEMP_MARK not in path and not is_lock(path) and not shows_only_life(name):
            self._wakeups.note_change(self._key)


class _Watch(NamedTuple):
    target: _Target
    handler: _Handler
    handle: ObservedWatch


def _awaiting_events() -> list[type[events.FileSystemEvent]]:
    # On macOS, watchdog reports a new subfolder only as a modification of its parent.
    needs_more = platforms.PLATFORM.watches_whole_trees
    return [*_FOLDER_EVENTS, *([events.DirModifiedEvent] if needs_more else [])]


def _is_home_or_above(folder: str) -> bool:
    return is_within(os.path.realpath(os.path.expanduser("~")), os.path.realpath(folder))


def _allow_more_descriptors() -> None:
    """Raise the limit on open files. On macOS a watch holds one for each folder above it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _target_for(folder: str) -> _Target | None:
    """What to watch for changes in a folder: the folder, or a parent if it does not exist."""
    for level, place in enumerate(ancestors(folder)):
        if level == _AWAITING_LEVELS:
            break
        with suppress(OSError):
            status = os.stat(place)
            # A watch set on an unreadable folder gets no events, even once it becomes readable.
            is_usable = os.access(place, os.R_OK | os.X_OK)
            if level and platforms.PLATFORM.watches_whole_trees and _is_home_or_above(place):
                return None
            if not level and os.path.islink(place):
                continue  # A link could lead to a huge tree, which would use up the watches.
            return _Target(place, not level, status.st_dev, status.st_ino) if is_usable else None
    return None


def _last_change(location: Location) -> float:
    try:
        return os.stat(state_folder(location.root)).st_mtime
    except OSError:
        return 0


class Watches:
    def __init__(self, wakeups: Wakeups, announce: Callable[[AuditEvent], None]) -> None:
        self._announce = announce
        self._folders: dict[str, str] = {}
        self._failing: set[str] = set()
        self._wakeups = wakeups
        self._watches: dict[str, _Watch] = {}
        _allow_more_descriptors()
        self._observer = Observer()
        self._observer.start()

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()

    def cover(self, locations: Sequence[Location], others: Iterable[str], limit: int) -> None:
        """Watch the programs' own folders, and the state of the `limit` busiest projects."""
        if len(locations) > limit:
            locations = sorted(locations, key=_last_change, reverse=True)[:limit]
        self._folders = {location.root: state_folder(location.root) for location in locations}
        self._folders |= {PROGRAM_FOLDER + each: each for each in distinct(others)}
        self._drop_unwanted()
        self._failing.intersection_update(self._folders)
        for key in self._folders:
            self.rearm(key)

    def rearm(self, key: str) -> None:
        """Set a watch again if its folder has been made, deleted or replaced."""
        if key not in self._folders:
            return
        try:
            self._arm(key, self._folders[key])
        except (OSError, RuntimeError) as error:
            # Once a system limit is reached every further folder fails, so log only the first.
            if not self._failing:
                limit = _LIMITS.get(getattr(error, "errno", 0))
                cause = f"{limit} is used up" if limit else explain(error)
                message = f"cannot watch {self._folders[key]}: {cause}; periodic sweeps go on"
                reason = WatchFailed.LIMIT if limit else WatchFailed.ERROR
                self._announce(entry("warning", reason, message, path=self._folders[key]))
            self._failing.add(key)
        else:
            self._failing.discard(key)

    def _drop_unwanted(self) -> None:
        """Drop the watches that are no longer needed, and any whose thread has ended."""
        alive = {emitter.watch for emitter in tuple(self._observer.emitters) if emitter.is_alive()}
        for key, watch in list(self._watches.items()):
            if key not in self._folders or watch.handle not in alive:
                self._drop(key)

    def _arm(self, key: str, folder: str) -> None:
        """Make sure that changes in `folder`, or its making, wake `key`. May raise OSError.

        What happened before this call may have gone unseen, so look at the folder afterwards.
        """
        while True:
            target, watch = _target_for(folder), self._watches.get(key)
            if watch and watch.target == target and not watch.handler.is_lost:
                return
            if watch:
                self._drop(key)
            if target is None:
                return
            # Then check again, since a subfolder may have been made before the watch began.
            with suppress(FileNotFoundError):
                self._watches[key] = self._schedule(key, target)

    def _schedule(self, key: str, target: _Target) -> _Watch:
        real_folder = os.path.realpath(target.folder)
        handler = _Handler(real_folder, key, self._wakeups)
        handle = self._observer.schedule(
            handler,
            real_folder,
            recursive=target.is_wanted,
            event_filter=_WRITE_EVENTS if target.is_wanted else _awaiting_events(),
        )
        return _Watch(target, handler, handle)

    def _drop(self, key: str) -> None:
        handle = self._watches.pop(key).handle
        # Projects whose state folders do not exist yet can share the watch on a common parent.
        # Wake the others, so that they set their watches again.
        for other in [k for k, watch in self._watches.items() if watch.handle == handle]:
            del self._watches[other]
            self._wakeups.note_change(other)
        with suppress(KeyError, OSError):
            self._observer.unschedule(handle)
