"""The catalogue of events."""

from enum import StrEnum
from typing import Literal

Level = Literal["info", "warning", "error"]


class Event(StrEnum):
    """Every audit event. The names are public; docs/events.md describes them."""

    AGENT_STALE = "agent.stale"
    AGENT_CLOSED = "agent.closed"
    MODE_STALE = "mode.stale"
    MODE_EXPIRED = "mode.expired"
    MODE_LOOPING = "mode.looping"
    MODE_STOPPED = "mode.stopped"
    MODE_CONFLICT = "mode.conflict"
    MODE_INVALID = "mode.invalid"
    DEADLOCK_DETECTED = "deadlock.detected"
    TASK_STALLED = "task.stalled"
    STATE_SECRET = "state.secret"
    STATE_MISPLACED = "state.misplaced"
    STATE_UNREADABLE = "state.unreadable"
    STATE_PRUNED = "state.pruned"
    LOCK_REMOVED = "lock.removed"
    ACTION_DEFERRED = "action.deferred"
    ACTION_FAILED = "action.failed"
    ACTION_UNDONE = "action.undone"
    INCIDENT_CLEARED = "incident.cleared"
    CLOCK_JUMPED = "clock.jumped"
    SWEEP_FAILED = "sweep.failed"
    SWEEP_RECOVERED = "sweep.recovered"
    STORE_DAMAGED = "store.damaged"
    WATCH_FAILED = "watch.failed"
    NOTIFY_FAILED = "notify.failed"
    DAEMON_STARTED = "daemon.started"
    DAEMON_STOPPED = "daemon.stopped"
    SETTINGS_RELOADED = "settings.reloaded"
    SETTINGS_REJECTED = "settings.rejected"
    PROJECT_ADDED = "project.added"
    PROJECT_DROPPED = "project.dropped"
    REFLECT_STARTED = "reflect.started"
    REFLECT_FINISHED = "reflect.finished"
    REFLECT_FAILED = "reflect.failed"
