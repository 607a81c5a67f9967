"""Where sessions work. The name of a transcript folder is too lossy to tell."""

from collections.abc import Iterator
from datetime import datetime

from omcd.host.jsonl import read_head
from omcd.sessions.claude.index import TranscriptIndex
from omcd.sessions.claude.names import as_folder
from omcd.sessions.claude.records import RECORD

# The sessions of one transcript folder began in one place, so the newest few speak for all.
_TRANSCRIPTS_ASKED = 5


def first_folder(path: str) -> str | None:
    return next(filter(None, (as_folder(record.cwd) for record in read_head(path, RECORD))), None)


def newest_in_each_folder(index: TranscriptIndex, since: datetime) -> Iterator[tuple[str, float]]:
    """Some main transcripts that were written since then, each with its mtime."""
    written_at, oldest = index.written_at, since.timestamp()
    for listing in index.listings.values():
        recent = [
            path for path in listing.transcripts.values() if written_at.get(path, 0) >= oldest
        ]
        for path in sorted(recent, key=written_at.__getitem__)[-_TRANSCRIPTS_ASKED:]:
            yield path, written_at[path]


def recent_transcripts(index: TranscriptIndex, since: datetime) -> list[str]:
    """The main transcripts that were written since then, newest first."""
    written_at, oldest = index.written_at, since.timestamp()
    recent = [path for path, at in written_at.items() if at >= oldest]
    return sorted(recent, key=written_at.__getitem__, reverse=True)
