"""What omcd asks of each program whose sessions it supervises.

A program's classes inherit from these, so that a missing abstract member fails at once.
"""

import os
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from omcd.config.settings import Settings
from omcd.host.missing_files import MissingFiles
from omcd.host.reading import FileCache
from omcd.model.facts import (
    Account,
    Agent,
    Diagnosis,
    LeftoverCandidate,
    Output,
    Problem,
    Process,
    Quota,
    ReadError,
)
from omcd.model.memory import MachineMemory
from omcd.model.subjects import Location
from omcd.transcripts.catch_up import ThreadSource
from omcd.transcripts.reader import Threads, TranscriptSource
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread


class Surroundings(NamedTuple):
    """What all programs share in one look at the machine."""

    settings: Settings
    now: datetime
    memory: MachineMemory
    cache: FileCache
    missing_files: MissingFiles
    transcripts: Threads
    with_brake: Callable[[Process], Process]  # Adds the pause or stop that stands for a process.


class Checkup(NamedTuple):
    """What `omcd doctor` hands a program of its own sessions."""

    live: Sequence[Session]
    recent: Mapping[str, Thread]  # The main thread of each session that has written lately.
    session: Callable[[str], Session]
    quotas: Sequence[Quota]
    is_alone: bool  # No other program has a folder on this machine.


class FileIndex(Protocol):
    """Which transcripts exist."""

    def files_of(self, session_id: str) -> list[str]:
        """All that may hold a session's usage. May raise Unreadable."""

    def all_files(self, unreadable: list[str]) -> Iterable[str]:
        """Every transcript. What cannot be listed is added to `unreadable`, in words."""


class ProgramSessions(Protocol):
    """One program's sessions at one moment."""

    accounts: Sequence[Account]
    index: FileIndex
    read_errors: Sequence[ReadError]  # Each may hide any of the sessions.
    watched_folders: Sequence[str]  # A change in one of these wakes the daemon.

    @property
    @abstractmethod
    def processes(self) -> Mapping[str, Sequence[Process]]:
        """The processes that are known, by session."""

    @property
    @abstractmethod
    def written_at(self) -> Mapping[str, float]:
        """When each recent session last wrote. This may examine every transcript."""

    @abstractmethod
    def knows(self, session_id: str) -> bool: ...

    @abstractmethod
    def folder_of(self, session_id: str) -> str | None:
        """Where a session began."""

    @abstractmethod
    def main_transcript(self, session_id: str) -> str | None:
        """May raise Unreadable."""

    @abstractmethod
    def dated(self, session_id: str) -> Session:
        """A session with only its processes and its signs of life."""

    @abstractmethod
    def named(self, session_id: str) -> Session:
        """A session with all but its threads, which is enough to put the brake on."""

    @abstractmethod
    def with_threads(self, session: Session) -> Session: ...

    @abstractmethod
    def recent_folders(self, since: datetime) -> Iterable[str]:
        """The folders in which sessions have worked since then."""

    @abstractmethod
    def quotas(self, recent: Collection[str]) -> Iterable[tuple[str, Quota]]:
        """The latest figures of the plans, each with its session, given the recent sessions."""

    @abstractmethod
    def diagnoses(self, checkup: Checkup) -> Iterable[Diagnosis]:
        """What `omcd doctor` says of this program."""

    # A program that cannot link other processes to its sessions leaves these four as they are.

    def neighbours(self, session: Session) -> Sequence[Process]:
        """The processes that may live, and that began in the same folder as a session."""
        return ()

    def outputs_of(self, process: Process) -> Sequence[Output]:
        """The files to which a process's running commands print."""
        return ()

    def sessions_with_leftovers(self) -> Iterable[str]:
        return ()

    def leftover_candidates(self, session_id: str) -> Sequence[LeftoverCandidate]:
        return ()


class Program(Protocol):
    name: str  # The `program` of events and rows.
    folder_variable: str  # The environment variable that names its config folder.
    lesson_source: TranscriptSource  # What reflect reads.

    @abstractmethod
    def owns(self, path: str) -> bool:
        """Whether a file is one of its transcripts, by the path alone."""

    @abstractmethod
    def source_of(self, path: str) -> ThreadSource: ...

    @abstractmethod
    def accounts(self, settings: Settings, memory: MachineMemory) -> Sequence[Account]: ...

    @abstractmethod
    def look(self, around: Surroundings) -> ProgramSessions: ...

    @abstractmethod
    def hook_fault(self, account: Account, process: Process | None) -> Problem | None:
        """Why the brake would not hold an account's sessions, or one process, if it would not."""

    def chosen_folder(self) -> str | None:
        """The config folder that this shell names, if it names one."""
        given = os.environ.get(self.folder_variable)
        return os.path.abspath(os.path.expanduser(given)) if given else None


class AgentSearch(Protocol):
    """Finds the files of the agents that one project's OMC state names."""

    is_hidden: bool  # Some of the project's transcripts cannot be seen.
    read_errors: list[ReadError]

    def find(self, agent_ids: Collection[str], since: datetime) -> Mapping[str, list[str | None]]:
        """The sessions that hold each agent's files. The oldest layout names no session."""

    def examine(self, agent: Agent) -> tuple[Agent, str | None, int]:
        """Add what an agent's files show. The path and size of its transcript come with it."""


class OmcRunnerSessions(ProgramSessions, Protocol):
    """What OMC's state is checked against."""

    reachable: Sequence[Account]  # The accounts that can be touched without blocking.
    is_hidden: bool  # Any session at all may be alive without omcd's seeing it.

    @abstractmethod
    def agent_search(self, location: Location, session_ids: Collection[str]) -> AgentSearch: ...

    @abstractmethod
    def unknown_processes(self) -> Sequence[Process]:
        """The processes that look like this program, and that no known account names."""

    @abstractmethod
    def knows_every_process(self) -> bool:
        """Whether no process has begun since the look."""

    @abstractmethod
    def quotas_in(self, path: str) -> Iterable[tuple[str, Quota]]:
        """The figures in a copy of the status line's input, as OMC's HUD keeps one."""

    @abstractmethod
    def updated(self, memory: MachineMemory, recent: Collection[str]) -> MachineMemory:
        """Add what must be remembered of its accounts and its version."""


class OmcRunner(Program, Protocol):
    @abstractmethod
    def look(self, around: Surroundings) -> OmcRunnerSessions: ...
