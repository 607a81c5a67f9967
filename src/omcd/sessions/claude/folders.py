"""Where sessions work. The name of a transcript folder is too lossy to tell."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from omcd.host.caching import FileCache
from omcd.host.jsonl import read_backwards, read_head
from omcd.host.reading import Unreadable, status_of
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


def recent_folders(index: TranscriptIndex, cache: FileCache, since: datetime) -> Iterator[str]:
    written_at, oldest = index.written_at, since.timestamp()
    for listing in index.listings.values():
        recent = [
            path for path in listing.transcripts.values() if written_at.get(path, 0) >= oldest
        ]
        for path in sorted(recent, key=written_at.__getitem__)[-_TRANSCRIPTS_ASKED:]:
            with suppress(FileNotFoundError, Unreadable):
                if status := status_of(path):
                    yield from filter(None, cache.load(path, status, _first_and_last_folder))


def recent_transcripts(index: TranscriptIndex, since: datetime) -> list[str]:
    """The main transcripts that were written since then, newest first."""
    written_at, oldest = index.written_at, since.timestamp()
    recent = [path for path, at in written_at.items() if at >= oldest]
    return sorted(recent, key=written_at.__getitem__, reverse=True)
