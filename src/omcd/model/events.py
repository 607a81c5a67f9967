"""The catalogue of events. Their names, reasons and fields are public.

An event is an enum of its reasons, so a reason alone says which event it belongs to. `status`,
notifications and docs/events.md all go by this file. The most urgent event comes first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypeVar

Level = Literal["info", "warning", "error"]


class Section(StrEnum):
    """Where `status` shows an event."""

    ATTENTION = "attention"
    DUE = "due"
    UNREADABLE = "unreadable"
    OLD = "debris"


@dataclass(frozen=True)
class Event:
    name: str
    meaning: str
    fields: tuple[str, ...]
    section: Section | None
    headline: str  # What a notification's title says, after the name of what it is about.
    rank: int  # The lower, the more urgent.

    @property
    def needs_person(self) -> bool:
        return self.section is Section.ATTENTION


class Reason(StrEnum):
    """Reasons of two events may be spelled alike, so compare them with `is`."""

    @classmethod
    def event(cls) -> Event:
        return CATALOGUE[cls]


CATALOGUE: dict[type[Reason], Event] = {}
R = TypeVar("R", bound=type[Reason])


def _event(
    name: str, fields: str = "", section: Section | None = None, *, needs_person: str = ""
) -> Callable[[R], R]:
    """Enter an event. One that needs a person gives its headline, and is shown first."""

    def enter(reasons: R) -> R:
        meaning = " ".join((reasons.__doc__ or "").split())
        place = Section.ATTENTION if needs_person else section
        CATALOGUE[reasons] = Event(
            name, meaning, tuple(fields.split()), place, needs_person, len(CATALOGUE)
        )
        return reasons

    return enter


def intervention(is_made: bool) -> dict[str, object]:
    """Describe a timeout in upstream's words. omcd only edits a record, and kills nothing."""
    return {"type": "timeout", "suggested_action": "kill", "auto_execute": is_made}


_SESSION = "name branch pane"
_ENDING = f"{_SESSION} check check_by left_open"


@_event("session.crashed", f"{_ENDING} pid tool", needs_person="has crashed")
class SessionCrashed(Reason):
    """A session's process went in the middle of its work: alone, or with several others."""

    DIED = "died"
    CUT_OFF = "cut_off"


@_event(
    "session.runaway",
    f"{_SESSION} agent_id tool replies agents started cost_usd",
    needs_person="has run away",
)
class SessionRunaway(Reason):
    """A session goes round in circles or spends very fast, or agents or headless runs multiply."""

    REPEATING = "repeating"
    FAN_OUT = "fan_out"
    SPEND_RATE = "spend_rate"
    SPAWNING = "spawning"
    COMPACTING = "compacting"


@_event(
    "budget.exceeded", f"{_SESSION} budget_usd cost_usd estimated", needs_person="is over budget"
)
class BudgetExceeded(Reason):
    """A session has passed a multiple of its budget, or the machine its budget for the day."""

    SESSION = "session"
    DAILY = "daily"


@_event("brake.failed", f"{_SESSION} pid", needs_person="runs on though it was paused")
class BrakeFailed(Reason):
    """A call began after the pause and finished, so the session is judged as if it had none."""

    NOT_HOLDING = "not_holding"


@_event("session.paused", f"{_SESSION} pid held", needs_person="has been paused")
class SessionPaused(Reason):
    """A session is to be held before its next call. `held` is true once the hook has done so."""

    REQUESTED = "requested"
    REPEATING = "repeating"
    FAN_OUT = "fan_out"
    SPEND_RATE = "spend_rate"
    SESSION = "session"
    DAILY = "daily"
    SEVEN_DAY = "seven_day"


@_event(
    "session.waiting", f"{_SESSION} tool agent_id waiting_seconds", needs_person="waits for you"
)
class SessionWaiting(Reason):
    """A session stands at a prompt, or at a dialog in the middle of a turn."""

    PERMISSION = "permission"
    QUESTION = "question"
    PLAN = "plan"
    DIALOG = "dialog"


@_event("session.halted", f"{_ENDING} status resets_at", needs_person="has stopped on an error")
class SessionHalted(Reason):
    """An API error ended a session's turn. It needs nobody while it is due to go on by itself."""

    AUTH = "auth"
    BILLING = "billing"
    CONTEXT = "context"
    RATE_LIMIT = "rate_limit"
    API_ERROR = "api_error"
    USAGE_LIMIT = "usage_limit"


@_event("session.stuck", f"{_SESSION} tool agent_id silent_seconds", needs_person="hangs")
class SessionStuck(Reason):
    """Nothing moves in a busy session: it waits for a tool, the model, or something unknown."""

    TOOL = "tool"
    NO_REPLY = "no_reply"
    RETRYING = "retrying"
    SILENT = "silent"


@_event(
    "session.unfinished", f"{_ENDING} modes worked_seconds", needs_person="has stopped unfinished"
)
class SessionUnfinished(Reason):
    """A run has ended with something left undone, and nothing will take it up."""

    MODE = "mode"
    GOAL = "goal"
    WAKEUP = "wakeup"
    DENIAL = "denial"
    CUT = "cut"
    CHECK = "check"
    NOTHING_DONE = "nothing_done"


@_event("session.finished", f"{_ENDING} worked_seconds", needs_person="has ended a long turn")
class SessionFinished(Reason):
    """A long turn has ended, or a question stands. Only one that can be answered needs a person."""

    REPLY = "reply"
    QUESTION = "question"


@_event("session.collision", f"{_SESSION} sessions", needs_person="is in another session's way")
class SessionCollision(Reason):
    """Two live sessions edit one file, or the branch changed in a checkout that they share."""

    FILE = "file"
    BRANCH = "branch"


@_event("tell.failed", f"{_SESSION} action", needs_person="cannot be told to go on")
class TellFailed(Reason):
    """`tell_on` could not get a message to a session, so its trouble is notified instead."""

    NOT_ALLOWED = "not_allowed"
    UNREACHABLE = "unreachable"
    NOT_TAKEN = "not_taken"


@_event("quota.exhausted", "used_percent resets_at", needs_person="has no quota, and pays")
class QuotaExhausted(Reason):
    """A window of an account's plan is used up, and its work goes on for money."""

    FIVE_HOUR = "five_hour"
    SEVEN_DAY = "seven_day"


@_event("quota.low", "used_percent resets_at", needs_person="is short of quota")
class QuotaLow(Reason):
    """An account has used most of one of its plan's windows."""

    FIVE_HOUR = "five_hour"
    SEVEN_DAY = "seven_day"


@_event("deadlock.detected", "team tasks agents intervention", needs_person="has a deadlocked team")
class DeadlockDetected(Reason):
    """Workers wait on each other."""

    CYCLE = "cycle"


@_event("mode.looping", "mode rises error", needs_person="goes round in a loop")
class ModeLooping(Reason):
    """A mode keeps its session going, and nothing is achieved."""

    NO_PROGRESS = "no_progress"


@_event("state.secret", "key kind", needs_person="has a credential in its state")
class StateSecret(Reason):
    """A state file holds a credential."""

    CREDENTIAL = "credential"


@_event(
    "agent.stale",
    "agent_id agent_type silent_seconds tool waiting_for intervention",
    needs_person="has an agent that waits for you",
)
class AgentStale(Reason):
    """A running agent is silent. It needs a person only at a prompt."""

    SILENT = "silent"
    WAITING = "waiting"


@_event("task.stalled", "team task_id tasks agents", needs_person="has a stalled team")
class TaskStalled(Reason):
    """Tasks can never run. `task_id` is the cause, if one task is, and `tasks` wait behind it."""

    CYCLE = "cycle"
    MISSING_DEPENDENCY = "missing_dependency"
    FAILED_DEPENDENCY = "failed_dependency"
    LEASE_EXPIRED = "lease_expired"
    START_FAILED = "start_failed"
    NEVER_STARTED = "never_started"
    OWNER_GONE = "owner_gone"


@_event("notify.failed", needs_person="cannot notify you")
class NotifyFailed(Reason):
    """A notification was not delivered. It is tried again, and this is not itself notified."""

    NOT_INSTALLED = "not_installed"
    NOT_STARTED = "not_started"
    NOT_DELIVERED = "not_delivered"


@_event("evidence.lost", needs_person="has lost its evidence of life")
class EvidenceLost(Reason):
    """Something that showed sessions to be alive has gone, so they are left alone."""

    MISSING = "missing"
    TRUNCATED = "truncated"
    DANGLING_LINK = "dangling_link"
    MOUNT = "mount"


@_event("action.failed", "action agent_id mode sessions", needs_person="has a change that failed")
class ActionFailed(Reason):
    """A change could not be made. It is tried again at each sweep, unless it was a `stop`."""

    UNWRITABLE = "unwritable"
    IMMOVABLE = "immovable"
    WRITTEN_BACK = "written_back"


@_event("mode.stale", "mode silent_seconds", needs_person="has stopped with its mode still on")
class ModeStale(Reason):
    """A live session has gone idle with its mode still on, for no known cause."""

    IDLE = "idle"


@_event("mode.lapsed", f"{_SESSION} mode", needs_person="is back without its mode")
class ModeLapsed(Reason):
    """A session is back, and omcd expired its mode while it was down."""

    RESUMED = "resumed"


@_event(
    "session.leftovers",
    f"{_SESSION} pids memory_bytes ports",
    needs_person="has left processes behind",
)
class SessionLeftovers(Reason):
    """Processes have outlived the Claude Code process that started them."""

    PROCESSES = "processes"


@_event("mode.conflict", "modes sessions paths", needs_person="has modes that exclude each other")
class ModeConflict(Reason):
    """Modes that exclude each other are active."""

    EXCLUSIVE = "exclusive"


@_event("mode.invalid", "mode", needs_person="has an unknown mode switched on")
class ModeInvalid(Reason):
    """An active state file names no mode."""

    UNKNOWN_MODE = "unknown_mode"


@_event("state.misplaced", needs_person="has mode state in Claude Code's folder")
class StateMisplaced(Reason):
    """Mode state lies in Claude Code's folder."""

    CLAUDE_FOLDER = "claude_folder"


@_event("state.unreadable", section=Section.UNREADABLE)
class StateUnreadable(Reason):
    """A file or folder cannot be used, and is left as it is."""

    DENIED = "denied"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    NOT_REGULAR = "not_regular"
    ENCRYPTED = "encrypted"
    ENCODING = "encoding"
    UNPARSABLE = "unparsable"
    WRONG_SHAPE = "wrong_shape"
    WRONG_RECORD = "wrong_record"
    IO_ERROR = "io_error"


@_event("state.tracked", "files", Section.OLD)
class StateTracked(Reason):
    """Old state is not tidied, because git tracks it."""

    GIT = "git"


@_event("agent.closed", "agent_id agent_type silent_seconds status intervention", Section.DUE)
class AgentClosed(Reason):
    """An agent's record was closed."""

    FINISHED = "finished"
    ORPHANED = "orphaned"
    TIMEOUT = "timeout"


@_event("mode.expired", "mode silent_seconds intervention", Section.DUE)
class ModeExpired(Reason):
    """An abandoned mode was switched off."""

    SESSION_ENDED = "session_ended"
    TIMEOUT = "timeout"


@_event("mode.stopped", "mode modes", Section.DUE)
class ModeStopped(Reason):
    """A live session's modes were switched off."""

    REQUESTED = "requested"
    LOOPING = "looping"


@_event("state.pruned", "sessions files", Section.DUE)
class StatePruned(Reason):
    """Old sessions' files went to quarantine."""

    SILENT = "silent"


@_event("lock.removed", "mode", Section.DUE)
class LockRemoved(Reason):
    """A lock that would block a mode for ever went to quarantine."""

    MALFORMED = "malformed"


@_event("session.stopped", f"{_SESSION} pid")
class SessionStopped(Reason):
    """The brake was told to end a session's turn."""

    REQUESTED = "requested"


@_event("session.told", f"{_SESSION} pid line")
class SessionTold(Reason):
    """A message was put in a session's inbox. It cannot be undone, and its text is not logged."""

    REQUESTED = "requested"
    API_ERROR = "api_error"
    RATE_LIMIT = "rate_limit"
    MODE = "mode"
    WAKEUP = "wakeup"
    DEADLOCK = "deadlock"
    REPEATING = "repeating"


@_event("session.dismissed", "name branch")
class SessionDismissed(Reason):
    """A person put away a session's present troubles and its ready mark."""

    REQUESTED = "requested"


@_event("action.deferred", "action agent_id mode")
class ActionDeferred(Reason):
    """A change met a held lock, and is tried again shortly."""

    LOCKED = "locked"


@_event("action.undone", "action agent_id mode")
class ActionUndone(Reason):
    """An action was reverted."""


@_event("incident.cleared", "incident agent_id mode team task_id")
class IncidentCleared(Reason):
    """Trouble has ended. The reason is that of the incident."""


@_event("daemon.started", "pid version projects")
class DaemonStarted(Reason):
    """The daemon started."""


@_event("daemon.stopped", "pid")
class DaemonStopped(Reason):
    """The daemon stopped."""


@_event("project.added")
class ProjectAdded(Reason):
    """A running daemon found a project."""


@_event("project.dropped")
class ProjectDropped(Reason):
    """A running daemon lost a project."""


@_event("settings.reloaded")
class SettingsReloaded(Reason):
    """The settings were read again, after a change to their file or SIGHUP."""


@_event("settings.rejected")
class SettingsRejected(Reason):
    """The settings were bad when they were read again, so the last good ones stay."""


@_event("upgrade.failed")
class UpgradeFailed(Reason):
    """omcd or its Python has changed, but cannot start. The old daemon goes on, and notifies."""


@_event("heartbeat.failed")
class HeartbeatFailed(Reason):
    """`heartbeat_url` cannot be fetched. It is tried again at each beat."""


@_event("heartbeat.recovered")
class HeartbeatRecovered(Reason):
    """`heartbeat_url` is fetched again."""


@_event("clock.jumped", "seconds hold_until")
class ClockJumped(Reason):
    """The machine slept, or its clock was set."""

    FORWARD = "forward"
    BACK = "back"


@_event("watch.failed")
class WatchFailed(Reason):
    """A folder cannot be watched. Periodic sweeps go on."""

    LIMIT = "limit"
    ERROR = "error"


@_event("sweep.failed", "rule")
class SweepFailed(Reason):
    """A project, one rule or omcd's own files could not be used."""


@_event("sweep.recovered", "rule")
class SweepRecovered(Reason):
    """What had failed works again."""


@_event("store.damaged")
class StoreDamaged(Reason):
    """One of omcd's databases was set aside."""


_REFLECT_COUNTS = (
    "sessions_read sessions_unchanged sessions_skipped bad_lines unreadable_files watched new"
    " folded regressed closed open tool_calls tool_errors error_rate previous_error_rate model"
    " unread_sentences"
)


@_event("reflect.started", "analyser")
class ReflectStarted(Reason):
    """Reflect began on a repository."""


@_event("reflect.finished", _REFLECT_COUNTS)
class ReflectFinished(Reason):
    """Reflect is done with a repository."""


@_event("reflect.failed", _REFLECT_COUNTS)
class ReflectFailed(Reason):
    """Reflect failed. The counts come only with the reason `analyser`."""

    ANALYSER = "analyser"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    ERROR = "error"
