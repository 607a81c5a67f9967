"""Every format that the ledger has had. Add to the end, and never edit a released step."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from omcd.base.redact import redact_all, redact_eagerly
from omcd.host.sqlite import Migration, load_json, rewrite_bodies
from omcd.reflect.ingest.failed_calls import failed_call
from omcd.reflect.ingest.pieces import Piece
from omcd.reflect.ingest.sentences import sentences_in
from omcd.transcripts.entries import error_line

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
    """Queue the stored excerpts for the rules again, without text that no person typed."""

    def as_typed(signal: dict[str, Any]) -> dict[str, Any]:
        text = signal["text"].partition("Note: The user's next message may contain a correction")[0]
        is_teammates = text.startswith("Another Claude session sent a message:")
        return signal | {"text": "" if is_teammates else text.strip()}

    rewrite_bodies(database, "signals", as_typed)
    database.execute("UPDATE signals SET awaits_rules = 1")
    database.execute("ALTER TABLE seen ADD COLUMN owner INTEGER")


_MATERIAL_TABLES = """
CREATE TABLE material (
    id TEXT NOT NULL, session TEXT NOT NULL, at REAL NOT NULL, queued_at REAL NOT NULL,
    is_sent INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (id, session)
);
ALTER TABLE signals RENAME TO old_signals;
CREATE TABLE signals (
    id INTEGER PRIMARY KEY, session TEXT NOT NULL, at REAL NOT NULL, body TEXT NOT NULL
);
INSERT INTO signals SELECT id, session, at, body FROM old_signals WHERE awaits_rules
"""


def _pieces_in(signal: dict[str, Any]) -> Iterator[Piece]:
    if signal["kind"] not in ("failure", "refusal"):
        return sentences_in(signal["text"])
    tool, target, folder = (signal.get(name, "") for name in ("tool", "target", "cwd"))
    return iter([failed_call(tool or "a tool", target, error_line(signal["text"]), folder)])


def _set_material_apart(database: sqlite3.Connection) -> None:
    """Turn the excerpts into material for a model, and keep those that the rules have not seen."""
    for statement in _MATERIAL_TABLES.split(";"):
        database.execute(statement)
    query = "SELECT session, at, queued_at, NOT awaits_model, body FROM old_signals ORDER BY id"
    for *about, body in database.execute(query).fetchall():
        signal = load_json(body, json.loads)
        pieces = (replace(each, source=signal.get("source", "")) for each in _pieces_in(signal))
        rows = [(piece.id, *about, piece.to_json()) for piece in pieces]
        database.executemany("INSERT OR IGNORE INTO material VALUES (?, ?, ?, ?, ?, ?)", rows)
    database.execute("DROP TABLE old_signals")


def _redact_eagerly(database: sqlite3.Connection) -> None:
    """Redact again what format 4 stored, which lost only the surest credentials.

    Each piece keeps its id, since stored findings refer to it.
    """

    def redacted(body: dict[str, Any]) -> dict[str, Any]:
        texts = {"text", "command", "next", "target", "worked", "refusal", "open_calls"}
        # A cursor's pending failures are split into words, where no secret can be recognised.
        kept = body.keys() - {"refused", "failed", "unfixed"}
        return {k: redact_all(body[k], redact_eagerly) if k in texts else body[k] for k in kept}

    database.execute("PRAGMA secure_delete = ON")
    for table in ("material", "signals", "cursors"):
        rewrite_bodies(database, table, redacted)


MIGRATIONS: list[Migration] = [
    _FIRST_TABLES,
    _name_sources_and_fields,
    _look_again,
    _set_material_apart,
    _redact_eagerly,
]
