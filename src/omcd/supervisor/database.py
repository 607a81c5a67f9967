"""omcd's own SQLite file, which the daemon and the commands share, and the lock for acting."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from omcd.audit import Audit, Entry, entry
from omcd.config import Settings, data_folder
from omcd.host.flock import Busy, flock
from omcd.host.reading import status_of
from omcd.host.sqlite import Damaged, connect
from omcd.model import Event

DATABASE_FORMAT = 1
_LOCK_WAIT_SECONDS = 10

# Roots and subjects are stored as JSON strings, since a path need not be valid UTF-8.
_SCHEMA = """
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE incidents (
    root TEXT, dry_run INTEGER, key TEXT, body TEXT NOT NULL, PRIMARY KEY (root, dry_run, key)
);
CREATE TABLE reprieves (
    root TEXT, subject TEXT, at TEXT NOT NULL, activity TEXT NOT NULL, PRIMARY KEY (root, subject)
);
CREATE TABLE baselines (
    root TEXT, subject TEXT, counter TEXT NOT NULL, at TEXT NOT NULL, PRIMARY KEY (root, subject)
);
CREATE TABLE actions (
    id TEXT PRIMARY KEY, root TEXT NOT NULL, at TEXT NOT NULL, state TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX actions_by_root ON actions (root, at);
CREATE INDEX actions_by_age ON actions (at);
CREATE INDEX actions_by_state ON actions (state);
CREATE TABLE quarantine (
    action_id TEXT REFERENCES actions ON DELETE CASCADE, path TEXT, mode INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (action_id, path)
);
"""


def database_path() -> Path:
    return data_folder() / "omcd.db"


def open_database(*, read_only: bool = False) -> AbstractContextManager[sqlite3.Connection]:
    return closing(connect(database_path(), _SCHEMA, DATABASE_FORMAT, read_only=read_only))


def decode(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError):
        raise Damaged(f"{database_path()} holds a damaged row") from None


def encode_time(moment: datetime) -> str:
    """Times are text that sorts in order and keeps every microsecond."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def read_note(database: sqlite3.Connection, name: str) -> Any:
    row = database.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    return decode(row[0]) if row else None


def write_note(database: sqlite3.Connection, name: str, value: object) -> None:
    with database:
        database.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))


@contextmanager
def acting(audit: Audit, settings: Settings) -> Iterator[None]:
    """Hold the lock that serialises acting and log rotation between all omcd processes."""
    with flock(data_folder() / "act.lock", _LOCK_WAIT_SECONDS):
        audit.rotate(settings)
        yield


def announce(audit: Audit, settings: Settings, event: Entry) -> None:
    """Log an event that belongs to no action. Trouble with the log must not hide it."""
    with suppress(OSError, Busy):
        if audit.is_full(settings):
            with acting(audit, settings):
                pass
    audit.report(event)


def database_identity() -> int | None:
    status = status_of(str(database_path()))
    return status.st_ino if status else None


def replace_damaged(audit: Audit, settings: Settings, identity: int | None) -> None:
    """Set a damaged database aside, whole, unless another omcd has done so since `identity`."""
    path = database_path()
    with acting(audit, settings):
        if identity is None or database_identity() != identity:
            return
        kept = f"{path}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        os.replace(path, kept)
        with suppress(FileNotFoundError):
            os.replace(f"{path}-journal", f"{kept}-journal")
        message = f"{path} was damaged and is kept as {kept}; earlier actions cannot be undone"
        audit.report(entry("error", Event.STORE_DAMAGED, message, path=kept))
