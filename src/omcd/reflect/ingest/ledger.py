"""What reflect has read, and the digests that wait for an analyser."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from omcd.base.errors import Failure
from omcd.host.reading import Unreadable, status_of
from omcd.host.sqlite import (
    connect,
    explain_database_error,
    is_damage,
    load_json,
    load_record,
    throwaway_copy,
)
from omcd.model.stored import Stored
from omcd.reflect.ingest.fixes import Failed
from omcd.reflect.ingest.migrations import MIGRATIONS
from omcd.reflect.ingest.refusals import Refused

ExcerptKind = Literal["opening", "prompt", "rejection", "failure", "refusal"]
Queue = Literal["rules", "model"]
_AMONG = "IN (SELECT value FROM json_each(?))"
_HASHER = hashlib.blake2b(digest_size=8)


class Excerpt(Stored, omit_defaults=True):
    """One line of a digest, redacted, cut short and made valid Unicode."""

    kind: ExcerptKind
    text: str
    tool: str = ""
    target: str = ""
    cwd: str = ""
    source: str = ""
    # Of a refusal: its kind, what was refused, the word at fault, and what worked in its place.
    refusal: tuple[str, str, str] | None = None
    worked: str | None = None


_decode_excerpt = msgspec.json.Decoder(Excerpt).decode


class Queued(NamedTuple):
    id: int
    session: str
    session_began_at: datetime
    at: datetime
    excerpt: Excerpt


class Cursor(Stored):
    """How far a transcript has been read, and what its next lines may refer back to."""

    session: str
    source: str
    is_subagent: bool = False
    cwd: str | None = None
    skipped: str | None = None
    stamp: list[int] = msgspec.field(default_factory=list)
    offset: int = 0
    anchor: str = ""
    has_replied: bool = False
    last_message_id: str | None = None
    open_calls: dict[str, list[str]] = msgspec.field(default_factory=dict)
    refused: Refused | None = None  # Whose fix may be yet to come.
    calls_since_refusal: int = 0
    failed: Failed | None = None  # Whose fix may be yet to come.


def _number(key: str) -> int:
    hasher = _HASHER.copy()  # Quicker than making one.
    hasher.update(key.encode("utf-8", "surrogatepass"))
    return int.from_bytes(hasher.digest(), signed=True)


def _owner(session: str) -> int:
    return _number(session) >> 16


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _array(numbers: Iterable[int]) -> str:
    """Write numbers for `json_each`. One statement over many is twice as fast as one for each."""
    return _json(list(numbers))


def _is_deleted(path: str) -> bool:
    try:
        return status_of(path) is None
    except Unreadable:
        return False


@contextmanager
def open_ledger(folder: Path, *, as_copy: bool) -> Iterator["Ledger"]:
    """Open the ledger, or for a dry run a throwaway copy of it."""
    path = folder / "ledger.db"
    try:
        with closing(connect(path, MIGRATIONS, read_only=as_copy)) as database:
            if not as_copy:
                yield Ledger(database)
                return
            with closing(throwaway_copy(database)) as copy:
                yield Ledger(copy)
    except sqlite3.Error as error:
        fix = "; delete it, and the transcripts are read again" if is_damage(error) else ""
        raise Failure(explain_database_error(path, error) + fix) from None


class Ledger:
    """The ledger. Nothing is kept until `commit`, so a cursor and its digest move together."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("PRAGMA cache_size = -20000")
        database.execute("PRAGMA secure_delete = ON")

    def commit(self) -> None:
        self._database.commit()

    def cursor_of(self, path: str) -> Cursor | None:
        query = "SELECT body FROM cursors WHERE path = ?"
        row = self._database.execute(query, (os.fsencode(path),)).fetchone()
        return load_record(row[0], Cursor) if row else None

    def save_cursor(self, path: str, cursor: Cursor) -> None:
        values = os.fsencode(path), cursor.to_json()
        self._database.execute("REPLACE INTO cursors VALUES (?, ?)", values)

    def has_seen(self, key: str) -> bool:
        query = "SELECT 1 FROM seen WHERE key = ?"
        return self._database.execute(query, (_number(key),)).fetchone() is not None

    def add(
        self,
        session: str,
        *,
        keys: Iterable[str],
        messages: int,
        began_at: datetime,
        tallies: Mapping[date, list[int]],
        excerpts: Iterable[tuple[datetime, Excerpt]],
        now: datetime,
    ) -> None:
        run = self._database.executemany
        self._database.execute(
            "INSERT OR IGNORE INTO seen SELECT value, ? FROM json_each(?)",
            (_owner(session), _array(map(_number, keys))),
        )
        self._database.execute(
            "INSERT INTO sessions VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
            " messages = messages + excluded.messages, began_at = min(began_at, excluded.began_at)",
            (session, messages, began_at.timestamp()),
        )
        run(
            "INSERT INTO tallies VALUES (?, ?, ?, ?) ON CONFLICT (day, session) DO UPDATE SET"
            " calls = calls + excluded.calls, errors = errors + excluded.errors",
            [(str(day), session, *tally) for day, tally in tallies.items()],
        )
        run(
            "INSERT INTO signals VALUES (NULL, ?, ?, ?, 1, 1, ?)",
            [(session, at.timestamp(), now.timestamp(), _json(s)) for at, s in excerpts],
        )

    def long_enough(self, min_messages: int) -> set[str]:
        query = "SELECT id FROM sessions WHERE messages >= ?"
        return {session for (session,) in self._database.execute(query, (min_messages,))}

    def waiting(self, queue: Queue, min_messages: int) -> Iterator[Queued]:
        """The digests of sessions that are long enough. The others wait until they are."""
        return self._queued(f"awaits_{queue}", "session, signals.id", min_messages)

    def _queued(self, condition: str, order: str, min_messages: int) -> Iterator[Queued]:
        query = (
            "SELECT signals.id, session, began_at, at, body FROM signals"
            f" JOIN sessions ON sessions.id = session WHERE {condition} AND messages >= ?"
            f" ORDER BY {order}"
        )
        for excerpt_id, session, *times, body in self._database.execute(query, (min_messages,)):
            began_at, at = (datetime.fromtimestamp(time, UTC) for time in times)
            yield Queued(excerpt_id, session, began_at, at, load_json(body, _decode_excerpt))

    def mark_analysed(self, queue: Queue, excerpt_ids: Iterable[int]) -> None:
        update = f"UPDATE signals SET awaits_{queue} = 0 WHERE id {_AMONG}"
        self._database.execute(update, [_array(excerpt_ids)])

    def tally_since(self, first_day: date, min_messages: int) -> tuple[int, int]:
        """Tool calls, and the errors among them."""
        query = (
            "SELECT total(calls), total(errors) FROM tallies JOIN sessions ON id = session"
            " WHERE day >= ? AND messages >= ?"
        )
        calls, errors = self._database.execute(query, (str(first_day), min_messages)).fetchone()
        return int(calls), int(errors)

    def forget_vanished(self) -> None:
        """Drop the cursors of deleted transcripts, and the digests of sessions that died short."""
        known = [
            os.fsdecode(path) for (path,) in self._database.execute("SELECT path FROM cursors")
        ]
        vanished = [path for path in known if _is_deleted(path)]
        if vanished:
            rows = [(os.fsencode(path),) for path in vanished]
            self._database.executemany("DELETE FROM cursors WHERE path = ?", rows)
            self._database.execute(
                "DELETE FROM signals WHERE awaits_rules"
                " AND session NOT IN (SELECT json_extract(body, '$.session') FROM cursors)"
            )

    def forget_sessions(self, began_before: datetime) -> None:
        """Drop all that is known of old sessions whose transcripts are gone."""
        query = (
            "SELECT id FROM sessions WHERE began_at < ?"
            " AND id NOT IN (SELECT json_extract(body, '$.session') FROM cursors)"
            " AND id NOT IN (SELECT session FROM signals)"
        )
        gone = [
            session for (session,) in self._database.execute(query, (began_before.timestamp(),))
        ]
        if gone:
            run = self._database.execute
            run(f"DELETE FROM seen WHERE owner {_AMONG}", [_array(map(_owner, gone))])
            run(f"DELETE FROM tallies WHERE session {_AMONG}", [json.dumps(gone)])
            run(f"DELETE FROM sessions WHERE id {_AMONG}", [json.dumps(gone)])

    def latest_prompts(self, limit: int) -> Iterator[tuple[str, str]]:
        """The session and the text of what was typed after the agent had spoken."""
        query = (
            "SELECT session, body FROM signals"
            " WHERE json_extract(body, '$.kind') IN ('prompt', 'rejection')"
            " ORDER BY id DESC LIMIT ?"
        )
        for session, body in self._database.execute(query, (limit,)):
            yield session, load_json(body, _decode_excerpt).text

    def sent_before(self, min_messages: int) -> Iterator[Queued]:
        """What was typed, and a model has been sent already, newest first."""
        condition = "NOT awaits_model AND json_extract(body, '$.kind') IN ('prompt', 'rejection')"
        return self._queued(condition, "at DESC", min_messages)

    def forget_digests(self, queued_before: datetime) -> None:
        """Drop old digests that the rules have seen, whether or not a model has."""
        delete = "DELETE FROM signals WHERE NOT awaits_rules AND queued_at < ?"
        self._database.execute(delete, (queued_before.timestamp(),))
