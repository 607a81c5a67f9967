"""Reading the audit log back, across its rotations."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from typing import BinaryIO

from omcd.host.values import as_time
from omcd.store.audit import Audit, EventLine, parse_events

_POLL_SECONDS = 0.2


def _inode(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_ino


def _open_all(audit: Audit, stack: ExitStack) -> list[BinaryIO]:
    """Open every file of the log, oldest first, and again if a rotation came between."""
    while True:
        paths, files = [*audit.rotated_files(), audit.path], []
        for path in paths:
            with suppress(FileNotFoundError):
                files.append((path, stack.enter_context(path.open("rb"))))
        with suppress(FileNotFoundError):
            if paths[:-1] == audit.rotated_files() and all(
                path.stat().st_ino == _inode(file) for path, file in files
            ):
                return [file for _, file in files]


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline():
        if not line.endswith(b"\n"):
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line


def read_log(audit: Audit, *, follow: bool) -> Iterator[EventLine]:
    """Yield every event, oldest first. With `follow`, wait for more."""
    last: BinaryIO | None = None
    while True:
        with ExitStack() as stack:
            files = _open_all(audit, stack)
            if last:
                # It has been kept open, so no other file can have been given its inode.
                stack.enter_context(last)
                inodes = [_inode(file) for file in files]
                known = inodes.index(_inode(last)) + 1 if _inode(last) in inodes else 0
                files = [last, *files[known:]]
            for file in files:
                yield from parse_events(_whole_lines(file))
            if not follow:
                return
            if files:
                last = open(os.dup(files[-1].fileno()), "rb")  # noqa: SIM115
                last.seek(files[-1].tell())
        time.sleep(_POLL_SECONDS)


def read_since(audit: Audit, since: datetime) -> Iterator[EventLine]:
    """Yield the events since a given time, passing over files that are older."""
    with ExitStack() as stack:
        for file in _open_all(audit, stack):
            if os.fstat(file.fileno()).st_mtime >= since.timestamp():
                events = parse_events(_whole_lines(file))
                yield from (e for e in events if (at := as_time(e["timestamp"])) and at >= since)
