"""omcd's own locks. The kernel releases them when their holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omcd.base.errors import Failure
from omcd.host.writing import make_private_folder

_POLL_SECONDS = 0.005


class Busy(Failure):
    """Someone else holds a lock."""


@contextmanager
def flock(path: Path, wait_seconds: float) -> Iterator[int]:
    """Hold an exclusive lock on a file or an existing folder, and yield its descriptor."""
    make_private_folder(path.parent)
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
    try:
        tries = int(wait_seconds / _POLL_SECONDS)
        while not _try_lock(descriptor, fcntl.LOCK_EX):
            if (tries := tries - 1) < 0:
                raise Busy(f"another omcd holds {path}")
            time.sleep(_POLL_SECONDS)
        yield descriptor
    finally:
        # Closing is not enough if a child has inherited the descriptor.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
