"""Frozen facts about one session, wherever it works and whether or not it uses OMC."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from omcd.model.events import SessionHalted
from omcd.model.facts import Machine, Obstacle, Process, Project, Team
from omcd.model.spend import Cost, Spend

# While one of these is open, its thread waits for other threads.
_DELEGATING_TOOLS = frozenset({"Agent", "Task", "TaskOutput", "Workflow", "Skill"})


class OpenCall(NamedTuple):
    tool: str
    detail: str | None = None  # Its command, file or question. For the terminal only.

    @property
    def delegates(self) -> bool:
        return self.tool in _DELEGATING_TOOLS


class Halt(NamedTuple):
    """The API error that ended a turn."""

    reason: SessionHalted
    status: int | None = None
    resets_at: datetime | None = None
    text: str | None = None  # For the terminal only.


class Repetition(NamedTuple):
    """The last replies of a thread that brought nothing new."""

    replies: int = 0
    call: OpenCall | None = None  # The last of their calls.


class Thread(NamedTuple):
    """Where a session's main conversation, or one agent's, stands."""

    at: datetime  # Of its last step.
    agent_id: str | None = None
    calls: tuple[OpenCall, ...] = ()
    owes_reply: bool = False
    halt: Halt | None = None
    parent_id: str | None = None
    repetition: Repetition = Repetition()  # Looked up only while its session may be at work.

    @property
    def is_unfinished(self) -> bool:
        return bool(self.calls or self.owes_reply)


class Suspect(NamedTuple):
    """A process that something ties to a session. Whether it was left behind is for a rule."""

    pid: int
    parent: int
    began_at: datetime
    program: str
    writes_to_session: bool = False  # Its output goes to one of the session's task files.
    orphan_of_group: int | None = None  # Its process group, if whoever started it has gone.
    has_live_kin: bool = False  # A live Claude Code is above it, is it, or is beneath it.
    memory_bytes: int = 0
    ports: tuple[int, ...] = ()


class Expiry(NamedTuple):
    """An action by which omcd switched one of a session's modes off."""

    action_id: str
    at: datetime
    mode: str
    path: str


@dataclass(frozen=True, slots=True)
class Conversation:
    """One look at a session."""

    id: str
    processes: tuple[Process, ...] = ()
    name: str | None = None
    folder: str | None = None  # Where it began.
    project: str | None = None
    branch: str | None = None
    transcript: str | None = None
    main: Thread | None = None
    agents: tuple[Thread, ...] = ()  # Those that its present process may still be running.
    last_activity: datetime | None = None
    has_exited: bool = False  # Its transcript ends as a clean exit, or /clear, leaves it.
    was_halted: bool = False  # A hook ended its last turn.
    agent_starts: tuple[datetime, ...] = ()  # Looked up only if many have written lately.
    spend: Spend | None = None
    spent_today: Cost | None = None  # By the machine. Looked up only if that may pause it.
    team: Team | None = None
    expiries: tuple[Expiry, ...] = ()  # Those that nothing has overwritten.
    suspects: tuple[Suspect, ...] = ()
    # These two are looked up only if there are suspects.
    neighbours: tuple[Process, ...] = ()  # Live processes that began in the same folder.
    goes_on_elsewhere: bool = False  # It was moved to the background, and may live on there.
    # Its own part of each project, looked at only if a project's rule may report the same trouble.
    projects: tuple[Project, ...] = ()
    hidden: bool = False  # It may be alive without our seeing it.
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def threads(self) -> tuple[Thread, ...]:
        return (self.main, *self.agents) if self.main else self.agents


Facts = Project | Conversation | Machine
