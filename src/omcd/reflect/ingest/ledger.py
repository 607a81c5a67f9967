"""ledger.db: how far transcripts are read, excerpts for the rules, and material for a model."""

import hashlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from omcd.base.errors import Failure
from omcd.config.settings import ReflectSettings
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
from omcd.reflect.ingest.failed_calls import Unfixed
from omcd.reflect.ingest.migrations import MIGRATIONS
from omcd.reflect.ingest.pieces import Piece
from omcd.reflect.ingest.refusals import Refused
from omcd.transcripts.nanobot import file_of

ExcerptKind = Literal["opening", "prompt", "rejection", "failure", "refusal"]
_AMONG = "IN (SELECT value FROM json_each(?))"
_HASHER = hashlib.blake2b(digest_size=8)


class Excerpt(Stored, omit_defaults=True):
    """A prompt or a failure as the rules see it: redacted, shortened and valid Unicode."""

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
_decode_piece = msgspec.json.Decoder(Piece).decode


class Queued(NamedTuple):
    session: str
    session_began_at: datetime
    at: datetime
    excerpt: Excerpt


class Sighting(NamedTuple):
    session: str
    session_began_at: datetime
    at: datetime  # When that session last had the piece.
    source: str


class Item(NamedTuple):
    """A piece of the material, with all its sessions."""

    piece: Piece
    sightings: list[Sighting]
    order: int  # The order in which the pieces were first read.
    queued_at: datetime  # When the newest of its sightings was read.
    is_sent: bool  # Whether the `claude` analyser has sent it with all of these sessions.


class Cursor(Stored):
    """How far a transcript has been read, and what its next records may refer back to."""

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
    refused: Refused | None = None  # The last refused command, until its fix is seen or given up.
    calls_since_refusal: int = 0
    unfixed: list[Unfixed] = msgspec.field(default_factory=list)  # Likewise the last failures.


class Batch:
    """What a stretch of one transcript adds to the ledger."""

    def __init__(self) -> None:
        self.keys: list[str] = []  # Of its entries, so that a fork's copies are recognised.
        self.entries = self.messages = 0
        self.began_at: datetime | None = None
        self.tallies: dict[date, list[int]] = defaultdict(lambda: [0, 0])  # Calls, and errors.
        self.excerpts: list[tuple[datetime, Excerpt]] = []
        self.pieces: list[tuple[datetime, Piece]] = []


def _number(key: str) -> int:
    hasher = _HASHER.copy()  # Quicker than making one.
    hasher.update(key.encode("utf-8", "surrogatepass"))
    return int.from_bytes(hasher.digest(), signed=True)


def _owner(session: str) -> int:
    return _number(session) >> 16


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _array(numbers: Iterable[int]) -> str:
    """Write numbers for `json_each`. One statement over many is twice as fast as one for each."""
    return _json(list(numbers))


def _is_deleted(path: str) -> bool:
    try:
        return status_of(file_of(path)) is None
    except Unreadable:
        return False


@contextmanager
def open_ledger(folder: Path, settings: ReflectSettings, *, as_copy: bool) -> Iterator["Ledger"]:
    """Open the ledger, or for a dry run a throwaway copy of it."""
    path = folder / "ledger.db"
    try:
        with closing(connect(path, MIGRATIONS, read_only=as_copy)) as stored:
            database = throwaway_copy(stored) if as_copy else stored
            with closing(database):
                yield Ledger(database, settings.min_messages)
    except sqlite3.Error as error:
        fix = "; delete it, and the transcripts are read again" if is_damage(error) else ""
        raise Failure(explain_database_error(path, error) + fix) from None


class Ledger:
    """Nothing is saved until `commit`, so a cursor is saved together with what it has read."""

    def __init__(self, database: sqlite3.Connection, min_messages: int) -> None:
        self._database = database
        self._min_messages = min_messages  # A session with fewer does not count yet.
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

    def add(self, session: str, batch: Batch, now: datetime) -> None:
        if batch.began_at is None:
            return
        run = self._database.executemany
        self._database.execute(
            "INSERT OR IGNORE INTO seen SELECT value, ? FROM json_each(?)",
            (_owner(session), _array(map(_number, batch.keys))),
        )
        self._database.execute(
            "INSERT INTO sessions VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
            " messages = messages + excluded.messages, began_at = min(began_at, excluded.began_at)",
            (session, batch.messages, batch.began_at.timestamp()),
        )
        run(
            "INSERT INTO tallies VALUES (?, ?, ?, ?) ON CONFLICT (day, session) DO UPDATE SET"
            " calls = calls + excluded.calls, errors = errors + excluded.errors",
            [(str(day), session, *tally) for day, tally in batch.tallies.items()],
        )
        run(
            "INSERT INTO signals VALUES (NULL, ?, ?, ?)",
            [(session, at.timestamp(), _json(excerpt)) for at, excerpt in batch.excerpts],
        )
        # A session keeps its first wording of a piece, unless that may be pasted or lacks the fix.
        run(
            "INSERT INTO material VALUES (?, ?, ?, ?, 0, ?) ON CONFLICT (id, session) DO UPDATE SET"
            " at = max(at, excluded.at), queued_at = excluded.queued_at, body = CASE"
            " WHEN json_extract(body, '$.is_inner') OR json_extract(excluded.body, '$.next') > ''"
            " THEN excluded.body ELSE body END",
            [(p.id, session, t.timestamp(), now.timestamp(), _json(p)) for t, p in batch.pieces],
        )

    def long_enough(self) -> set[str]:
        query = "SELECT id FROM sessions WHERE messages >= ?"
        return {session for (session,) in self._database.execute(query, (self._min_messages,))}

    def waiting(self) -> Iterator[Queued]:
        """The excerpts of sessions with enough messages. Those of shorter sessions stay queued."""
        query = (
            "SELECT session, began_at, at, body FROM signals JOIN sessions ON sessions.id = session"
            " WHERE messages >= ? ORDER BY session, signals.id"
        )
        for session, began_at, at, body in self._database.execute(query, (self._min_messages,)):
            yield Queued(session, _time(began_at), _time(at), load_json(body, _decode_excerpt))

    def forget_waiting(self) -> None:
        """Drop the excerpts that `waiting` gave. The run's lock lets no others in meanwhile."""
        counted = "session IN (SELECT id FROM sessions WHERE messages >= ?)"
        self._database.execute(f"DELETE FROM signals WHERE {counted}", (self._min_messages,))

    def items(self, kind: str) -> Iterator[Item]:
        found = self._items("material.id GLOB ?", f"{kind}*")
        # A sentence from the middle of a long prompt may be pasted, so it needs a second session.
        return (item for item in found if len(item.sightings) > 1 or not item.piece.is_inner)

    def find_items(self, ids: Sequence[str]) -> list[Item]:
        found = self._items(f"material.id {_AMONG}", json.dumps(ids))
        return sorted(found, key=lambda item: item.order)

    def _items(self, condition: str, value: str) -> Iterator[Item]:
        query = (
            "SELECT material.id, material.rowid, queued_at, is_sent, session, began_at, at, body"
            f" FROM material JOIN sessions ON sessions.id = session WHERE {condition}"
            " AND messages >= ? ORDER BY material.id, at"
        )
        found = self._database.execute(query, (value, self._min_messages))
        for _, rows in groupby(found, itemgetter(0)):
            _, places, queued, sent, sessions, began, times, bodies = zip(*rows, strict=True)
            pieces = [load_json(body, _decode_piece) for body in bodies]
            sources = (piece.source for piece in pieces)
            sightings = map(Sighting, sessions, map(_time, began), map(_time, times), sources)
            best = max(reversed(pieces), key=lambda piece: (bool(piece.next), not piece.is_inner))
            yield Item(best, list(sightings), min(places), _time(max(queued)), all(sent))

    def last_queued_at(self) -> datetime | None:
        [seconds] = self._database.execute("SELECT max(queued_at) FROM material").fetchone()
        return _time(seconds) if seconds else None

    def session_numbers(self) -> dict[str, int]:
        return dict(self._database.execute("SELECT id, rowid FROM sessions").fetchall())

    def mark_sent(self, items: Iterable[Item]) -> None:
        rows = [(item.piece.id, each.session) for item in items for each in item.sightings]
        update = "UPDATE material SET is_sent = 1 WHERE id = ? AND session = ?"
        self._database.executemany(update, rows)

    def tally_since(self, first_day: date) -> tuple[int, int]:
        """Tool calls, and the errors among them."""
        query = (
            "SELECT total(calls), total(errors) FROM tallies JOIN sessions ON id = session"
            " WHERE day >= ? AND messages >= ?"
        )
        [(calls, errors)] = self._database.execute(query, (str(first_day), self._min_messages))
        return int(calls), int(errors)

    def forget_vanished(self) -> None:
        """Forget deleted transcripts, and what was typed in those of them that were too short."""
        known = self._database.execute("SELECT path FROM cursors").fetchall()
        if rows := [(path,) for (path,) in known if _is_deleted(os.fsdecode(path))]:
            self._database.executemany("DELETE FROM cursors WHERE path = ?", rows)
            gone = "session NOT IN (SELECT json_extract(body, '$.session') FROM cursors)"
            self._database.execute(f"DELETE FROM signals WHERE {gone}")
            short = "session IN (SELECT id FROM sessions WHERE messages < ?)"
            delete = f"DELETE FROM material WHERE {gone} AND {short}"
            self._database.execute(delete, [self._min_messages])

    def forget_sessions(self, began_before: datetime) -> None:
        """Drop all that is known of old sessions whose transcripts are gone."""
        query = (
            "SELECT id FROM sessions WHERE began_at < ?"
            " AND id NOT IN (SELECT json_extract(body, '$.session') FROM cursors)"
            " AND id NOT IN (SELECT session FROM signals UNION SELECT session FROM material)"
        )
        run = self._database.execute
        if gone := [session for (session,) in run(query, (began_before.timestamp(),))]:
            run(f"DELETE FROM seen WHERE owner {_AMONG}", [_array(map(_owner, gone))])
            run(f"DELETE FROM tallies WHERE session {_AMONG}", [json.dumps(gone)])
            run(f"DELETE FROM sessions WHERE id {_AMONG}", [json.dumps(gone)])

    def forget_material(self, queued_before: datetime) -> None:
        """Drop old material, whether or not a model has read it."""
        delete = "DELETE FROM material WHERE queued_at < ?"
        self._database.execute(delete, (queued_before.timestamp(),))
