"""Telling evidence that has gone missing from evidence that was never there."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, is_dangling, status_of
from omcd.model.events import EvidenceLost
from omcd.model.facts import Account, KnownFile, ReadError

_STORIES = {
    EvidenceLost.MISSING: "has gone missing",
    EvidenceLost.TRUNCATED: "has been cut short",
    EvidenceLost.DANGLING_LINK: "is a link that leads nowhere",
    EvidenceLost.MOUNT: "is a mount that does not answer",
}


class KnownFiles:
    """Compares one look with what earlier ones saw. `seen` is what the next is to compare with."""

    def __init__(self, known: Mapping[str, KnownFile], now: datetime, lasts: timedelta) -> None:
        self.known = known
        self.seen: dict[str, KnownFile] = {}
        self._now = now
        self._lasts = lasts

    def sees(self, key: str, path: str, size: int = 0) -> ReadError | None:
        """Note what is there. A transcript that has shrunk is lost until it grows again."""
        before = self.known.get(key)
        if before and (size < before.size or (before.lost_at and size == before.size > 0)):
            return self.loses(key, path, EvidenceLost.TRUNCATED, size)
        self.seen[key] = KnownFile(path, size)
        return None

    def misses(self, key: str) -> ReadError | None:
        """Note what is not there, which is a loss only if it has been."""
        before = self.known.get(key)
        return self.loses(key, before.path, EvidenceLost.MISSING) if before else None

    def loses(self, key: str, path: str, reason: EvidenceLost, size: int = 0) -> ReadError | None:
        """Note a loss, and return it unless it has lasted too long to count."""
        lost_at = self.known.get(key, KnownFile(path)).lost_at or self._now
        self.seen[key] = KnownFile(path, size, lost_at)
        is_over = self._now - lost_at > self._lasts
        return None if is_over else ReadError(path, reason, _STORIES[reason], lost_at)


class MissingFiles:
    def __init__(self, known_files: KnownFiles) -> None:
        self.known_files = known_files
        self.found: dict[str, ReadError] = {}
        self.hides_every_session = False
        # A mount stays lost until it answers, even in a look that has no business there.
        for path, seen in known_files.known.items():
            if seen.lost_at:
                self.can_reach(path)

    def note(self, path: str, reason: EvidenceLost) -> bool:
        """Note a loss, and say whether it still counts."""
        if loss := self.known_files.loses(path, path, reason):
            self.found[path] = loss
        return loss is not None

    def can_reach(self, path: str) -> bool:
        """Whether a path can be touched. Ask this of any that someone else has named."""
        if mount := silent_mount(path):
            self.note(mount, EvidenceLost.MOUNT)
        return mount is None

    def check_account(self, account: Account, *, was_in_use: bool) -> bool:
        """Whether an account can be touched. Only one that was in use can hide a session."""
        home, parts = account.folder, (account.registry, account.transcripts)
        if mount := next(filter(None, map(silent_mount, parts)), None):
            self.hides_every_session |= self.note(mount, EvidenceLost.MOUNT) and was_in_use
            return False
        for folder in parts if self._is_there(home, was_in_use) else ():
            self._is_there(folder, was_in_use)
        return True

    def _is_there(self, folder: str, was_in_use: bool) -> bool:
        with suppress(Unreadable):  # What is denied is reported by whoever reads it.
            if status_of(folder):
                self.known_files.sees(folder, folder)
                return True
            if is_dangling(folder):
                is_lost = self.note(folder, EvidenceLost.DANGLING_LINK)
                self.hides_every_session |= is_lost and was_in_use
            elif folder in self.known_files.known and was_in_use:
                self.hides_every_session |= self.note(folder, EvidenceLost.MISSING)
        return False
