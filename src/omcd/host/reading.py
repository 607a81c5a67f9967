"""Reads other programs' files, which may be huge, half-written, a FIFO, a link or denied."""

import errno
import json
import os
import stat
import time
from collections.abc import Callable
from datetime import UTC, datetime
from io import BufferedReader, FileIO
from typing import Any, NoReturn, TypeVar

from omcd.base.errors import Failure
from omcd.model.events import Reason, StateUnreadable
from omcd.model.facts import ReadError

MAX_NESTING = 100
IS_LINK = "is a symbolic link that omcd does not follow"
_LATEST_MTIME = 2e11
# On file systems such as FAT, two writes within this many seconds can get the same timestamp.
_TIMESTAMP_RESOLUTION = 2.0
_MOST_CACHED = 3000
_SMALL_BYTES = 4096
T = TypeVar("T")
_Key = tuple[str, object, object]  # A path, the function that read it, and its other arguments.


class Unreadable(Failure):
    """A file or folder exists but cannot be used. A missing one raises FileNotFoundError."""

    def __init__(self, path: str, reason: Reason, detail: str) -> None:
        super().__init__(f"{path} {detail}")
        self.path = path
        self.reason = reason
        self.detail = detail

    def read_error(self, status: os.stat_result | None = None) -> ReadError:
        modified = modified_at(status) if status else None
        return ReadError(self.path, self.reason, self.detail, modified)


def _translate(path: str, error: OSError) -> Exception:
    if error.errno == errno.ENOENT:
        return error
    if error.errno in (errno.EACCES, errno.EPERM):
        return Unreadable(path, StateUnreadable.DENIED, "cannot be read: permission denied")
    if error.errno == errno.ELOOP:
        return Unreadable(path, StateUnreadable.NOT_REGULAR, IS_LINK)
    if error.errno == errno.ENOTDIR:
        return Unreadable(path, StateUnreadable.NOT_REGULAR, "is not a folder")
    return Unreadable(path, StateUnreadable.IO_ERROR, f"cannot be read: {error.strerror}")


def modified_at(status: os.stat_result) -> datetime:
    return datetime.fromtimestamp(min(max(status.st_mtime, 0), _LATEST_MTIME), UTC)


def is_dangling(path: str) -> bool:
    return os.path.islink(path) and not os.path.exists(path)


def folder_key(path: str) -> object:
    """A key that all paths to one folder share. On APFS, real paths can still differ in case."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    return status.st_dev, status.st_ino


def status_of(path: str, *, follow: bool = True) -> os.stat_result | None:
    """Stat a path. Returns None only if it is absent; any other failure raises Unreadable."""
    try:
        return os.stat(path, follow_symlinks=follow)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise _translate(path, error) from None


def list_names(path: str) -> list[str]:
    """The sorted names in a folder, or none if the folder is absent."""
    try:
        return sorted(os.listdir(path))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise _translate(path, error) from None


def _open_descriptor(path: str, follow: bool) -> tuple[int, int]:
    try:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))
    except OSError as error:
        raise _translate(path, error) from None
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise Unreadable(path, StateUnreadable.NOT_REGULAR, "is not a regular file")
    return descriptor, status.st_size


def open_regular(path: str) -> BufferedReader:
    return BufferedReader(FileIO(_open_descriptor(path, follow=True)[0]), 1 << 16)


def read_bytes(path: str, limit: int, *, follow: bool = False) -> bytes:
    descriptor, size = _open_descriptor(path, follow)
    try:
        content = b""
        while size <= limit and (chunk := os.read(descriptor, size + 1)):
            content += chunk
            if len(content) == size:
                break  # The read asked for a byte more than this, so the file has ended.
            size = max(size, len(content))
    except OSError as error:
        raise _translate(path, error) from None
    finally:
        os.close(descriptor)
    if size > limit:
        raise Unreadable(path, StateUnreadable.TOO_LARGE, f"is over the limit of {limit:,} bytes")
    return content


def decode(path: str, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        # A write that is under way can end in the middle of a character.
        is_cut = error.end == len(error.object)
        reason = StateUnreadable.UNPARSABLE if is_cut else StateUnreadable.ENCODING
        raise Unreadable(path, reason, "is not UTF-8; save it as UTF-8") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_decode_json = json.JSONDecoder(parse_constant=_refuse_constant).decode


def parse_json(path: str, text: str) -> Any:
    too_deep = f"is nested more than {MAX_NESTING} levels deep"
    try:
        value = _decode_json(text)
    except RecursionError:
        raise Unreadable(path, StateUnreadable.TOO_DEEP, too_deep) from None
    except ValueError as error:
        detail = f"is not valid JSON: {error}" if text.strip() else "is empty"
        raise Unreadable(path, StateUnreadable.UNPARSABLE, detail) from None
    if text.count("{") + text.count("[") > MAX_NESTING and _is_too_deep(value):
        raise Unreadable(path, StateUnreadable.TOO_DEEP, too_deep)
    return value


def _is_too_deep(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def parse_object(path: str, text: str) -> dict[str, Any]:
    value = parse_json(path, text)
    if not isinstance(value, dict):
        raise Unreadable(path, StateUnreadable.WRONG_SHAPE, "does not hold a JSON object")
    return value


def read_object(path: str, limit: int, *, follow: bool = False) -> dict[str, Any]:
    return parse_object(path, decode(path, read_bytes(path, limit, follow=follow)))


def read_object_or_empty(path: str, limit: int) -> dict[str, Any]:
    try:
        return read_object(path, limit)
    except FileNotFoundError:
        return {}


def signature(status: os.stat_result) -> tuple[int, ...]:
    """The parts of a file's status that change when it is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_settled(status: os.stat_result) -> bool:
    """Whether a file's last write is so long ago that another would get a new timestamp."""
    return abs(time.time() - status.st_ctime) > _TIMESTAMP_RESOLUTION


class FileCache:
    """Caches the result of reading each file or folder, until that file or folder changes.

    Once it has `_MOST_CACHED` results, it adds only those of large files, which are slow to read.
    """

    def __init__(self) -> None:
        # Each value is a hash of the file's signature, and the result. The hash is None if the
        # file was so new that another write could leave its signature unchanged.
        self._used: dict[_Key, tuple[int | None, Any]] = {}
        self._unused: dict[_Key, tuple[int | None, Any]] = {}

    def load(self, path: str, status: os.stat_result, read: Callable[..., T], *extra: Any) -> T:
        """Return `read(path, *extra)`, from the cache unless `status` shows a change."""
        key, current = (path, read, extra), hash(signature(status))
        known = self._used.get(key) or self._unused.pop(key, None)
        if known is None or known[0] != current:
            known = (current if _is_settled(status) else None, read(path, *extra))
        if len(self._used) < _MOST_CACHED or status.st_size > _SMALL_BYTES:
            self._used[key] = known
        value: T = known[1]
        return value

    def forget_unused(self) -> None:
        """Drop what has not been loaded since the last call."""
        self._unused, self._used = self._used, {}
