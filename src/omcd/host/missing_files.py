"""Tells evidence that has gone missing from evidence that was never there.

A session without a transcript looks silent, and so dead. If an earlier sweep saw that transcript,
its absence proves nothing, and the session must count as unknown.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from omcd.host.mounts import silent_mount, why_silent
from omcd.host.reading import Unreadable, is_dangling, status_of
from omcd.model.events import EvidenceLost
from omcd.model.facts import Account, KnownFile, ReadError

_DETAILS = {
    EvidenceLost.MISSING: "has gone missing",
    EvidenceLost.TRUNCATED: "has been cut short",
    EvidenceLost.DANGLING_LINK: "is a link that leads nowhere",
}


class KnownFiles:
    """Compares the files of this sweep with `known`, which earlier sweeps saw.

    `seen` is stored, and becomes the next sweep's `known`. A loss is reported for `lasts`.
    """

    def __init__(self, known: Mapping[str, KnownFile], now: datetime, lasts: timedelta) -> None:
        self.known = known
        self.seen: dict[str, KnownFile] = {}
        self._now = now
        self._lasts = lasts

    def sees(self, key: str, path: str, size: int = 0) -> ReadError | None:
        """Note a file that exists. A transcript that has shrunk is lost until it grows again."""
        before = self.known.get(key)
        if before and (size < before.size or (before.lost_at and size == before.size > 0)):
            return self.loses(key, path, EvidenceLost.TRUNCATED, size)
        self.seen[key] = KnownFile(path, size)
        return None

    def misses(self, key: str) -> ReadError | None:
        """Note a file that is absent. That is a loss only if an earlier sweep saw the file."""
        before = self.known.get(key)
        return self.loses(key, before.path, EvidenceLost.MISSING) if before else None

    def loses(self, key: str, path: str, reason: EvidenceLost, size: int = 0) -> ReadError | None:
        """Note a loss, and return it unless it has lasted too long to count."""
        lost_at = self.known.get(key, KnownFile(path)).lost_at or self._now
        self.seen[key] = KnownFile(path, size, lost_at)
        if self._now - lost_at > self._lasts:
            return None
        detail = why_silent(path) if reason is EvidenceLost.MOUNT else _DETAILS[reason]
        return ReadError(path, reason, detail, lost_at)


class MissingFiles:
    """One sweep's losses among the accounts' folders, and the silent mounts that it has met."""

    def __init__(self, known_files: KnownFiles) -> None:
        self.known_files = known_files
        self.found: dict[str, ReadError] = {}
        self.hides_every_session = False
        # Ask each lost mount again, so that it stays reported even if this sweep never needs it.
        for path, seen in known_files.known.items():
            if seen.lost_at:
                self.can_reach(path)

    def note(self, path: str, reason: EvidenceLost) -> bool:
        """Note a loss, and say whether it is recent enough to be reported."""
        if loss := self.known_files.loses(path, path, reason):
            self.found[path] = loss
        return loss is not None

    def can_reach(self, path: str) -> bool:
        """Whether a path can be touched without blocking. If not, its mount is noted as lost."""
        if mount := silent_mount(path):
            self.note(mount, EvidenceLost.MOUNT)
        return mount is None

    def check_account(self, account: Account, *, was_in_use: bool) -> bool:
        """Note an account's lost folders, and say whether it can be touched without blocking.

        If the account was in use, a loss sets `hides_every_session`: any session may be in it.
        """
        home, parts = account.folder, (account.registry, account.transcripts)
        if mount := next(filter(None, map(silent_mount, parts)), None):
            self.hides_every_session |= self.note(mount, EvidenceLost.MOUNT) and was_in_use
            return False
        for folder in parts if self._is_there(home, was_in_use) else ():
            self._is_there(folder, was_in_use)
        return True

    def _is_there(self, folder: str, was_in_use: bool) -> bool:
        with suppress(Unreadable):  # A denied folder is reported by the code that reads it.
            if status_of(folder):
                self.known_files.sees(folder, folder)
                return True
            if is_dangling(folder):
                is_lost = self.note(folder, EvidenceLost.DANGLING_LINK)
                self.hides_every_session |= is_lost and was_in_use
            elif folder in self.known_files.known and was_in_use:
                self.hides_every_session |= self.note(folder, EvidenceLost.MISSING)
        return False
