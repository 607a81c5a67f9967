"""Folding only what is new in a transcript, whichever program wrote it."""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from omcd.host.jsonl import read_head
from omcd.transcripts.entries import Usage
from omcd.transcripts.fold import fold
from omcd.transcripts.last_steps import LastSteps
from omcd.transcripts.parts import digest
from omcd.transcripts.reader import EntryReader, EntrySource, FileOffset, position_at
from omcd.transcripts.thread import Thread

_HEAD_BYTES = 512


class Owner(NamedTuple):
    """Whose thread a transcript holds."""

    session: str
    agent: str | None
    account: str


class ThreadSource(EntrySource, Protocol):
    fold_version: int  # The `code_version` of the source's module, which imports the fold.

    def owner(self, path: str, thread: Thread) -> Owner: ...


class FileSignature(NamedTuple):
    """What differs whenever a file has been written."""

    inode: str
    size: int
    times: str

    @classmethod
    def of(cls, status: os.stat_result) -> "FileSignature":
        return cls(str(status.st_ino), status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")


class ReadPosition(NamedTuple):
    """How far a transcript has been read, and what that showed."""

    signature: FileSignature
    end: FileOffset
    head: str  # A digest of its first bytes.
    thread: Thread


class Unread(NamedTuple):
    """A transcript that has changed since its read position."""

    path: str
    status: os.stat_result
    position: ReadPosition | None

    @property
    def size(self) -> int:
        grown = self.grown_from
        return self.status.st_size - (grown.end.offset if grown else 0)

    @property
    def grown_from(self) -> ReadPosition | None:
        """The read position, unless the file has been replaced, or written without growing."""
        new = FileSignature.of(self.status)
        old = self.position.signature if self.position else new
        return self.position if old.inode == new.inode and old.size < new.size else None


class Reading(NamedTuple):
    """What was new in one file."""

    path: str
    fold_version: int
    owner: Owner
    written_at: float
    position: ReadPosition
    usages: Collection[tuple[int, Usage]]  # Each with the key that it is stored under.


def _head(path: str, end: FileOffset) -> str:
    return position_at(path, min(end.offset, _HEAD_BYTES)).anchor


def read_new(source: ThreadSource, file: Unread) -> Reading | None:
    """Read what is new in a file, unless it has gone. May raise Unreadable."""
    with suppress(FileNotFoundError):
        return _read_new(source, file)
    return None


def _read_new(source: ThreadSource, file: Unread) -> Reading:
    path, old = file.path, file.grown_from
    after = old.end if old and old.head == _head(path, old.end) else FileOffset()
    reader = EntryReader(source, "", path, after, old.thread.memo if old else "")
    thread = old.thread if old and reader.goes_on else Thread()
    largest: dict[int, Usage] = {}
    last_steps = LastSteps()
    for entry in reader:
        thread = fold(last_steps.note(thread, entry), entry)
        if isinstance(entry, Usage):
            key = _key_of(entry, thread)
            largest[key] = _larger(largest[key], entry) if key in largest else entry
    thread = last_steps.settled(thread)
    if thread == Thread(has_damaged_record=True):
        next(read_head(path, source.shape), None)  # If no record at all can be read, this says why.
    end = reader.position
    position = ReadPosition(FileSignature.of(file.status), end, _head(path, end), thread)
    owner, written_at = source.owner(path, thread), file.status.st_mtime
    return Reading(path, source.fold_version, owner, written_at, position, largest.items())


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
