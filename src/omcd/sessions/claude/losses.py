"""The folders and mounts that the whole machine's evidence depends on, and their loss."""

from contextlib import suppress

from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, is_dangling, status_of
from omcd.model.events import EvidenceLost
from omcd.model.facts import Account, Obstacle
from omcd.sessions.witness import Witness


class Losses:
    def __init__(self, witness: Witness) -> None:
        self.witness = witness
        self.found: dict[str, Obstacle] = {}
        self.hides_every_session = False
        # A mount stays lost until it answers, even in a look that has no business there.
        for path, seen in witness.known.items():
            if seen.lost_at:
                self.can_reach(path)

    def note(self, path: str, reason: EvidenceLost) -> bool:
        """Say whether the loss still counts."""
        if loss := self.witness.loses(path, path, reason):
            self.found[path] = loss
        return loss is not None

    def can_reach(self, path: str) -> bool:
        """Ask this before touching a path that someone else has named."""
        if mount := silent_mount(path):
            self.note(mount, EvidenceLost.MOUNT)
        return mount is None

    def check_account(self, account: Account) -> bool:
        """Say whether it can be touched. One that never existed is no loss."""
        home, parts = account.folder, (account.registry, account.transcripts)
        if mount := next(filter(None, map(silent_mount, parts)), None):
            self.hides_every_session |= self.note(mount, EvidenceLost.MOUNT)
            return False
        for folder in parts if self._is_there(home) else ():
            self._is_there(folder)
        return True

    def _is_there(self, folder: str) -> bool:
        with suppress(Unreadable):  # What is denied is reported by whoever reads it.
            if status_of(folder):
                self.witness.sees(folder, folder)
                return True
            if is_dangling(folder):
                self.hides_every_session |= self.note(folder, EvidenceLost.DANGLING_LINK)
            elif folder in self.witness.known:
                self.hides_every_session |= self.note(folder, EvidenceLost.MISSING)
        return False
