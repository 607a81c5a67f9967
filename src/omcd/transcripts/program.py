"""What omcd asks of each program whose sessions it supervises."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from omcd.model.facts import Process
from omcd.transcripts.session import Session


class FileIndex(Protocol):
    """Which transcripts exist."""

    def files_of(self, session_id: str) -> list[str]:
        """All that may hold a session's usage. May raise Unreadable."""

    def all_files(self, unreadable: list[str]) -> Iterable[str]:
        """Every transcript. What cannot be listed is added to `unreadable`, in words."""


class ProgramSessions(Protocol):
    """One program's sessions at one moment."""

    @property
    def index(self) -> FileIndex: ...

    @property
    def processes(self) -> Mapping[str, Sequence[Process]]:
        """The processes that are known, by session."""

    @property
    def written_at(self) -> Mapping[str, float]:
        """When each recent session last wrote."""

    def knows(self, session_id: str) -> bool: ...

    def folder_of(self, session_id: str) -> str | None:
        """Where a session began."""

    def main_transcript(self, session_id: str) -> str | None:
        """May raise Unreadable."""

    def dated(self, session_id: str) -> Session:
        """A session with only its processes and its signs of life."""

    def named(self, session_id: str) -> Session:
        """A session with all but its threads, which is enough to put the brake on."""

    def with_threads(self, session: Session) -> Session: ...
