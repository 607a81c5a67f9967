"""The one way to read a transcript: through its source, from where the last read ended."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from omcd.config.settings import ReflectSettings
from omcd.host.jsonl import RecordReader, Shape
from omcd.host.reading import open_regular
from omcd.model.facts import Account, ReadError, Record
from omcd.transcripts.entries import Damage, Entry, ToolKind
from omcd.transcripts.thread import Thread

# From a record of the source's shape, and the offset at which it begins.
Parser = Callable[[Any, int], Sequence[Entry]]
_ANCHOR_BYTES = 512


class Search(NamedTuple):
    """Whose transcripts are wanted. A source adds what it could not read to `unreadable`."""

    checkouts: Sequence[str]
    owns: Callable[[str], bool]
    settings: ReflectSettings
    accounts: Sequence[Account]
    unreadable: list[str]


class Identity(NamedTuple):
    """Whose transcript a file is."""

    session: str
    folder: str | None = None  # Where the session began. If None, in the searched checkout.
    is_subagent: bool = False
    is_machinery: bool = False  # No person takes part in it.
    first_time: str = ""


class EntrySource(Protocol):
    only_appends: bool  # If not, a file that has changed is read again from its start.
    shape: Shape[Any]

    def parser(self, session: str, memo: str = "") -> Parser:
        """What turns one file's records into entries, given the last `Memo` before them."""


class TranscriptSource(EntrySource, Protocol):
    name: str  # It is stored with each read position, so it never changes.
    tools: Mapping[str, ToolKind]

    def find(self, search: Search) -> Iterable[str]:
        """The transcripts that may have begun in the checkouts. Too many do no harm."""

    def recognises(self, first: Record) -> bool:
        """Whether a file that begins with this record is one of its own."""

    def identify(self, path: str) -> Identity | None:
        """Whose transcript it is, or None if the file says too little yet."""

    def is_unbegun(self, path: str) -> bool:  # noqa: ARG002
        """Whether a file that `identify` cannot place is its own, with no conversation yet."""
        return False


class Threads(Protocol):
    """The threads that transcripts hold at one moment."""

    def read(self, paths: Iterable[str]) -> None: ...

    def status(self, path: str) -> os.stat_result | None:
        """A file's status, as it was when its thread was read. May raise Unreadable."""

    def thread(self, path: str | None) -> Thread | None: ...

    def last_known(self, path: str) -> Thread | None: ...

    def read_errors(self, paths: Iterable[str | None]) -> list[ReadError]: ...


class FileOffset(NamedTuple):
    offset: int = 0
    anchor: str = ""  # A digest of the bytes before `offset`, which shows a rewritten file.


def position_at(path: str, offset: int) -> FileOffset:
    with open_regular(path) as file:
        length = min(offset, _ANCHOR_BYTES)
        before = os.pread(file.fileno(), length, offset - length)
    return FileOffset(offset, hashlib.sha256(before).hexdigest()[:16])


class EntryReader:
    """Yields the entries after a position, or all of them if the file has been rewritten."""

    def __init__(
        self, source: EntrySource, session: str, path: str, after: FileOffset, memo: str = ""
    ) -> None:
        self.goes_on = source.only_appends and after == position_at(path, after.offset)
        self.bad_lines = 0
        self._lines = RecordReader(path, source.shape, after.offset if self.goes_on else 0)
        self._parse = source.parser(session, memo if self.goes_on else "")

    def __iter__(self) -> Iterator[Entry]:
        for record, offset in self._lines:
            if record is None:
                self.bad_lines += 1
                yield Damage(None, offset)
            else:
                yield from self._parse(record, offset)

    @property
    def position(self) -> FileOffset:
        return position_at(self._lines.path, self._lines.offset)
