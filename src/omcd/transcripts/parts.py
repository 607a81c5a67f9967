"""The small pieces of which a `Thread` is made, and that its folds share."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal, TypeVar

from msgspec import Struct

from omcd.transcripts.entries import ToolKind

UNDATED = datetime.fromtimestamp(0, UTC)
MOST_LISTED = 1000  # A thread keeps at most this many tasks, timers, files or commits.

K = TypeVar("K")
V = TypeVar("V")


class Part(Struct, frozen=True, array_like=True, gc=False):
    """A piece of a thread. It is stored as a list, without the names of its fields."""


class Mark(Part, frozen=True):
    """When something was said, and where to read it back."""

    at: datetime
    offset: int


class OpenCall(Part, frozen=True):
    tool: str
    kind: ToolKind = ToolKind.OTHER
    id: str = ""
    at: datetime = UNDATED
    offset: int = 0
    digest: int = 0
    target: int = 0  # A digest of the file that it edits, or of the timer or task that it ends.
    edits_code: bool = False
    sleeps: bool = False
    commits: Literal["commit", "amended"] | None = None  # Set if it runs `git commit`.
    waits_until: datetime | None = None
    yields_after: timedelta | None = None  # See `WillYield`.

    @property
    def delegates(self) -> bool:
        return self.kind is ToolKind.DELEGATE


@lru_cache(maxsize=16)  # A reply's records and its bill repeat their ids.
def digest(text: str | None) -> int:
    """A digest that fits SQLite's integers. Replies are stored by it, so it never changes."""
    if not text:
        return 0
    hashed = hashlib.blake2b(text.encode(errors="replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def appended(items: tuple[V, ...], item: V, limit: int = MOST_LISTED) -> tuple[V, ...]:
    """Add an item at the end. Beyond the limit, the oldest is dropped."""
    return (*items[1 - limit :], item)


def with_newest(known: Mapping[K, V], key: K, value: V, limit: int = MOST_LISTED) -> dict[K, V]:
    """Enter an item as the newest. Beyond the limit, the oldest is dropped."""
    others = tuple(without(known, key).items())
    return dict(appended(others, (key, value), limit))


def without(known: Mapping[K, V], key: K) -> dict[K, V]:
    others = dict(known)
    others.pop(key, None)
    return others
