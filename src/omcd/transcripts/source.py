"""What omcd needs of a program whose transcripts it reads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from omcd.config.settings import ReflectSettings
from omcd.host.jsonl import Shape
from omcd.model.facts import Account, Obstacle, Record
from omcd.transcripts.entries import Entry, ToolKind
from omcd.transcripts.fold import Thread

# From a record of the source's shape, and the offset of its line.
Parser = Callable[[Any, int], Sequence[Entry]]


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
    folder: str | None = None  # Where it began. Without one, it is whose search found it.
    is_subagent: bool = False
    is_machinery: bool = False  # No person takes part in it.
    first_time: str = ""


class EntrySource(Protocol):
    only_appends: bool  # If not, a file that has changed is read again from its start.
    shape: Shape[Any]

    def parser(self, session: str) -> Parser:
        """What turns one file's records, in order, into entries."""


class TranscriptSource(EntrySource, Protocol):
    name: str  # It is stored with each read position, so it never changes.
    tools: Mapping[str, ToolKind]

    def find(self, search: Search) -> Iterable[str]:
        """The transcripts that may have begun in the checkouts. Too many do no harm."""

    def recognises(self, first: Record) -> bool:
        """Whether a file that begins with this record is one of its own."""

    def identify(self, path: str) -> Identity | None:
        """Whose transcript it is, or None if the file says too little yet."""


class Threads(Protocol):
    """The threads that transcripts hold at one moment."""

    def read(self, paths: Iterable[str]) -> None: ...

    def thread(self, path: str | None) -> Thread | None: ...

    def obstacles(self, paths: Iterable[str | None]) -> list[Obstacle]: ...
