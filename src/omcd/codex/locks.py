"""Finds which process runs each of Codex's threads, by who holds the thread's lock."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from omcd.codex.index import NAME
from omcd.host import platforms
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, list_names, signature, status_of
from omcd.model.events import StateUnreadable
from omcd.model.facts import Account, Process

_FOLDER_LOCK = ".coordination.lock"  # Codex holds it while it creates or deletes thread locks.


class Locks:
    """Each open thread has a lock file. Codex holds the lock, and deletes it at a clean exit."""

    def __init__(self, accounts: Iterable[Account], remembered: Sequence[Process]) -> None:
        self.files: dict[str, os.stat_result] = {}
        self.holders: dict[str, int] = {}
        self.problem: Unreadable | None = None
        self._remembered = remembered
        try:
            for folder in (f"{account.folder}/thread-writer-locks" for account in accounts):
                self._read(folder)
        except Unreadable as problem:
            self.problem = problem

    def _read(self, folder: str) -> None:
        names = () if silent_mount(folder) else list_names(folder)
        ids = {f"{folder}/{n}": n.removesuffix(".lock") for n in names if not n.startswith(".")}
        files = {path: status for path in ids if (status := status_of(path))}
        for path, pid in _holders_of(folder, files).items():
            is_taken_over = self._was_held_by_another(holder_identity(ids[path], files[path]), pid)
            if not (is_taken_over and _is_being_deleted(path, files[path], pid)):
                self.holders[ids[path]] = pid
        self.files |= {ids[path]: status for path, status in files.items()}

    def _was_held_by_another(self, identity: str, pid: int) -> bool:
        pids = {process.pid for process in self._remembered if process.identity == identity}
        return bool(pids) and pid not in pids


def holder_identity(session_id: str, lock: os.stat_result) -> str:
    """Identify one run of a session. A pid cannot: it may run many sessions, or one twice."""
    return f"holder of {session_id} {lock.st_mtime_ns}"


def _holders_of(folder: str, files: Mapping[str, os.stat_result]) -> dict[str, int]:
    try:
        return platforms.PLATFORM.lock_holders(files, NAME) if files else {}
    except OSError as error:
        detail = f"cannot be probed: {error.strerror}"
        raise Unreadable(folder, StateUnreadable.IO_ERROR, detail) from None


def _is_being_deleted(path: str, lock: os.stat_result, pid: int) -> bool:
    """Whether a process took a dead Codex's lock only to delete it, as each new Codex does.

    Such a process holds the folder's lock until it has deleted the dead one's. So either it still
    holds the folder's lock, or the dead one's file has by now been deleted or replaced.
    """
    folder = os.path.dirname(path)
    folder_lock = f"{folder}/{_FOLDER_LOCK}"
    with suppress(Unreadable):
        status = status_of(folder_lock)
        if status and pid in _holders_of(folder, {folder_lock: status}).values():
            return True
    now = status_of(path)
    return now is None or signature(now) != signature(lock)
