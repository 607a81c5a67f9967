"""Frozen facts: what one look at the machine showed.

Paths are strings: a sweep handles tens of thousands, and `pathlib` would double its cost.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, assert_never

from omcd.base.wording import span_as_adjective
from omcd.model.events import Reason, SessionPaused, StateUnreadable
from omcd.model.subjects import Subject

Record = Mapping[str, Any]
DEFAULT_PROGRAM = "claude"  # Of what was stored before omcd supervised any other.
WEEK = timedelta(days=7)
START_SLACK = timedelta(seconds=2)  # Start times of processes are known only to the second.
_NO_RECORD: Record = MappingProxyType({})


def latest(*times: datetime | None) -> datetime | None:
    """The latest of the times that are known."""
    return max(filter(None, times), default=None)


class Liveness(StrEnum):
    ALIVE = "alive"
    UNKNOWN = "unknown"
    ENDED = "ended"
    DEAD = "dead"
    UNSEEN = "unseen"


class Phase(StrEnum):
    """Where a session stands. docs/sessions.md says when each holds."""

    UNKNOWN = "unknown"
    PAUSED = "paused"
    HALTED = "halted"
    WAITING = "waiting"
    RETRYING = "retrying"
    WORKING = "working"
    SCHEDULED = "scheduled"
    ENDED = "ended"
    GONE = "gone"

    @property
    def is_at_work(self) -> bool:
        """Whether it counts as working, and not as idle."""
        match self:
            case Phase.WORKING | Phase.RETRYING:
                return True
            case Phase.PAUSED | Phase.HALTED | Phase.WAITING | Phase.SCHEDULED | Phase.ENDED:
                return False
            case Phase.UNKNOWN | Phase.GONE:
                return False
            case _:
                assert_never(self)


class Probe(StrEnum):
    """What a look at a registered process showed."""

    RUNNING = "running"
    GONE = "gone"
    FOREIGN = "foreign"  # On another machine, or in another pid namespace.
    FAILED = "failed"


class ProcessStatus(StrEnum):
    """What a process says that it is doing."""

    BUSY = "busy"
    IDLE = "idle"
    IN_BACKGROUND = "in_background"  # Its turn is over, and only commands are running.
    ASKS_PERMISSION = "asks_permission"
    ASKS_QUESTION = "asks_question"
    IN_DIALOG = "in_dialog"  # This may be a menu that a person has opened.
    UNSTATED = "unstated"
    UNKNOWN = "unknown"


class Interface(StrEnum):
    """Where a person would type to a process. Its value is stored."""

    TERMINAL = "terminal"
    DETACHED = "detached"  # It has no terminal, and is restarted if it dies.
    SERVED = "served"  # A server runs it, with a terminal attached or without.
    PROGRAM = "program"
    EDITOR = "editor"
    WINDOW = "window"


class LastActive(NamedTuple):
    """A sign of life. One with a `path` is that file's mtime, and can be checked again."""

    at: datetime
    source: str
    path: str = ""


class StateFile(NamedTuple):
    path: str
    modified_at: datetime


class Quote(NamedTuple):
    """Where to find something that was typed, run or replied. No log or store holds the text."""

    path: str
    offset: int
    call_id: str | None = None


class Problem(NamedTuple):
    """Why something cannot work, and what the user can do about it."""

    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}"


class Diagnosis(NamedTuple):
    """One line of `omcd doctor`."""

    name: str
    result: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


class Account(NamedTuple):
    """One config folder of a program, with its parts and its commands."""

    folder: str
    registry: str = ""
    transcripts: str = ""
    settings: str = ""
    tasks: str = ""
    selector: tuple[str, ...] = ()  # What a command needs before it in order to use this account.
    resume: tuple[str, ...] = ()  # A session's id follows.
    attach: tuple[str, ...] = ()  # A job's id follows.
    program: str = DEFAULT_PROGRAM
    why_read_only: Problem | None = None  # Why omcd neither brakes nor tells its sessions.
    why_only_paused: Problem | None = None  # Why omcd can pause them, but not stop or tell them.
    why_hook_fails: Problem | None = None  # The likely cause if a session runs through a pause.
    # The hook holds a session's requests to the model, and not a process's tool calls.
    holds_requests: bool = False

    @property
    def why_not_steered(self) -> Problem | None:
        """Why omcd can neither end its sessions' turns nor send them messages."""
        return self.why_read_only or self.why_only_paused


_WINDOW_LENGTHS = {"five_hour": timedelta(hours=5), "seven_day": WEEK}
_WINDOW_TITLES = {"five_hour": "five-hour", "seven_day": "weekly"}


def window_name(minutes: int) -> str:
    """The public name of a quota's window: "five_hour", "seven_day", or such as "60_minute"."""
    names = {length: name for name, length in _WINDOW_LENGTHS.items()}
    return names.get(timedelta(minutes=minutes), f"{minutes}_minute")


class Quota(NamedTuple):
    """How much of one of its plan's windows an account has used."""

    account: str
    window: str  # As `window_name` gives it.
    used_percent: float
    resets_at: datetime
    seen_at: datetime
    replied_at: datetime | None = None  # When the reply came that brought the figure.
    used_up_at: datetime | None = None  # When a figure first said so.
    is_paid: bool = False  # Replies have kept coming since.
    program: str = DEFAULT_PROGRAM

    @property
    def length(self) -> timedelta:
        named = _WINDOW_LENGTHS.get(self.window)
        return named or timedelta(minutes=int(self.window.removesuffix("_minute")))

    @property
    def title(self) -> str:
        whose = "the" if self.program == DEFAULT_PROGRAM else f"{self.program.title()}'s"
        return f"{whose} {_WINDOW_TITLES.get(self.window) or span_as_adjective(self.length)} quota"

    @property
    def runs_out_at(self) -> datetime | None:
        """When it runs out at the pace so far, if that is before its reset."""
        began = self.resets_at - self.length
        lasted = (self.replied_at or self.seen_at) - began
        is_too_fast = lasted > timedelta() and self.used_percent > 100 * (lasted / self.length)
        return began + lasted * 100 / self.used_percent if is_too_fast else None


class Pause(NamedTuple):
    """The brake's marker for a process."""

    action_id: str
    at: datetime
    reason: SessionPaused
    held_at: datetime | None = None  # When the hook last held one of this process's threads.


class TmuxServer(NamedTuple):
    pid: int
    identity: str | None
    socket: str | None
    is_gone: bool = False  # Of a process that has gone: it went no later than that process.


class Process(NamedTuple):
    """A process that runs a session, or did."""

    pid: int  # 0 if only its traces are known.
    session_id: str
    probe: Probe
    cwd: str | None = None
    started_at: datetime | None = None
    status: ProcessStatus = ProcessStatus.UNSTATED
    # These two are in the program's own words, and are only ever shown.
    status_text: str | None = None
    waiting_for: str | None = None
    identity: str | None = None  # What tells it from a later process with its pid.
    is_remembered: bool = False  # The registry no longer has it.
    last_seen: datetime | None = None  # When omcd last saw it alive, if it is gone.
    account: str | None = None
    interface: Interface = Interface.TERMINAL
    job_id: str | None = None
    name: str | None = None
    title: str | None = None  # A name that was made from a prompt. For the terminal only.
    status_since: datetime | None = None
    pane: str | None = None  # In tmux, as "<session>:@<window>.%<pane>".
    tmux: TmuxServer | None = None
    tty: str | None = None  # Its terminal, such as "/dev/pts/3". Looked up only outside tmux.
    leader: int | None = None  # The pid of its team's leader, if it is a teammate in a pane.
    pause: Pause | None = None
    failed_pause: Pause | None = None  # One that it has run through.
    stopped_at: datetime | None = None  # When the brake was told to end its turn.
    version: str | None = None
    inbox: str | None = None
    prompted_at: int | None = None  # Changes with each prompt that a person types.
    hides_prompts: bool = False  # It may be asking for a permission, and would not say so.

    @property
    def may_be_busy(self) -> bool:
        """Whether it may be in a turn."""
        return self.status not in (ProcessStatus.IDLE, ProcessStatus.IN_BACKGROUND)

    @property
    def is_at_prompt(self) -> bool:
        return self.status in (ProcessStatus.ASKS_PERMISSION, ProcessStatus.ASKS_QUESTION)

    def began_before(self, at: datetime) -> bool:
        return self.started_at is None or self.started_at <= at


class KnownFile(NamedTuple):
    """A file or folder of evidence, as omcd last saw it."""

    path: str
    size: int = 0
    lost_at: datetime | None = None


class Progress(NamedTuple):
    """What a session's transcripts show since its last successful tool call."""

    last_success: datetime | None = None
    blocked_stops: int = 0
    repeated_error: str | None = None  # Such as "Bash fails".
    error_text: str | None = None  # What the call said, which may hold anything.


class Baseline(NamedTuple):
    """A mode's counter when its session was last known to be productive."""

    counter: int
    at: datetime


class Agent(NamedTuple):
    """A subagent whose record says `running`."""

    id: str
    type: str
    path: str
    signs: tuple[LastActive, ...] = ()
    possible_sessions: tuple[str, ...] = ()  # The sessions that may be running it, likeliest first.
    finished: bool = False
    ended_badly: bool = False
    pending_tool: str | None = None
    pending_detail: Quote | None = None
    hidden: bool = False
    has_transcript: bool = True
    has_meta: bool = False
    is_requesting: bool = False  # A request to the model is in flight.
    # Its transcript's end cannot be understood, so a call may be open.
    has_unknown_end: bool = False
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
    signs: tuple[LastActive, ...] = ()
    counter: int | None = None
    progress: Progress | None = None
    linked: frozenset[str] = frozenset()
    swarm_files: tuple[StateFile, ...] = ()
    driver: str | None = None  # The session whose `progress` this is, if it has no owner.
    record: Record = _NO_RECORD
    is_copy: bool = False  # In the home folder, of a project's mode, which speaks for both.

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
    is_one_session: bool = False  # It is only the task list of a session that has no team.


def own_team_name(session_id: str) -> str:
    """The name of a Claude Code session's one team, whatever name its leader asks for."""
    return f"session-{session_id[:8]}"


class Secret(NamedTuple):
    file: StateFile
    key: str
    kind: str


class ReadError(NamedTuple):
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


class FailingEndpoint(NamedTuple):
    """An entry of `notify_urls` that did not take its last message."""

    position: int
    since: datetime
    reason: Reason
    waiting: int  # The messages that are still to be delivered.


class LeftoverCandidate(NamedTuple):
    """A process that something links to a session. Whether it was left behind is for a rule."""

    pid: int
    parent: int
    began_at: datetime
    program: str
    writes_to_session: bool = False  # Its output goes to one of the session's task files.
    orphan_of_group: int | None = None  # Its process group, if whoever started it has gone.
    has_live_kin: bool = False  # A live Claude Code is above it, is it, or is beneath it.
    memory_bytes: int = 0
    ports: tuple[int, ...] = ()


class Output(NamedTuple):
    """The file that one of a session's running commands prints to."""

    task_id: str
    began_at: datetime
    written_at: datetime


class Expiry(NamedTuple):
    """An action by which omcd switched one of a session's modes off."""

    action_id: str
    at: datetime
    mode: str
    path: str
