"""Where a thread's goal stands. Codex records in no rollout that a goal has stopped."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from omcd.codex.index import home_of
from omcd.host.reading import Unreadable
from omcd.host.values import as_int
from omcd.model.events import StateUnreadable
from omcd.transcripts.thread import Goal, Thread

_GOALS: dict[object, Goal | None] = {
    "active": "set",
    "paused": "set",  # Only a person pauses a goal, and needs no alarm for that.
    "blocked": "blocked",
    "usage_limited": "limited",
    "budget_limited": "limited",
    "complete": None,
}


def with_goal(thread: Thread, thread_id: str) -> Thread:
    """Give a thread the goal that Codex's database has for it. May raise Unreadable."""
    # SQLite keeps the newest changes in a file beside a link's target, and not beside the link.
    path = os.path.realpath(f"{home_of(thread.path)}/goals_1.sqlite")
    try:
        status, changed_ms = _row_of(path, thread_id) or ("complete", 0)
    except sqlite3.Error as error:
        raise Unreadable(path, StateUnreadable.IO_ERROR, f"cannot be read: {error}") from None
    if status not in _GOALS:
        raise Unreadable(path, StateUnreadable.IO_ERROR, "has a status that omcd does not know")
    # A person who has typed since the goal stopped knows of it, and has moved on.
    typed_ms = thread.attended_at.timestamp() * 1000 if thread.attended_at else 0
    is_known = typed_ms > (as_int(changed_ms) or 0)
    return replace(thread, goal="set" if _GOALS[status] and is_known else _GOALS[status])


def _row_of(path: str, thread_id: str) -> tuple[object, object] | None:
    if not os.path.isfile(path):  # Opening a FIFO would block.
        raise sqlite3.OperationalError("there is no such file")
    # Even a read-only connection creates the -wal and -shm files, unless one of these forbids it.
    option = "readonly_shm" if os.path.exists(f"{path}-wal") else "immutable"
    address = f"{Path(path).as_uri()}?mode=ro&{option}=1"
    query = "SELECT status, updated_at_ms FROM thread_goals WHERE thread_id = ?"
    with closing(sqlite3.connect(address, uri=True, timeout=0)) as database:
        return next(database.execute(query, (thread_id,)), None)
