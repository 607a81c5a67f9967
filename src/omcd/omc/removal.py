"""Taking whole files out of a state folder, and putting them back."""

import os
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from omcd.base.paths import ancestors
from omcd.host.reading import Unreadable, modified_at, read_bytes, signature
from omcd.host.writing import create_atomically, make_private_folder
from omcd.model.facts import StateFile
from omcd.omc import names
from omcd.omc.locks import upstream_lock
from omcd.omc.writing import Outdated, check_inside


class StoredFile(NamedTuple):
    path: str
    mode: int
    mtime_ns: int
    content: bytes


def total_size(files: Iterable[StateFile]) -> int:
    size = 0
    for file in files:
        with suppress(OSError):
            size += os.lstat(file.path).st_size
    return size


def may_take_away(file: StateFile) -> bool:
    """Whether omcd may read and remove a file. One that a container wrote may belong to root."""
    may_remove = os.access(os.path.dirname(file.path), os.W_OK | os.X_OK)
    return (may_remove and os.access(file.path, os.R_OK)) or not os.path.lexists(file.path)


def capture(file: StateFile, size_limit: int) -> StoredFile:
    """Read a whole file for quarantine."""
    status = os.lstat(file.path)
    content = read_bytes(file.path, size_limit)
    is_steady = signature(os.lstat(file.path)) == signature(status)
    if not is_steady or modified_at(status) != file.modified_at:
        raise Outdated
    return StoredFile(file.path, stat.S_IMODE(status.st_mode), status.st_mtime_ns, content)


def _check_unchanged(file: StoredFile) -> None:
    status = os.lstat(file.path)
    if (status.st_mtime_ns, status.st_size) != (file.mtime_ns, len(file.content)):
        raise Outdated


def take_away(root: str, files: Sequence[StoredFile], confirm: Callable[[], None]) -> None:
    """Delete files that are already copied to quarantine, and the folders that this empties."""
    for file in files:
        check_inside(root, file.path)
        _check_unchanged(file)
    confirm()
    for file in files:
        with upstream_lock(file.path):
            _check_unchanged(file)
            os.unlink(file.path)
    state = names.state_folder(root)
    for folder in sorted({os.path.dirname(file.path) for file in files}, reverse=True):
        with suppress(OSError):
            for place in ancestors(folder):
                if state in (place, os.path.dirname(place)):
                    break
                os.rmdir(place)


def is_in_place(file: StoredFile) -> bool:
    try:
        return read_bytes(file.path, len(file.content)) == file.content
    except (FileNotFoundError, Unreadable):
        return False


def put_back(root: str, files: Iterable[StoredFile]) -> None:
    for file in files:
        check_inside(root, file.path)
        make_private_folder(os.path.dirname(file.path))
        with upstream_lock(file.path):
            create_atomically(file.path, file.content, mode=file.mode, mtime_ns=file.mtime_ns)
