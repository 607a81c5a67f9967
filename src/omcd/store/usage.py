"""usage.db: what each reply was billed, and how far each transcript has been read.

It holds no text of any conversation. Reading a file twice changes nothing, so whoever is first
may read it: the daemon, its child or a report.
"""

import hashlib
import json
import math
import os
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from omcd.config.paths import data_folder
from omcd.host.reading import Unreadable
from omcd.host.sqlite import Migration, connect, explain_database_error, is_damage, load_json
from omcd.host.values import as_time
from omcd.model.events import StateUnreadable, StoreDamaged
from omcd.model.spend import Billed, PriceList, Tokens
from omcd.sessions.claude.index import agent_of
from omcd.sessions.claude.usage import usage_source
from omcd.sessions.entries import Usage
from omcd.sessions.reader import EntryReader, Position, identify
from omcd.sessions.source import Identity
from omcd.store.audit import Audit, entry
from omcd.store.damage import set_aside

# Texts from other programs are stored as JSON strings, since they need not be valid UTF-8.
_FIRST_TABLES = """
CREATE TABLE files (
    path TEXT PRIMARY KEY, size INTEGER NOT NULL, mtime_ns INTEGER NOT NULL,
    offset INTEGER NOT NULL, anchor TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE threads (
    id INTEGER PRIMARY KEY, session TEXT NOT NULL, agent TEXT NOT NULL, folder TEXT NOT NULL,
    began REAL NOT NULL, UNIQUE (session, agent)
);
CREATE TABLE replies (
    id INTEGER PRIMARY KEY, thread INTEGER NOT NULL, at INTEGER NOT NULL, step INTEGER NOT NULL,
    model TEXT NOT NULL, is_fast INTEGER NOT NULL, is_us_only INTEGER NOT NULL,
    input INTEGER NOT NULL, output INTEGER NOT NULL, cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL, hour_cache_write INTEGER NOT NULL, searches INTEGER NOT NULL
);
CREATE INDEX replies_by_time ON replies (at);
CREATE INDEX replies_by_thread ON replies (thread, at)
"""
MIGRATIONS: list[Migration] = [_FIRST_TABLES]

_BILLED = (
    "model, is_fast, is_us_only, input, output, cache_read, cache_write, hour_cache_write, searches"
)
_NEW = _BILLED.replace(", ", ", excluded.")
_SIZE = "{0}input + {0}output + {0}cache_read + {0}cache_write"
_BEGAN = "(SELECT began FROM threads WHERE id = {})"
# A fork repeats its parent's replies, sometimes cut down. The largest counts, for the first.
_SAVE_REPLY = f"""
INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET
    step = max(step, excluded.step),
    thread = iif({_BEGAN.format("excluded.thread")} < {_BEGAN.format("replies.thread")},
        excluded.thread, thread),
    ({_BILLED}) = (
        SELECT * FROM (SELECT {_BILLED} UNION ALL SELECT excluded.{_NEW})
        ORDER BY {_SIZE.format("")} DESC LIMIT 1
    )
"""


class Unread(NamedTuple):
    path: str
    status: os.stat_result
    position: Position

    @property
    def size(self) -> int:
        return max(self.status.st_size - self.position.offset, 0)


class Reading(NamedTuple):
    """What was new in one file."""

    file: Unread
    identity: Identity | None  # None if the file says too little yet.
    position: Position
    usages: Collection[Usage]


class Sum(NamedTuple):
    session: str
    agent: str | None
    at: int
    billed: Billed


def usage_path() -> Path:
    return data_folder() / "usage.db"


def read_usage(file: Unread) -> Reading | None:
    """None if the file has gone. May raise Unreadable."""
    try:
        if (identified := identify(file.path)) is None:
            return Reading(file, None, Position(), ())
        identity = identified[1]
        reader = EntryReader(usage_source(file.path), identity.session, file.path, file.position)
        largest: dict[str, Usage] = {}
        for usage in reader:
            assert isinstance(usage, Usage)
            known = largest.setdefault(usage.key, usage)
            if known is not usage:
                larger = usage if sum(usage.tokens) >= sum(known.tokens) else known
                step = max(known.step, usage.step)
                largest[usage.key] = larger if larger.step is step else larger._replace(step=step)
        return Reading(file, identity, reader.position, largest.values())
    except FileNotFoundError:
        return None


@contextmanager
def open_usage(*, may_write: bool) -> Iterator["UsageStore"]:
    """Without `may_write`, whatever is saved holds only until the end of the block."""
    path = usage_path()
    try:
        is_throwaway = not may_write and not path.exists()
        with closing(connect(path, MIGRATIONS, read_only=is_throwaway)) as database:
            database.executescript(
                "PRAGMA query_only = OFF; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
            )
            yield UsageStore(database, may_write)
    except sqlite3.Error as error:
        detail = explain_database_error(path, error).removeprefix(f"{path}: ")
        if is_damage(error) and may_write:
            kept = set_aside(path)
            message = f"{path} was damaged and is kept as {kept}; the transcripts are read again"
            Audit().report(entry("error", StoreDamaged, message, path=kept))
        raise Unreadable(str(path), StateUnreadable.IO_ERROR, f"cannot be used: {detail}") from None


class UsageStore:
    def __init__(self, database: sqlite3.Connection, may_write: bool) -> None:
        self._database = database
        self._may_write = may_write

    def unread(self, files: Iterable[tuple[str, os.stat_result]]) -> Iterator[Unread]:
        query = "SELECT size, mtime_ns, offset, anchor FROM files WHERE path = ?"
        for path, status in files:
            known = self._database.execute(query, (json.dumps(path),)).fetchone()
            if known is None or known[:2] != (status.st_size, status.st_mtime_ns):
                yield Unread(path, status, Position(*known[2:]) if known else Position())

    def save(self, readings: Iterable[Reading]) -> None:
        for file, identity, position, usages in readings:
            if identity and usages:
                self._save_replies(file, identity, usages)
            self._database.execute(
                "REPLACE INTO files VALUES (?, ?, ?, ?, ?)",
                (json.dumps(file.path), file.status.st_size, file.status.st_mtime_ns, *position),
            )
        if self._may_write:
            self._database.commit()

    def _save_replies(self, file: Unread, identity: Identity, usages: Iterable[Usage]) -> None:
        written, began = file.status.st_mtime, as_time(identity.first_time)
        thread_of = cache(partial(self._thread, identity, began.timestamp() if began else written))
        own = agent_of(file.path)
        rows = [_row(usage, thread_of(usage.agent_id or own), written) for usage in usages]
        self._database.executemany(_SAVE_REPLY, rows)

    def _thread(self, identity: Identity, began: float, agent: str | None) -> int:
        key = json.dumps(identity.session), json.dumps(agent)
        self._database.execute(
            "INSERT OR IGNORE INTO threads VALUES (NULL, ?, ?, ?, ?)",
            (*key, json.dumps(identity.folder), began),
        )
        query = "SELECT id FROM threads WHERE (session, agent) = (?, ?)"
        return int(self._database.execute(query, key).fetchone()[0])

    def forget(self, before: datetime, is_gone: Callable[[str], bool]) -> None:
        paths = self._database.execute("SELECT path FROM files").fetchall()
        gone = [row for row in paths if is_gone(load_json(row[0]))]
        with self._database as database:
            database.executemany("DELETE FROM files WHERE path = ?", gone)
            database.execute("DELETE FROM replies WHERE at < ?", (before.timestamp(),))
            database.execute(
                "DELETE FROM threads"
                " WHERE NOT EXISTS (SELECT 1 FROM replies WHERE thread = threads.id)"
            )

    def sums(
        self,
        prices: PriceList,
        *,
        since: datetime | None = None,
        session: str | None = None,
        apart_from: datetime | None = None,
    ) -> Iterator[Sum]:
        """Replies of one thread that are priced alike. From `apart_from` on, each stays apart."""
        context = "input + cache_read + cache_write"
        tier = " + ".join(
            ["0 + 0", *(f"({context} > {limit:d})" for limit in prices.long_contexts)]
        )
        query = f"""
            SELECT session, agent, iif(at >= :apart_from, at, 0) AS moment, model, is_fast,
                is_us_only, min({context}), sum(input), sum(output), sum(cache_read),
                sum(cache_write), sum(hour_cache_write), sum(searches)
            FROM replies JOIN threads ON threads.id = thread
            WHERE at >= :since {"AND session = :session" if session else ""}
            GROUP BY moment, thread, model, is_fast, is_us_only, {tier} ORDER BY moment
        """
        values = {
            "since": since.timestamp() if since else 0,
            "session": json.dumps(session),
            "apart_from": apart_from.timestamp() if apart_from else math.inf,
        }
        text = cache(load_json)
        for (
            owner,
            agent,
            at,
            model,
            fast,
            us,
            size,
            *tokens,
            hour,
            searches,
        ) in self._database.execute(query, values):
            yield Sum(
                text(owner),
                text(agent),
                at,
                Billed(text(model), fast, us, size, Tokens(*tokens), hour, searches),
            )

    def folder_of(self, session: str) -> str | None:
        query = "SELECT folder FROM threads WHERE session = ? ORDER BY agent != 'null'"
        row = self._database.execute(query, (json.dumps(session),)).fetchone()
        return load_json(row[0]) if row else None

    def steps(self, session: str, since: datetime) -> list[tuple[bool, int, int, int]]:
        """Of each reply: whether it is the main thread's, its thread, its time and its Step."""
        query = (
            "SELECT agent = 'null', thread, at, step"
            " FROM threads JOIN replies ON threads.id = thread"
            " WHERE session = ? AND at >= ? ORDER BY thread, at"
        )
        return self._database.execute(query, (json.dumps(session), since.timestamp())).fetchall()


def _row(usage: Usage, thread: int, written: float) -> tuple[object, ...]:
    digest = hashlib.blake2b(usage.key.encode(errors="replace"), digest_size=8).digest()
    at = as_time(usage.time)
    return (
        int.from_bytes(digest, signed=True),
        thread,
        int(at.timestamp() if at else written),
        int(usage.step),
        _quoted(usage.model),
        int(usage.is_fast),
        int(usage.is_us_only),
        *usage.tokens,
        usage.hour_cache_write,
        usage.searches,
    )


_quoted = lru_cache(maxsize=64)(json.dumps)
