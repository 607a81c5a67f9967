"""The one way to read a transcript: through its source, from where the last read ended."""

import hashlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from omcd.host.jsonl import LineReader
from omcd.host.reading import open_regular
from omcd.transcripts.entries import Damage, Entry
from omcd.transcripts.source import EntrySource

_ANCHOR_BYTES = 512


class Position(NamedTuple):
    offset: int = 0
    anchor: str = ""  # A digest of the bytes before `offset`, which shows a rewritten file.


def position_at(path: str, offset: int) -> Position:
    with open_regular(path) as file:
        length = min(offset, _ANCHOR_BYTES)
        before = os.pread(file.fileno(), length, offset - length)
    return Position(offset, hashlib.sha256(before).hexdigest()[:16])


class EntryReader:
    """Yields the entries after a position, or all of them if the file has been rewritten."""

    def __init__(self, source: EntrySource, session: str, path: str, after: Position) -> None:
        self.goes_on = source.only_appends and after == position_at(path, after.offset)
        self.bad_lines = 0
        self._lines = LineReader(path, source.shape, after.offset if self.goes_on else 0)
        self._parse = source.parser(session)

    def __iter__(self) -> Iterator[Entry]:
        for record, offset in self._lines:
            if record is None:
                self.bad_lines += 1
                yield Damage(None, offset)
            else:
                yield from self._parse(record, offset)

    @property
    def position(self) -> Position:
        return position_at(self._lines.path, self._lines.offset)
