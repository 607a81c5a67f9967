"""Reads what is new in a repository's transcripts, and accounts for what it passes over."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from omcd.base.redact import redact
from omcd.base.wording import printable
from omcd.claude import is_understood
from omcd.config.settings import Settings
from omcd.host.reading import Unreadable, modified_at, status_of
from omcd.reflect.ingest.digest import Digester
from omcd.reflect.ingest.ledger import Cursor, Ledger
from omcd.reflect.ingest.sources import SOURCES, identify, transcripts_of
from omcd.reflect.repository import Repository
from omcd.transcripts.entries import Damage
from omcd.transcripts.nanobot import DATABASE, Chat, chats_in
from omcd.transcripts.reader import EntryReader, FileOffset, Identity, TranscriptSource

# So that a run which reaches its time limit has not read in vain.
_BYTES_PER_COMMIT = 128 << 20

# Called with the bytes read so far, and the total.
OnProgress = Callable[[int, int], None]


@dataclass
class Coverage:
    read: int = 0
    unchanged: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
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
    stamp: list[int]  # It differs whenever the transcript does, and begins with its size.
    written_at: datetime
    read: Callable[[Digester], int]  # Returns the number of bad lines.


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


def _read_file(path: str, cursor: Cursor, digester: Digester) -> int:
    after = FileOffset(cursor.offset, cursor.anchor)
    reader = EntryReader(SOURCES[cursor.source], cursor.session, path, after)
    digester.take(reader)
    cursor.offset, cursor.anchor = reader.position
    return reader.bad_lines


def _in_file(path: str, ledger: Ledger, coverage: Coverage) -> Iterator[_Transcript]:
    if (status := status_of(path)) is None:
        return
    known, first_time = ledger.cursor_of(path), ""
    if not (cursor := known) and (found := identify(path)):
        cursor, first_time = _new_cursor(*found), found[1].first_time
    if cursor:
        # An original comes before its forks, so that the shared history counts as its own.
        order, stamp = (
            (not known, first_time, status.st_mtime),
            [status.st_size, status.st_mtime_ns],
        )
        read = partial(_read_file, path, cursor)
        yield _Transcript(order, path, cursor, stamp, modified_at(status), read)
    elif status.st_size and is_understood(path):
        coverage.skipped["too_short"] += 1
    elif status.st_size:
        coverage.skipped["unknown_format"] += 1
        coverage.unknown.append(path)


def _read_chat(chat: Chat, digester: Digester) -> int:
    entries = chat.entries()
    digester.take(entries)
    return sum(isinstance(each, Damage) for each in entries)


def _in_database(path: str, ledger: Ledger) -> Iterator[_Transcript]:
    for chat in chats_in(path):
        cursor = ledger.cursor_of(chat.path) or _new_cursor(SOURCES["nanobot"], chat.identity)
        order, read = (True, chat.identity.first_time, 0), partial(_read_chat, chat)
        yield _Transcript(order, chat.path, cursor, chat.stamp, chat.written_at, read)


def _transcripts(paths: Iterable[str], ledger: Ledger, coverage: Coverage) -> Iterator[_Transcript]:
    for path in paths:
        try:
            is_database = path.endswith(DATABASE)
            yield from (
                _in_database(path, ledger) if is_database else _in_file(path, ledger, coverage)
            )
        except FileNotFoundError:
            continue
        except Unreadable as problem:
            coverage.unreadable.append(str(problem))


def distil(
    repository: Repository,
    ledger: Ledger,
    settings: Settings,
    now: datetime,
    *,
    folder: str | None,
    on_progress: OnProgress,
) -> Coverage:
    """Digest the repository's transcripts, or all that lie under `folder`."""
    coverage, owns = Coverage(), cache(repository.owns)

    def is_ours(cursor: Cursor) -> bool:
        return bool(folder or cursor.cwd is None or owns(cursor.cwd))

    if folder:
        paths: Iterable[str] = _transcripts_under(folder, coverage.unreadable)
    else:
        paths = transcripts_of(repository, settings, coverage.unreadable)
    transcripts = [each for each in _transcripts(paths, ledger, coverage) if is_ours(each.cursor)]
    changed = [t for t in transcripts if t.stamp != t.cursor.stamp and not t.cursor.skipped]
    changed.sort(key=lambda transcript: (transcript.order, transcript.path))
    _read(changed, ledger, coverage, now, on_progress)

    long_enough = ledger.long_enough(settings.reflect.min_messages)
    grown = {transcript.cursor.session for transcript in changed}
    for session, skipped in {t.cursor.session: t.cursor.skipped for t in transcripts}.items():
        if skipped or session not in long_enough:
            coverage.skipped[skipped or "too_short"] += 1
        elif session in grown:
            coverage.read += 1
        else:
            coverage.unchanged += 1
    return coverage


def _read(
    transcripts: list[_Transcript],
    ledger: Ledger,
    coverage: Coverage,
    now: datetime,
    on_progress: OnProgress,
) -> None:
    sizes = [max(0, t.stamp[0] - t.cursor.offset) for t in transcripts]
    total, done, committed = sum(sizes), 0, 0
    for transcript, size in zip(transcripts, sizes, strict=True):
        path, cursor = transcript.path, transcript.cursor
        try:
            coverage.bad_lines += transcript.read(
                Digester(ledger, cursor, transcript.written_at, now)
            )
        except FileNotFoundError:
            continue
        except Unreadable as problem:
            coverage.unreadable.append(str(problem))
            continue
        cursor.stamp = transcript.stamp
        ledger.save_cursor(path, cursor)
        on_progress(done := done + size, total)
        if done - committed > _BYTES_PER_COMMIT:
            ledger.commit()
            committed = done
    ledger.commit()
