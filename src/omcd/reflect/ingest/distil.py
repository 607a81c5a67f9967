"""Reads what is new in a repository's transcripts, and accounts for what it passes over."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import NamedTuple

from omcd.base.redact import redact
from omcd.base.wording import printable
from omcd.claude import is_understood
from omcd.config.settings import Settings
from omcd.host.reading import Unreadable, modified_at, status_of
from omcd.reflect.ingest.digest import Digester
from omcd.reflect.ingest.ledger import Cursor, Ledger
from omcd.reflect.ingest.sources import identify, transcripts_of
from omcd.reflect.repository import Repository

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


class _Transcript(NamedTuple):
    order: tuple[bool, str, float]
    path: str
    status: os.stat_result
    cursor: Cursor

    @property
    def stamp(self) -> list[int]:
        return [self.status.st_size, self.status.st_mtime_ns]


def _transcripts_under(folder: str, unreadable: list[str]) -> Iterator[str]:
    def note(error: OSError) -> None:
        unreadable.append(f"{error.filename} cannot be read: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=note):
        yield from (f"{parent}/{name}" for name in names if name.endswith(".jsonl"))


def _new_cursor(path: str) -> tuple[Cursor, str] | None:
    """A cursor at the start of a transcript, and its first time."""
    if (found := identify(path)) is None:
        return None
    source, identity = found
    cursor = Cursor(
        session=printable(redact(identity.session)),
        source=source.name,
        is_subagent=identity.is_subagent,
        cwd=identity.folder,
        skipped="noise" if identity.is_machinery else None,
    )
    return cursor, identity.first_time


def _transcripts(
    paths: Iterable[str], ledger: Ledger, is_ours: Callable[[Cursor], bool], coverage: Coverage
) -> Iterator[_Transcript]:
    for path in paths:
        try:
            status, cursor = status_of(path), ledger.cursor_of(path)
            found = (cursor, "") if cursor else _new_cursor(path)
        except FileNotFoundError:
            continue
        except Unreadable as problem:
            coverage.unreadable.append(str(problem))
            continue
        if status and status.st_size and not found:
            coverage.skipped["too_short" if is_understood(path) else "unknown_format"] += 1
        if status and found and is_ours(found[0]):
            # An original comes before its forks, so that the shared history counts as its own.
            yield _Transcript((cursor is None, found[1], status.st_mtime), path, status, found[0])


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
    transcripts = list(_transcripts(paths, ledger, is_ours, coverage))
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
    sizes = [max(0, t.status.st_size - t.cursor.offset) for t in transcripts]
    total, done, committed = sum(sizes), 0, 0
    for transcript, size in zip(transcripts, sizes, strict=True):
        _, path, status, cursor = transcript
        try:
            coverage.bad_lines += Digester(ledger, path, cursor, modified_at(status), now).read()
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
