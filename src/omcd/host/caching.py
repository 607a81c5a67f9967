"""Telling from `stat` alone that a file is as it was, so that work need not be done again."""

import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

from omcd.host.reading import signature

# Coarse file systems stamp two writes alike if they come within this many seconds.
_TIMESTAMP_RESOLUTION = 2.0

T = TypeVar("T")
_Key = tuple[str, object, object]  # The path, what read it, and with what.


def _is_settled(status: os.stat_result) -> bool:
    """Whether any further write would change the signature."""
    return abs(time.time() - status.st_ctime) > _TIMESTAMP_RESOLUTION


class FileCache:
    """Remembers what was made of each file or folder, until it changes."""

    def __init__(self) -> None:
        self._used: dict[_Key, tuple[tuple[int, ...], Any]] = {}
        self._unused: dict[_Key, tuple[tuple[int, ...], Any]] = {}

    def load(self, path: str, status: os.stat_result, read: Callable[..., T], *extra: Any) -> T:
        """Return `read(path, *extra)`, which is called only if `status` shows a change."""
        key, current = (path, read, extra), signature(status)
        known = self._used.get(key) or self._unused.get(key)
        if known is None or known[0] != current:
            known = (current if _is_settled(status) else (), read(path, *extra))
        self._used[key] = known
        value: T = known[1]
        return value

    def forget_unused(self) -> None:
        """Drop what has not been loaded since the last call."""
        self._unused, self._used = self._used, {}
