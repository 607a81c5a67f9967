"""Every format that the ledger has had. Add to the end, and never edit a released step."""

import sqlite3
from typing import Any

from omcd.host.sqlite import Migration, rewrite_bodies

_FIRST_TABLES = """
CREATE TABLE cursors (path BLOB PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE sessions (id TEXT PRIMARY KEY, messages INTEGER NOT NULL, began_at REAL NOT NULL);
CREATE TABLE seen (key INTEGER PRIMARY KEY);
CREATE TABLE tallies (
    day TEXT, session TEXT, calls INTEGER NOT NULL, errors INTEGER NOT NULL,
    PRIMARY KEY (day, session)
);
CREATE TABLE signals (
    id INTEGER PRIMARY KEY, session TEXT NOT NULL, at REAL NOT NULL, queued_at REAL NOT NULL,
    awaits_rules INTEGER NOT NULL, awaits_model INTEGER NOT NULL, body TEXT NOT NULL
);
CREATE INDEX signals_for_rules ON signals (session) WHERE awaits_rules;
CREATE INDEX signals_for_model ON signals (session) WHERE awaits_model;
CREATE INDEX signals_by_age ON signals (queued_at) WHERE NOT awaits_rules
"""


def _name_sources_and_fields(database: sqlite3.Connection) -> None:
    """Name each cursor's source and each signal's fields, which format 1 did not."""

    def with_source(cursor: dict[str, Any]) -> dict[str, Any]:
        return {"source": "nanobot" if cursor.pop("is_nanobot") else "claude", **cursor}

    names = ("kind", "text", "tool", "target", "cwd")
    rewrite_bodies(database, "cursors", with_source)
    rewrite_bodies(database, "signals", lambda values: dict(zip(names, values, strict=True)))


def _look_again(database: sqlite3.Connection) -> None:
    """Put the digests that are left before the rules again, without what no person typed."""

    def as_typed(signal: dict[str, Any]) -> dict[str, Any]:
        text = signal["text"].partition("Note: The user's next message may contain a correction")[0]
        is_teammates = text.startswith("Another Claude session sent a message:")
        return signal | {"text": "" if is_teammates else text.strip()}

    rewrite_bodies(database, "signals", as_typed)
    database.execute("UPDATE signals SET awaits_rules = 1")
    database.execute("ALTER TABLE seen ADD COLUMN owner INTEGER")


MIGRATIONS: list[Migration] = [_FIRST_TABLES, _name_sources_and_fields, _look_again]
