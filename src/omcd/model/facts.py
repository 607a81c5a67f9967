"""Frozen facts: what one look at the machine showed.

Paths are strings: a sweep handles tens of thousands, and `pathlib` would double its cost.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from omcd.model.events import Reason, SessionPaused, StateUnreadable
from omcd.model.spend import Cost
from omcd.model.subjects import Location, Subject

Record = Mapping[str, Any]
_NO_RECORD: Record = MappingProxyType({})


class Liveness(StrEnum):
    ALIVE = "alive"
    UNKNOWN = "unknown"
    ENDED = "ended"
    DEAD = "dead"
    UNSEEN = "unseen"


class Probe(StrEnum):
    """What a look at a registered process showed."""

    RUNNING = "running"
    GONE = "gone"
    FOREIGN = "foreign"  # On another machine, or in another pid namespace.
    FAILED = "failed"


class Sign(NamedTuple):
    """A sign of life. One with a `path` is that file's mtime, and can be checked again."""

    at: datetime
    source: str
    path: str = ""


class StateFile(NamedTuple):
    path: str
    modified_at: datetime


class Pause(NamedTuple):
    """The brake's marker for one process."""

    identity: str | None
    action_id: str
    at: datetime
    reason: SessionPaused


class Process(NamedTuple):
    """A Claude Code process that the registry names, or that omcd remembers from there."""

    pid: int
    session_id: str
    probe: Probe
    cwd: str | None = None
    started_at: datetime | None = None
    status: str | None = None
    waiting_for: str | None = None
    identity: str | None = None  # What tells it from a later process with its pid.
    is_remembered: bool = False  # The registry no longer has it.
    last_seen: datetime | None = None  # When omcd last saw it alive, if it is gone.
    name: str | None = None
    status_since: datetime | None = None
    pane: str | None = None  # In tmux, as "<session>:@<window>.%<pane>".
    tmux_socket: str | None = None  # Looked up only if it may need a person, and not the default.
    pause: Pause | None = None

    @property
    def may_be_busy(self) -> bool:
        """With the status `shell`, only commands in the background are running."""
        return self.status not in ("idle", "shell")

    @property
    def is_at_prompt(self) -> bool:
        """A menu that a person has opened holds nothing up."""
        return self.status == "waiting" and self.waiting_for != "dialog open"

    def began_before(self, at: datetime) -> bool:
        return self.started_at is None or self.started_at <= at


class Seen(NamedTuple):
    """A file or folder of evidence, as omcd last saw it."""

    path: str
    size: int = 0
    lost_at: datetime | None = None


class Progress(NamedTuple):
    """What a session's transcripts show since its last successful tool call."""

    last_success: datetime | None = None
    blocked_stops: int = 0
    repeated_error: str | None = None


class Session(NamedTuple):
    id: str
    signs: tuple[Sign, ...] = ()
    processes: tuple[Process, ...] = ()
    ended_at: datetime | None = None
    hidden: bool = False  # Some of its evidence exists but cannot be read.
    old_files: tuple[StateFile, ...] = ()
    # These two are looked into only once it is old enough to be tidied.
    old_bytes: int = 0
    denied_file: str | None = None
    began_at: datetime | None = None  # Looked up only if some mode has no owner.
    has_transcript: bool = False
    is_halted: bool = False  # By an API error. Looked up only if a mode may be its own.

    @property
    def last_activity(self) -> datetime | None:
        return max(self.signs).at if self.signs else None

    @property
    def silent_since(self) -> datetime | None:
        last_seen = (process.last_seen for process in self.processes)
        times = [at for at in (self.last_activity, self.ended_at, *last_seen) if at]
        return max(times or [file.modified_at for file in self.old_files], default=None)


class Agent(NamedTuple):
    """A subagent whose record says `running`."""

    id: str
    type: str
    path: str
    signs: tuple[Sign, ...] = ()
    holders: tuple[str, ...] = ()  # The sessions that may be running it, likeliest first.
    finished: bool = False
    ended_badly: bool = False
    pending_tool: str | None = None
    pending_detail: str | None = None  # Its command or file. For the terminal only.
    hidden: bool = False
    has_transcript: bool = True
    has_meta: bool = False
    is_torn: bool = False  # Its transcript's end cannot be read, so a call may be open.
    record: Record = _NO_RECORD

    @property
    def last_activity(self) -> datetime | None:
        return max(self.signs).at if self.signs else None

    @property
    def subject(self) -> Subject:
        return Subject.record(self.path, self.id)


class Mode(NamedTuple):
    """An active mode, or the swarm, which alone has `swarm_files`."""

    name: str
    path: str
    owner: str | None = None
    signs: tuple[Sign, ...] = ()
    counter: int | None = None
    progress: Progress | None = None
    linked: frozenset[str] = frozenset()
    swarm_files: tuple[StateFile, ...] = ()
    driver: str | None = None  # The session whose `progress` this is, if it has no owner.
    record: Record = _NO_RECORD

    @property
    def subject(self) -> Subject:
        return Subject.file(self.path)


class Task(NamedTuple):
    id: str
    status: str
    owner: str | None = None
    depends_on: tuple[str, ...] = ()
    leased_until: datetime | None = None
    subject: str | None = None
    description: str | None = None
    error: str | None = None


class Dialect(StrEnum):
    """Who wrote a team's tasks, and so what can change them."""

    OMC_5 = "omc_5"
    BRIDGE = "bridge"  # OMC 4 and ultrapower.
    CLAUDE_CODE = "claude_code"


class Worker(NamedTuple):
    name: str
    probe: Probe
    heartbeat: datetime | None = None


class StartFailure(NamedTuple):
    at: datetime
    error: str | None = None


class Team(NamedTuple):
    name: str
    path: str
    tasks: tuple[Task, ...] = ()
    leader: str | None = None
    changed_at: datetime | None = None
    incomplete: bool = False  # Some task could not be read.
    dialect: Dialect = Dialect.OMC_5
    created_at: datetime | None = None  # Known only of a team that OMC itself starts.
    start_failure: StartFailure | None = None
    workers: tuple[Worker, ...] = ()  # Those whose pid is known.
    next_task_id: int | None = None


class Secret(NamedTuple):
    file: StateFile
    key: str
    kind: str


class Obstacle(NamedTuple):
    """Something that could not be read."""

    path: str
    reason: Reason
    detail: str
    modified_at: datetime | None = None

    @property
    def may_be_mid_write(self) -> bool:
        return self.reason is StateUnreadable.UNPARSABLE

    @property
    def hides_all(self) -> bool:
        """Whether nothing in it was read, as opposed to all but some records."""
        return self.reason is not StateUnreadable.WRONG_RECORD


@dataclass(frozen=True, slots=True)
class Project:
    """One look at a state root, with the evidence about its sessions."""

    location: Location
    sessions: Mapping[str, Session] = field(default_factory=dict)
    processes: tuple[Process, ...] = ()
    hidden: bool = False  # Any session at all may be alive without our seeing it.
    agents: tuple[Agent, ...] = ()
    modes: tuple[Mode, ...] = ()
    teams: tuple[Team, ...] = ()
    invalid_modes: tuple[StateFile, ...] = ()
    broken_locks: tuple[StateFile, ...] = ()
    secrets: tuple[Secret, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()
    # Named workflows, active or not, each with its owner.
    workflows: tuple[tuple[StateFile, str | None], ...] = ()
    loose_files: tuple[StateFile, ...] = ()  # Bookkeeping that belongs to no session.
    tracked: frozenset[str] | None = frozenset()  # What git tracks, or None if it could not say.
    seen: Mapping[str, Seen] = field(default_factory=dict)  # To be remembered for the next look.
    other_sessions: frozenset[str] = frozenset()  # Those with transcripts here, and no state.


class FailingEndpoint(NamedTuple):
    """An entry of `notify_urls` that did not take its last message."""

    position: int
    since: datetime
    reason: Reason
    waiting: int  # The messages that are still to be delivered.


@dataclass(frozen=True, slots=True)
class Machine:
    """One look at what belongs to no project and to no session."""

    misplaced_modes: tuple[StateFile, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()
    failing_endpoints: tuple[FailingEndpoint, ...] = ()
    spent_today: Cost | None = None  # Looked up only if there is a daily budget.
