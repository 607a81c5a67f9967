"""`.session-stats.json`, which OMC's hooks touch after every tool call."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from omcd.host.caching import FileCache
from omcd.host.reading import Unreadable, read_object, status_of
from omcd.host.values import as_record, as_time
from omcd.model.facts import Account, Obstacle


class Stats(NamedTuple):
    last_tool_call: Mapping[str, datetime]
    obstacle: Obstacle | None = None


def read_stats(cache: FileCache, account: Account, size_limit: int) -> Stats:
    path, status = f"{account.folder}/.session-stats.json", None
    try:
        status = status_of(path)
        return Stats(cache.load(path, status, _read_times, size_limit) if status else {})
    except FileNotFoundError:
        return Stats({})
    except Unreadable as problem:
        return Stats({}, problem.obstacle(status))


def _read_times(path: str, size_limit: int) -> dict[str, datetime]:
    sessions = as_record(read_object(path, size_limit, follow=True).get("sessions"))
    return {
        session_id: moment
        for session_id, record in sessions.items()
        if (moment := as_time(as_record(record).get("updated_at")))
    }
