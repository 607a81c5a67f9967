"""What a transcript says of an agent's outcome, and of a session's progress."""

import os
from collections import Counter
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from omcd.host.jsonl import read_head
from omcd.host.reading import modified_at, read_object
from omcd.host.values import as_text, as_time
from omcd.model.facts import Progress
from omcd.redact import redact
from omcd.sessions.claude.records import entries_backwards
from omcd.sessions.entries import (
    ApiError,
    BlockedStop,
    Call,
    Exit,
    Notice,
    Result,
    error_line,
)
from omcd.wording import clip

# A line reaches the disk a little after the time that it bears.
WRITE_LAG = timedelta(seconds=2)
OUTCOMES = ("completed", "failed", "killed")
_ERROR_LENGTH = 200
_ENTRIES_SEARCHED_FOR_PROGRESS = 2000


class Meta(NamedTuple):
    finished: bool = False
    failed: bool = False
    parent_id: str | None = None


def read_meta(path: str, size_limit: int) -> Meta:
    record = read_object(path, size_limit, follow=True)
    parent_id = as_text(record.get("parentAgentId"))
    return Meta(record.get("finished") is True, record.get("success") is False, parent_id)


def read_outcome(path: str, agent_id: str, since: datetime) -> str | None:
    """How an agent ended, if word of that has reached this transcript since a given time."""
    for entry in entries_backwards(path):
        if not isinstance(entry, Call | Exit) and (at := as_time(entry.time)) and at < since:
            break
        if isinstance(entry, Result) and entry.returned_agent == agent_id:
            return "completed"
        if isinstance(entry, Notice) and entry.task_id == agent_id:
            return entry.status
    return None


def read_beginning(path: str) -> datetime | None:
    return next(filter(None, (as_time(r.get("timestamp")) for r in read_head(path))), None)


def read_progress(path: str) -> Progress:
    """Go back to the last successful tool call, and say what has happened since."""
    errors: Counter[str] = Counter()
    blocked_stops, last_success = 0, None
    for entry in islice(entries_backwards(path), _ENTRIES_SEARCHED_FOR_PROGRESS):
        match entry:
            case Result(error=str(error)):
                errors[error_line(error)] += 1
            case Result(declined=False):
                last_success = as_time(entry.time) or modified_at(os.stat(path))
                break
            case BlockedStop():
                blocked_stops += 1
            case ApiError():
                errors[f"API error {entry.status or entry.kind}"] += 1
    repeated = [error for error, times in errors.most_common(1) if times > 1]
    named = clip(redact(repeated[0]), _ERROR_LENGTH) if repeated else None
    return Progress(last_success, blocked_stops, named)
