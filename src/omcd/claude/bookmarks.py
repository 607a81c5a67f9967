"""Bringing a thread up to date with its transcript, by reading only what is new."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from omcd import PACKAGE
from omcd.claude.index import MODEL_CALLS
from omcd.claude.records import RECORD
from omcd.claude.transcript_source import ClaudeCode, ModelCalls
from omcd.host.jsonl import read_head
from omcd.transcripts.entries import Usage
from omcd.transcripts.fold import Thread, digest, fold
from omcd.transcripts.reader import EntryReader, Position, position_at

_HEAD_BYTES = 512


@cache
def fold_version() -> int:
    """A digest of the code that makes a thread, so that a changed fold reads everything again."""
    sources = (sorted(Path(PACKAGE, folder).glob("*.py")) for folder in ("claude", "transcripts"))
    return crc32(b"".join(path.read_bytes() for paths in sources for path in paths))


class Stamp(NamedTuple):
    """What differs whenever a file has been written."""

    inode: str
    size: int
    times: str

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(str(status.st_ino), status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")


class Bookmark(NamedTuple):
    """How far a transcript has been read, and what that showed."""

    stamp: Stamp
    position: Position
    head: str  # A digest of its first bytes.
    thread: Thread


class Unread(NamedTuple):
    """A transcript that has changed since its bookmark."""

    path: str
    status: os.stat_result
    bookmark: Bookmark | None

    @property
    def size(self) -> int:
        grown = self.grown_from
        return self.status.st_size - (grown.position.offset if grown else 0)

    @property
    def grown_from(self) -> Bookmark | None:
        """The bookmark, unless the file has been replaced, or written without growing."""
        old, new = self.bookmark, Stamp.of(self.status)
        return old if old and old.stamp.inode == new.inode and old.stamp.size < new.size else None


class Reading(NamedTuple):
    """What was new in one file."""

    path: str
    written_at: float
    bookmark: Bookmark
    usages: Collection[tuple[int, Usage]]  # Each with the key that it is stored under.


def _head(path: str, position: Position) -> str:
    return position_at(path, min(position.offset, _HEAD_BYTES)).anchor


def read_new(file: Unread) -> Reading | None:
    """Read what is new in a file, unless it has gone. May raise Unreadable."""
    with suppress(FileNotFoundError):
        return _read_new(file)
    return None


def _read_new(file: Unread) -> Reading:
    path, old = file.path, file.grown_from
    after = old.position if old and old.head == _head(path, old.position) else Position()
    reader = EntryReader(
        ModelCalls() if path.endswith(MODEL_CALLS) else ClaudeCode(), "", path, after
    )
    thread = old.thread if old and reader.goes_on else Thread()
    largest: dict[int, Usage] = {}
    for entry in reader:
        thread = fold(thread, entry)
        if isinstance(entry, Usage):
            key = _key_of(entry, thread)
            largest[key] = _larger(largest[key], entry) if key in largest else entry
    if thread == Thread(is_torn=True):
        next(read_head(path, RECORD), None)  # If no line at all can be read, this says why.
    position = reader.position
    bookmark = Bookmark(Stamp.of(file.status), position, _head(path, position), thread)
    return Reading(path, file.status.st_mtime, bookmark, largest.items())


def _key_of(usage: Usage, thread: Thread) -> int:
    """A bill's key: its message's id, unless that was an earlier reply's too."""
    reply = thread.reply
    if reply.key != reply.message and digest(usage.key) == reply.message:
        return digest(f"{reply.key}{usage.part}")
    return digest(f"{usage.key}{usage.part}")


def _larger(known: Usage, usage: Usage) -> Usage:
    larger = usage if sum(usage.tokens) >= sum(known.tokens) else known
    step = max(known.step, usage.step)
    return larger if larger.step is step else replace(larger, step=step)
