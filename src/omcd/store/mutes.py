"""The sessions whose trouble is not to be sent."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from omcd.errors import Failure
from omcd.host.sqlite import load_json
from omcd.store.database import encode_time, open_database


class Mutes(NamedTuple):
    # The key None stands for everything, and the value None for no end.
    until: Mapping[str | None, datetime | None] = {}

    def covers(self, session_id: str | None) -> bool:
        return None in self.until or session_id in self.until


def read_mutes(database: sqlite3.Connection, now: datetime) -> Mutes:
    query = "SELECT session, until FROM mutes WHERE coalesce(until > ?, 1)"
    rows = database.execute(query, (encode_time(now),))
    return Mutes({load_json(key): datetime.fromisoformat(at) if at else None for key, at in rows})


def current_mutes(now: datetime) -> Mutes:
    """For a look, which reports a store that cannot be read by other means."""
    with suppress(sqlite3.Error, Failure), open_database(read_only=True) as database:
        return read_mutes(database, now)
    return Mutes()


def mute(database: sqlite3.Connection, session_id: str | None, until: datetime | None) -> None:
    with database:
        row = (json.dumps(session_id), until and encode_time(until))
        database.execute("REPLACE INTO mutes VALUES (?, ?)", row)


def unmute(database: sqlite3.Connection, session_id: str | None) -> None:
    """None lifts every mute."""
    with database:
        delete = "DELETE FROM mutes WHERE ? IN (session, 'null')"
        database.execute(delete, (json.dumps(session_id),))
