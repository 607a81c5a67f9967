"""What a verdict is about, and the scope in which it is judged."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple, Self

SESSION_KEY_PREFIX = "session:"


class Subject(str):
    """What a verdict is about. Subjects are stored, so never change how one is spelled."""

    __slots__ = ()

    @classmethod
    def file(cls, path: str) -> Self:
        return cls(path)

    @classmethod
    def record(cls, path: str, *names: str) -> Self:
        """An agent, a key or some tasks, within a file or a folder."""
        return cls(f"{path}#{','.join(names)}")

    @classmethod
    def session(cls, session_id: str) -> Self:
        return cls(session_id)

    @classmethod
    def trouble(cls, owner: str, kind: str) -> Self:
        """One kind of trouble of a session, or of the machine."""
        return cls(f"{owner}#{kind}")

    @property
    def owner(self) -> str:
        """The session or the machine that a `trouble` belongs to."""
        return self.rpartition("#")[0]

    @classmethod
    def daily_budget(cls, now: datetime) -> Self:
        return cls.trouble("daily_budget", str(now.astimezone().date()))

    @classmethod
    def rivals(cls, modes: Iterable[str]) -> Self:
        return cls("+".join(modes))

    @classmethod
    def loose_files(cls) -> Self:
        return cls("loose files")

    @classmethod
    def old_files(cls, first_session: str | None = None) -> Self:
        return cls(f"leftovers#{first_session}" if first_session else "leftovers")


class Location(NamedTuple):
    """Where a project is: its state root, and the folders whose sessions use it."""

    path: str
    root: str
    checkouts: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.root

    def __str__(self) -> str:
        return self.path


class SessionScope(NamedTuple):
    id: str

    @property
    def key(self) -> str:
        return f"{SESSION_KEY_PREFIX}{self.id}"

    def __str__(self) -> str:
        return f"session {self.id}"


class MachineScope(NamedTuple):
    key: str = ""

    def __str__(self) -> str:
        return "this machine"


MACHINE = MachineScope()
Scope = Location | SessionScope | MachineScope


class InactiveSession(NamedTuple):
    """An old session with no trouble. A look skips it for as long as its files are unchanged."""

    signature: int
    silent_since: float | None  # In epoch seconds, if it has files that will be tidied.


class SessionFilter(NamedTuple):
    """The sessions of a project that one look covers."""

    only: Collection[str] | None = None
    # Each of these sessions is skipped if its files still have the stored signature.
    inactive: Mapping[str, InactiveSession] = MappingProxyType({})

    def must_check(self, session_id: str) -> bool:
        return self.only is None or session_id in self.only


WHOLE = SessionFilter()
