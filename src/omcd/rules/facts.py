"""What one look at each kind of scope showed. The rules know nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from omcd.model.facts import (
    Agent,
    Expiry,
    FailingEndpoint,
    KnownFile,
    LeftoverCandidate,
    Mode,
    Output,
    Probe,
    Process,
    Quota,
    ReadError,
    Secret,
    StateFile,
    Team,
    TmuxServer,
)
from omcd.model.spend import Cost, Spend
from omcd.model.subjects import InactiveSession, Location
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread


@dataclass(frozen=True, slots=True)
class Project:
    """One look at a state root, with the evidence about its sessions."""

    location: Location
    sessions: Mapping[str, Session] = field(default_factory=dict)
    processes: tuple[Process, ...] = ()
    unknown_processes: tuple[Process, ...] = ()  # Those that may be running what names no session.
    hidden: bool = False  # Any session at all may be alive without our seeing it.
    agents: tuple[Agent, ...] = ()
    modes: tuple[Mode, ...] = ()
    teams: tuple[Team, ...] = ()
    invalid_modes: tuple[StateFile, ...] = ()
    broken_locks: tuple[StateFile, ...] = ()
    secrets: tuple[Secret, ...] = ()
    read_errors: tuple[ReadError, ...] = ()
    # Named workflows, active or not, each with its owner.
    workflows: tuple[tuple[StateFile, str | None], ...] = ()
    # For each session that is old enough to be tidied: its files' size, and one that cannot move.
    old_bytes: Mapping[str, int] = field(default_factory=dict)
    denied_files: Mapping[str, str] = field(default_factory=dict)
    loose_files: tuple[StateFile, ...] = ()  # Bookkeeping that belongs to no session.
    tracked: frozenset[str] | None = frozenset()  # What git tracks, or None if it could not say.
    seen: Mapping[str, KnownFile] = field(default_factory=dict)  # Kept for the next look.
    inactive: Mapping[str, InactiveSession] = field(default_factory=dict)  # Those passed over.
    signatures: Mapping[str, int] = field(default_factory=dict)  # Of the others' files.

    @property
    def live_sessions(self) -> set[str]:
        return {each.session_id for each in self.processes if each.probe is Probe.RUNNING}


@dataclass(frozen=True, slots=True)
class SessionFacts:
    """One look at a session, with what lies around it."""

    session: Session
    spend: Spend | None = None  # None while its transcripts are still to be read.
    spent_today: Cost | None = None  # By the machine, if that has a daily budget.
    quotas: tuple[Quota, ...] = ()
    team: Team | None = None
    expiries: tuple[Expiry, ...] = ()  # Those that nothing has overwritten.
    candidates: tuple[LeftoverCandidate, ...] = ()
    # The live processes that began in the same folder, and so may own its candidates.
    neighbours: tuple[Process, ...] = ()
    # No process that omcd does not know can be running it, if it has none of its own.
    would_be_seen: bool = False
    tmux_of: Mapping[str, TmuxServer] = field(default_factory=dict)  # By session, where known.
    goes_on_elsewhere: bool = False  # It was moved to the background, and may live on there.
    projects: tuple[Project, ...] = ()
    outputs: tuple[Output, ...] = ()
    # All sessions with a process, and the main threads of all that have written lately.
    live: tuple[Session, ...] = ()
    recent: Mapping[str, Thread] = field(default_factory=dict)
    read_errors: tuple[ReadError, ...] = ()


@dataclass(frozen=True, slots=True)
class Machine:
    """One look at what belongs to no project and to no session."""

    misplaced_modes: tuple[StateFile, ...] = ()
    read_errors: tuple[ReadError, ...] = ()
    failing_endpoints: tuple[FailingEndpoint, ...] = ()
    spent_today: Cost | None = None  # If there is a daily budget.
    recent: Mapping[str, Thread] = field(default_factory=dict)  # Main threads, by session.
    quotas: tuple[Quota, ...] = ()
    day_ends_at: datetime | None = None


Facts = Project | SessionFacts | Machine
