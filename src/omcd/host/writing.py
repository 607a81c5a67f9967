"""Atomic writes, which leave a file's old content or its new after a crash, and file locks."""

import fcntl
import os
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omcd.base.errors import Failure

# The prefix of omcd's temp files. They cannot end in ".tmp": OMC deletes those as a session ends.
TEMP_MARK = ".omcd-"
_POLL_SECONDS = 0.005


def make_private_folder(path: str | os.PathLike[str]) -> None:
    """Like `makedirs`, but the parents are 0700 too."""
    if not os.path.isdir(path):
        make_private_folder(os.path.dirname(os.path.abspath(path)))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)


@contextmanager
def staging(
    path: str, content: bytes, *, mode: int = 0o600, mtime_ns: int | None = None, sync: bool = True
) -> Iterator[str]:
    """Write a temp file beside `path`, with `path`'s owner and mode, and remove it afterwards."""
    staged = f"{os.path.dirname(path)}/{TEMP_MARK}{secrets.token_hex(6)}"
    try:
        descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            with suppress(FileNotFoundError):
                current = os.stat(path)
                mode = stat.S_IMODE(current.st_mode)
                with suppress(PermissionError):
                    os.fchown(descriptor, current.st_uid, current.st_gid)
            os.fchmod(descriptor, mode)
            if mtime_ns is not None:
                os.utime(descriptor, ns=(mtime_ns, mtime_ns))
            if sync:
                os.fsync(descriptor)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    else:
        yield staged
    finally:
        remove(staged)


def write_atomically(path: str, content: bytes, *, mode: int = 0o600) -> None:
    with staging(path, content, mode=mode) as staged:
        os.replace(staged, path)
    sync_folder(os.path.dirname(path))


def create_atomically(
    path: str, content: bytes, *, mode: int = 0o600, mtime_ns: int | None = None, sync: bool = True
) -> None:
    """Create a file that no reader sees half-written. Raises FileExistsError if it is there."""
    with staging(path, content, mode=mode, mtime_ns=mtime_ns, sync=sync) as staged:
        try:
            os.link(staged, path)
        except FileExistsError:
            raise
        except OSError:
            # Some file systems have no hard links: claim the name, then fill it.
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
            os.replace(staged, path)


def sync_folder(path: str) -> None:
    # Not every file system can sync a folder, and the rename has happened either way.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove(path: str) -> None:
    if os.path.lexists(path):
        with suppress(FileNotFoundError):
            os.unlink(path)


def remove_temp_files(folder: str) -> None:
    """Delete the temp files that a crash has left. The caller must hold the folder's write lock."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith(TEMP_MARK):
                remove(f"{folder}/{name}")


def append_line(path: Path, line: bytes) -> None:
    """Append a whole record to a log, or none of it if the disk is full."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The log is opened for each record, so that no process goes on writing to a rotated file.
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
    with open(descriptor, "r+b", buffering=0) as file:
        size = os.fstat(descriptor).st_size
        # A killed writer may have left half a record, which must not swallow this one.
        has_damaged_record = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"
        rest = (b"\n" if has_damaged_record else b"") + line + b"\n"
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            file.truncate(size)
            raise OSError(error.errno, error.strerror, str(path)) from None


class Busy(Failure):
    """Another process holds a lock."""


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
