"""Telling evidence that has gone missing from evidence that was never there."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from omcd.model.events import EvidenceLost
from omcd.model.facts import Obstacle, Seen

_STORIES = {
    EvidenceLost.MISSING: "has gone missing",
    EvidenceLost.TRUNCATED: "has been cut short",
    EvidenceLost.DANGLING_LINK: "is a link that leads nowhere",
    EvidenceLost.MOUNT: "is a mount that does not answer",
}


class Witness:
    """Compares one look with what earlier ones saw. `seen` is what the next is to compare with."""

    def __init__(self, known: Mapping[str, Seen], now: datetime, lasts: timedelta) -> None:
        self.known = known
        self.seen: dict[str, Seen] = {}
        self._now = now
        self._lasts = lasts

    def sees(self, key: str, path: str, size: int = 0) -> Obstacle | None:
        """Note what is there. A transcript that has shrunk is lost until it grows again."""
        before = self.known.get(key)
        if before and (size < before.size or (before.lost_at and size == before.size > 0)):
            return self.loses(key, path, EvidenceLost.TRUNCATED, size)
        self.seen[key] = Seen(path, size)
        return None

    def misses(self, key: str) -> Obstacle | None:
        """Note what is not there, which is a loss only if it has been."""
        before = self.known.get(key)
        return self.loses(key, before.path, EvidenceLost.MISSING) if before else None

    def loses(self, key: str, path: str, reason: EvidenceLost, size: int = 0) -> Obstacle | None:
        """The loss, unless it has lasted too long to count."""
        lost_at = self.known.get(key, Seen(path)).lost_at or self._now
        self.seen[key] = Seen(path, size, lost_at)
        is_over = self._now - lost_at > self._lasts
        return None if is_over else Obstacle(path, reason, _STORIES[reason], lost_at)
