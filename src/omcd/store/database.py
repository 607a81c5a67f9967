"""omcd's own SQLite file, which the daemon and the commands share, and the lock for acting."""

import json
import sqlite3
from contextlib import AbstractContextManager, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from omcd.config.paths import data_folder
from omcd.host.sqlite import Damaged, connect

DATABASE_FORMAT = 1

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
