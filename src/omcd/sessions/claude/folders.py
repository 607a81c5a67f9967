"""Where sessions work. The name of a transcript folder is too lossy to tell."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from omcd.host.caching import FileCache
from omcd.host.jsonl import read_backwards, read_head
from omcd.host.reading import Unreadable, modified_at, status_of
from omcd.model.facts import Record
from omcd.sessions.claude.home import as_folder
from omcd.sessions.claude.index import TranscriptIndex

# The sessions of one transcript folder began in one place, so the newest few speak for all.
_TRANSCRIPTS_ASKED = 5


def _first_named(records: Iterable[Record]) -> str | None:
    return next(filter(None, (as_folder(record.get("cwd")) for record in records)), None)


def first_folder(path: str) -> str | None:
    return _first_named(read_head(path))


def _first_and_last_folder(path: str) -> tuple[str | None, str | None]:
    return first_folder(path), _first_named(read_backwards(path))


def _statuses(paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    for path in paths:
        with suppress(Unreadable):
            if status := status_of(path):
                yield path, status


def recent_folders(index: TranscriptIndex, cache: FileCache, since: datetime) -> Iterator[str]:
    for listing in index.listings.values():
        newest = sorted(
            _statuses(listing.transcripts.values()), key=lambda found: -found[1].st_mtime
        )
        for path, status in newest[:_TRANSCRIPTS_ASKED]:
            if modified_at(status) >= since:
                with suppress(FileNotFoundError, Unreadable):
                    yield from filter(None, cache.load(path, status, _first_and_last_folder))


def recent_transcripts(index: TranscriptIndex, since: datetime) -> list[str]:
    """The main transcripts that were written since then, newest first."""
    paths = (path for listing in index.listings.values() for path in listing.transcripts.values())
    dated = [(modified_at(status), path) for path, status in _statuses(paths) if status.st_size]
    return [path for at, path in sorted(dated, reverse=True) if at >= since]
