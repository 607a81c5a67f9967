"""The input of the rules: what `observe/` found for a project, a session or the machine."""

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
    """One project's OMC state at one moment, with the evidence about its sessions."""

    location: Location
    sessions: Mapping[str, Session] = field(default_factory=dict)
    processes: tuple[Process, ...] = ()
    unknown_processes: tuple[Process, ...] = ()  # Claude Code processes of no known account.
    hidden: bool = False  # Some evidence is unreadable, so any session may be alive unseen.
    agents: tuple[Agent, ...] = ()
    modes: tuple[Mode, ...] = ()
    teams: tuple[Team, ...] = ()
    invalid_modes: tuple[StateFile, ...] = ()
    broken_locks: tuple[StateFile, ...] = ()
    secrets: tuple[Secret, ...] = ()
    read_errors: tuple[ReadError, ...] = ()
    # The files of OMC's named autopilot workflows, active or not, each with its session's id.
    workflows: tuple[tuple[StateFile, str | None], ...] = ()
    # By session that is due for pruning: the size of its files, and a file that omcd may not move.
    old_bytes: Mapping[str, int] = field(default_factory=dict)
    denied_files: Mapping[str, str] = field(default_factory=dict)
    loose_files: tuple[StateFile, ...] = ()  # Bookkeeping that belongs to no session.
    tracked: frozenset[str] | None = frozenset()  # What git tracks, or None if it could not say.
    seen: Mapping[str, KnownFile] = field(default_factory=dict)  # To notice a lost transcript.
    inactive: Mapping[str, InactiveSession] = field(default_factory=dict)  # Skipped as unchanged.
    signatures: Mapping[str, int] = field(default_factory=dict)  # Of each read session's files.

    @property
    def live_sessions(self) -> set[str]:
        return {each.session_id for each in self.processes if each.probe is Probe.RUNNING}


@dataclass(frozen=True, slots=True)
class SessionFacts:
    """One session at one moment, with its spend, team, projects and neighbouring sessions."""

    session: Session
    spend: Spend | None = None  # None while its transcripts are still to be read.
    spent_today: Cost | None = None  # By all sessions. None unless there is a daily budget.
    quotas: tuple[Quota, ...] = ()
    team: Team | None = None
    expiries: tuple[Expiry, ...] = ()  # Modes that omcd switched off, and that are still off.
    candidates: tuple[LeftoverCandidate, ...] = ()
    # Live processes that began in the session's folder. The `candidates` may be theirs instead.
    neighbours: tuple[Process, ...] = ()
    # If the session were running, omcd would know its process. So having none means that it ended.
    would_be_seen: bool = False
    tmux_of: Mapping[str, TmuxServer] = field(default_factory=dict)  # By session, where known.
    goes_on_elsewhere: bool = False  # It was moved to the background, and may live on there.
    projects: tuple[Project, ...] = ()
    outputs: tuple[Output, ...] = ()
    live: tuple[Session, ...] = ()  # The machine's sessions that have a process.
    recent: Mapping[str, Thread] = field(default_factory=dict)  # The same as `Machine.recent`.
    read_errors: tuple[ReadError, ...] = ()


@dataclass(frozen=True, slots=True)
class Machine:
    """The facts that belong to no project and no session, at one moment."""

    misplaced_modes: tuple[StateFile, ...] = ()
    read_errors: tuple[ReadError, ...] = ()
    failing_endpoints: tuple[FailingEndpoint, ...] = ()
    spent_today: Cost | None = None  # None unless there is a daily budget.
    # The main threads of recent sessions that are headless or have left loose ends, by session.
    recent: Mapping[str, Thread] = field(default_factory=dict)
    quotas: tuple[Quota, ...] = ()
    day_ends_at: datetime | None = None


Facts = Project | SessionFacts | Machine
