"""What the end of a transcript says about work in progress."""

from collections import Counter
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from omcd.host.jsonl import read_backwards
from omcd.host.reading import read_object
from omcd.host.values import as_text, as_time
from omcd.model.facts import Progress
from omcd.redact import redact
from omcd.sessions.claude.records import entries_of, is_api_error, is_blocked_stop
from omcd.sessions.entries import Call, Reply, Result, error_line
from omcd.wording import clip

_ERROR_LENGTH = 200
_RECORDS_SEARCHED_FOR_PROGRESS = 2000


class Ending(NamedTuple):
    pending_tool: str | None = None
    api_error: bool = False


class Meta(NamedTuple):
    finished: bool = False
    failed: bool = False
    parent_id: str | None = None


def read_meta(path: str, size_limit: int) -> Meta:
    record = read_object(path, size_limit, follow=True)
    parent_id = as_text(record.get("parentAgentId"))
    return Meta(record.get("finished") is True, record.get("success") is False, parent_id)


def read_ending(path: str) -> Ending:
    """Look at the last reply: its calls may be answered in any order, and it takes many lines."""
    answered: set[str] = set()
    last_reply: Reply | None = None
    for record in read_backwards(path):
        if last_reply is None and is_api_error(record):
            return Ending(api_error=True)
        for entry in entries_of(record):
            if isinstance(entry, Result):
                answered.add(entry.call_id)
            elif isinstance(entry, Reply):
                if last_reply and entry.message_id != last_reply.message_id:
                    return Ending()
                last_reply = entry
            elif isinstance(entry, Call) and entry.id not in answered:
                return Ending(pending_tool=entry.tool)
    return Ending()


def read_progress(path: str, modified_at: datetime) -> Progress:
    """Go back to the last successful tool call, and say what has happened since."""
    errors: Counter[str] = Counter()
    blocked_stops, last_success = 0, None
    for record in islice(read_backwards(path), _RECORDS_SEARCHED_FOR_PROGRESS):
        results = [entry for entry in entries_of(record) if isinstance(entry, Result)]
        if any(not result.error and not result.declined for result in results):
            last_success = as_time(record.get("timestamp")) or modified_at
            break
        blocked_stops += is_blocked_stop(record)
        errors.update(error_line(result.error) for result in results if result.error)
        if is_api_error(record):
            errors[f"API error {record.get('apiErrorStatus') or record.get('error')}"] += 1
    repeated = [error for error, times in errors.most_common(1) if times > 1]
    named = clip(redact(repeated[0]), _ERROR_LENGTH) if repeated else None
    return Progress(last_success, blocked_stops, named)
