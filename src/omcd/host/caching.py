"""Telling from `stat` alone that a file is as it was, so that work need not be done again."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from omcd.host.reading import Unreadable, signature, status_of

# Coarse file systems stamp two writes alike if they come within this many seconds.
_TIMESTAMP_RESOLUTION = 2.0

T = TypeVar("T")
_Key = tuple[str, object, object]  # The path, what read it, and with what.


def _is_settled(status: os.stat_result) -> bool:
    """Whether any further write would change the signature."""
    return abs(time.time() - status.st_ctime) > _TIMESTAMP_RESOLUTION


def _mark(status: os.stat_result | None) -> int | None:
    return hash(signature(status)) if status else None


class Trail:
    """The paths that were looked at, present or absent, and what each was like."""

    def __init__(self) -> None:
        self._marks: dict[tuple[str, bool], int | None] = {}
        self.is_doubtful = False  # Then it proves nothing, and need not be kept.
        self.most_paths = math.inf  # A longer one is given up.

    def status(self, path: str, *, follow: bool) -> os.stat_result | None:
        try:
            status = status_of(path, follow=follow)
        except Unreadable:
            self.is_doubtful = True
            raise
        if (status and not _is_settled(status)) or len(self._marks) >= self.most_paths:
            self.is_doubtful = True
        if not self.is_doubtful:
            self._marks.setdefault((path, follow), _mark(status))
        return status

    def is_unchanged(self) -> bool:
        try:
            return not self.is_doubtful and all(
                _mark(status_of(path, follow=follow)) == mark
                for (path, follow), mark in self._marks.items()
            )
        except Unreadable:
            return False


class FileCache:
    """Remembers what was made of each file or folder, until it changes."""

    def __init__(self) -> None:
        self._used: dict[_Key, tuple[tuple[int, ...], Any]] = {}
        self._unused: dict[_Key, tuple[tuple[int, ...], Any]] = {}
        self._trail: Trail | None = None

    @contextmanager
    def leaving_trail(self, trail: Trail | None = None) -> Iterator[Trail]:
        """Note every path that `status` is asked about."""
        self._trail = trail or Trail()
        try:
            yield self._trail
        finally:
            self._trail = None

    def status(self, path: str, *, follow: bool = True) -> os.stat_result | None:
        return (self._trail.status if self._trail else status_of)(path, follow=follow)

    def doubt(self) -> None:
        """Note that this look has left something out, so that the next is not spared."""
        if self._trail:
            self._trail.is_doubtful = True

    def load(self, path: str, status: os.stat_result, read: Callable[..., T], *extra: Any) -> T:
        """Return `read(path, *extra)`, which is called only if `status` shows a change."""
        key, current = (path, read, extra), signature(status)
        known = self._used.get(key) or self._unused.get(key)
        if known is None or known[0] != current:
            known = (current if _is_settled(status) else (), read(path, *extra))
        self._used[key] = known
        value: T = known[1]
        return value

    @property
    def size(self) -> int:
        return len(self._used)

    def forget_newest(self, beyond: int, is_unwanted: Callable[[str], bool]) -> None:
        """Of what has been loaded since it had a certain size, drop what will not be asked for."""
        for key in list(islice(reversed(self._used), self.size - beyond)):
            if is_unwanted(key[0]):
                del self._used[key]

    def forget_unused(self) -> None:
        """Drop what has not been loaded since the last call."""
        self._unused, self._used = self._used, {}
