"""The report's "What omcd did": the logged actions as sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from omcd.base.wording import session_title
from omcd.brake.markers import is_on
from omcd.model.events import ActionUndone, SessionPaused, SessionStopped, SessionTold
from omcd.queries.rows import SessionRow
from omcd.store.audit import AuditEvent

_PAUSED, _STOPPED = SessionPaused.event().name, SessionStopped.event().name
_UNDONE = ActionUndone.event().name


class Deed(NamedTuple):
    at: datetime
    sentence: str
    command: str | None  # What takes it back, if there is anything left to take back.


def deeds_of(actions: Sequence[AuditEvent], rows: Iterable[SessionRow]) -> Iterator[Deed]:
    undone = {event["action_id"] for event in actions if event["event"] == _UNDONE}
    sessions = {row.id: row.session for row in rows}
    for event in actions:
        session_id = str(event.get("session_id"))
        session = sessions.get(session_id)
        stands = event["action_id"] not in undone
        if stands and event["event"] in (_PAUSED, _STOPPED):
            # A brake also ends without an undo: when it times out, or its process goes.
            stands = bool(session and session.process) and is_on(event["action_id"])
        title = session_title(session_id, event.get("name") or (session and session.name))
        command = event.get("command") if stands else None
        yield Deed(datetime.fromisoformat(event["timestamp"]), _sentence(event, title), command)


def _sentence(event: AuditEvent, title: str) -> str:
    kind, message = event["event"], str(event.get("message"))
    if kind == _PAUSED:
        cause = re.search(r", as [^;]+", message)
        return f"omcd put the brake on {title}{cause[0] if cause else ', as you asked'}."
    if kind == _STOPPED:
        return f"omcd told {title} to end its turn, as you asked."
    if kind == SessionTold.event().name and event.get("reason") == SessionTold.REQUESTED:
        return f"omcd sent your message to {title}."
    if kind == _UNDONE and event.get("action") in (_PAUSED, _STOPPED):
        return f"omcd took the brake off {title}."
    if kind == _UNDONE:
        return f"omcd {message}."
    # Every other action's message is its cause, a semicolon, and what was done.
    cause_of_it, _, done = message.rpartition("; ")
    return f"{cause_of_it}, so omcd {done}." if cause_of_it else f"{message}."
