"""Finds a repository's transcripts, reads what is new in them, and counts what it skips."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import NamedTuple

from omcd.base.redact import redact
from omcd.base.wording import printable
from omcd.config.settings import Settings
from omcd.host.reading import Unreadable, modified_at, status_of
from omcd.reflect.ingest.digest import Digester
from omcd.reflect.ingest.ledger import Cursor, Ledger
from omcd.reflect.ingest.sources import SOURCES, identify, transcripts_of
from omcd.reflect.repository import Repository
from omcd.transcripts.entries import Damage
from omcd.transcripts.nanobot import DATABASE, Chat, chats_in
from omcd.transcripts.reader import EntryReader, FileOffset, Identity, TranscriptSource

# Commit this often, so that a run that reaches its time limit keeps most of its work.
_BYTES_PER_COMMIT = 128 << 20

# Called with the bytes read so far, and the total.
OnProgress = Callable[[int, int], None]


@dataclass
class Coverage:
    read: int = 0
    unchanged: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    sources: set[str] = field(default_factory=set)  # The programs that wrote the transcripts.
    bad_lines: int = 0
    unreadable: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # The files of an unknown format.

    @property
    def not_read(self) -> list[str]:
        return [*self.unreadable, *(f"{path} is of an unknown format" for path in self.unknown)]


class _Transcript(NamedTuple):
    order: tuple[bool, str, float]
    path: str
    cursor: Cursor
    stamp: list[int]  # Changes whenever the transcript does. Its first number is the size.
    written_at: datetime
    chat: Chat | None = None  # Set if it is in nanobot's database, and is no file of its own.


def _transcripts_under(folder: str, unreadable: list[str]) -> Iterator[str]:
    def note(error: OSError) -> None:
        unreadable.append(f"{error.filename} cannot be read: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=note):
        yield from (f"{parent}/{name}" for name in names if name.endswith((".jsonl", DATABASE)))


def _new_cursor(source: TranscriptSource, identity: Identity) -> Cursor:
    return Cursor(
        session=printable(redact(identity.session)),
        source=source.name,
        is_subagent=identity.is_subagent,
        cwd=identity.folder,
        skipped="noise" if identity.is_machinery else None,
    )


class Scan:
    """One pass over a repository's transcripts, which puts what is new in them into the ledger."""

    def __init__(self, ledger: Ledger, now: datetime, on_progress: OnProgress) -> None:
        self._ledger = ledger
        self._now = now
        self._on_progress = on_progress
        self._coverage = Coverage()

    def read(self, repository: Repository, settings: Settings, folder: str | None) -> Coverage:
        """Read the repository's own transcripts, or else all that lie under `folder`."""
        coverage, owns = self._coverage, cache(repository.owns)
        if folder:
            transcripts = list(self._open(_transcripts_under(folder, coverage.unreadable)))
        else:
            found = self._open(transcripts_of(repository, settings, coverage.unreadable))
            transcripts = [t for t in found if t.cursor.cwd is None or owns(t.cursor.cwd)]
        changed = [t for t in transcripts if t.stamp != t.cursor.stamp and not t.cursor.skipped]
        changed.sort(key=lambda transcript: (transcript.order, transcript.path))
        self._digest(changed)
        coverage.sources = {transcript.cursor.source for transcript in transcripts}

        long_enough = self._ledger.long_enough()
        grown = {transcript.cursor.session for transcript in changed}
        for session, skipped in {t.cursor.session: t.cursor.skipped for t in transcripts}.items():
            if skipped or session not in long_enough:
                coverage.skipped[skipped or "too_short"] += 1
            elif session in grown:
                coverage.read += 1
            else:
                coverage.unchanged += 1
        return coverage

    @contextmanager
    def _noting_unreadable(self) -> Iterator[None]:
        try:
            with suppress(FileNotFoundError):
                yield
        except Unreadable as problem:
            self._coverage.unreadable.append(str(problem))

    def _open(self, paths: Iterable[str]) -> Iterator[_Transcript]:
        for path in paths:
            with self._noting_unreadable():
                yield from (self._in_database if path.endswith(DATABASE) else self._in_file)(path)

    def _in_file(self, path: str) -> Iterator[_Transcript]:
        if (status := status_of(path)) is None:
            return
        known, first_time = self._ledger.cursor_of(path), ""
        if not (cursor := known) and (found := identify(path)):
            cursor, first_time = _new_cursor(*found), found[1].first_time
        if cursor:
            # An original is read before its forks, so that the shared history counts as its own.
            order = not known, first_time, status.st_mtime
            stamp = [status.st_size, status.st_mtime_ns]
            yield _Transcript(order, path, cursor, stamp, modified_at(status))
        elif status.st_size and any(source.is_unbegun(path) for source in SOURCES.values()):
            self._coverage.skipped["too_short"] += 1
        elif status.st_size:
            self._coverage.skipped["unknown_format"] += 1
            self._coverage.unknown.append(path)

    def _in_database(self, path: str) -> Iterator[_Transcript]:
        for chat in chats_in(path):
            known = self._ledger.cursor_of(chat.path)
            cursor = known or _new_cursor(SOURCES["nanobot"], chat.identity)
            order = True, chat.identity.first_time, 0
            yield _Transcript(order, chat.path, cursor, chat.stamp, chat.written_at, chat)

    def _digest(self, transcripts: list[_Transcript]) -> None:
        sizes = [max(0, t.stamp[0] - t.cursor.offset) for t in transcripts]
        total, done, committed = sum(sizes), 0, 0
        for transcript, size in zip(transcripts, sizes, strict=True):
            with self._noting_unreadable():
                self._read_new_entries(transcript)
                self._on_progress(done := done + size, total)
            if done - committed > _BYTES_PER_COMMIT:
                self._ledger.commit()
                committed = done
        self._ledger.commit()

    def _read_new_entries(self, transcript: _Transcript) -> None:
        cursor = transcript.cursor
        digester = Digester(self._ledger, cursor, transcript.written_at, self._now)
        if transcript.chat:
            digester.take(entries := transcript.chat.entries())
            self._coverage.bad_lines += sum(isinstance(each, Damage) for each in entries)
        else:
            after = FileOffset(cursor.offset, cursor.anchor)
            reader = EntryReader(SOURCES[cursor.source], cursor.session, transcript.path, after)
            digester.take(reader)
            cursor.offset, cursor.anchor = reader.position
            self._coverage.bad_lines += reader.bad_lines
        cursor.stamp = transcript.stamp
        self._ledger.save_cursor(transcript.path, cursor)
