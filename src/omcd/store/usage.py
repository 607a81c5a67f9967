"""usage.db: what each reply was billed, and each transcript's read position with its thread.

It holds no text of any conversation. Reading a file twice changes nothing, so whoever is first
may read it: the daemon, its child or a report.
"""

import json
import math
import re
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from omcd.config.paths import data_folder
from omcd.host.sqlite import Migration, connect, load_json, migrate, temporary_database
from omcd.model.spend import Billed, PriceList, Tier, Tokens
from omcd.model.stored import as_builtin
from omcd.transcripts.catch_up import FileSignature, Reading, ReadPosition
from omcd.transcripts.entries import Usage
from omcd.transcripts.reader import FileOffset
from omcd.transcripts.thread import Thread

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


def _keep_threads(database: sqlite3.Connection) -> None:
    """Add accounts and stored threads, which format 1 lacked. Its replies stay as they are."""
    database.execute("ALTER TABLE threads ADD COLUMN account TEXT NOT NULL DEFAULT 'null'")
    for (path,) in database.execute("SELECT path FROM files").fetchall():
        if found := re.fullmatch(r"(.*)/projects/[^/]+/([^/]+)\.jsonl", load_json(path)):
            named = json.dumps(found[1]), json.dumps(found[2])
            database.execute("UPDATE threads SET account = ? WHERE session = ?", named)
    database.execute("DROP TABLE files")
    database.execute(
        """
        CREATE TABLE bookmarks (
            path TEXT PRIMARY KEY, fold INTEGER NOT NULL, inode TEXT NOT NULL,
            size INTEGER NOT NULL, times TEXT NOT NULL, offset INTEGER NOT NULL,
            anchor TEXT NOT NULL, head TEXT NOT NULL, thread BLOB NOT NULL
        )
        """
    )


# Format 2 knew two tiers. Its 0 and 1 keep their meaning.
_MORE_TIERS = "ALTER TABLE replies RENAME COLUMN is_fast TO tier"

MIGRATIONS: list[Migration] = [_FIRST_TABLES, _keep_threads, _MORE_TIERS]

_BILLED = (
    "model, tier, is_us_only, input, output, cache_read, cache_write, hour_cache_write, searches"
)
_NEW = _BILLED.replace(", ", ", excluded.")
_SIZE = "{0}input + {0}output + {0}cache_read + {0}cache_write"
_BEGAN = "(SELECT began FROM threads WHERE id = {})"
# A fork repeats its parent's replies, sometimes cut down. The largest copy counts, for
# the thread that began first. Between equals, the copy that names a tier counts.
_SAVE_REPLY = f"""
INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET
    step = max(step, excluded.step),
    thread = iif({_BEGAN.format("excluded.thread")} < {_BEGAN.format("replies.thread")},
        excluded.thread, thread),
    ({_BILLED}) = (
        SELECT * FROM (SELECT {_BILLED} UNION ALL SELECT excluded.{_NEW})
        ORDER BY {_SIZE.format("")} DESC, tier DESC LIMIT 1
    )
"""


_encode_thread = msgspec.json.Encoder(enc_hook=as_builtin).encode
_decode_thread = msgspec.json.Decoder(Thread).decode
_quoted = lru_cache(maxsize=64)(json.dumps)


class Sum(NamedTuple):
    session: str
    agent: str | None
    at: int
    billed: Billed


def usage_path() -> Path:
    return data_folder() / "usage.db"


def open_usage(*, may_write: bool) -> "UsageStore":
    """Open usage.db. Without `may_write`, an absent or older one is a throwaway copy."""
    database = connect(usage_path(), MIGRATIONS, read_only=not may_write)
    store = UsageStore(database)
    database.execute("PRAGMA query_only = OFF")
    if may_write:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    return store


def throwaway_usage() -> "UsageStore":
    database = temporary_database()
    migrate(database, MIGRATIONS)
    return UsageStore(database)


class UsageStore:
    """The open file, which is closed when nothing uses it any more. The caller commits."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.close = weakref.finalize(self, database.close)

    def position(self, path: str, fold_version: int) -> ReadPosition | None:
        """How far a transcript has been read, unless other code read it."""
        query = (
            "SELECT inode, size, times, offset, anchor, head, thread FROM bookmarks"
            " WHERE path = ? AND fold = ?"
        )
        row = self.database.execute(query, (json.dumps(path), fold_version)).fetchone()
        with suppress(msgspec.DecodeError):
            return row and ReadPosition(
                FileSignature(*row[:3]), FileOffset(*row[3:5]), row[5], _decode_thread(row[6])
            )
        return None

    def save(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            if reading.usages:
                self._save_replies(reading)
            signature, end, head, thread = reading.position
            row = (json.dumps(reading.path), reading.fold_version, *signature, *end, head)
            self.database.execute(
                "REPLACE INTO bookmarks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*row, _encode_thread(thread)),
            )

    def _save_replies(self, reading: Reading) -> None:
        thread_of, own = cache(partial(self._thread, reading)), reading.owner.agent
        rows = [
            _row(key, usage, thread_of(usage.agent_id or own), reading.written_at)
            for key, usage in reading.usages
        ]
        self.database.executemany(_SAVE_REPLY, rows)

    def _thread(self, reading: Reading, agent: str | None) -> int:
        thread = reading.position.thread
        key = json.dumps(reading.owner.session), json.dumps(agent)
        began = thread.began_at.timestamp() if thread.began_at else reading.written_at
        account = json.dumps(reading.owner.account)
        self.database.execute(
            "INSERT INTO threads VALUES (NULL, ?, ?, ?, ?, ?)"
            " ON CONFLICT (session, agent) DO UPDATE SET"
            " began = min(began, excluded.began), account = excluded.account,"
            " folder = iif(folder = 'null', excluded.folder, folder)",
            (*key, json.dumps(thread.first_folder), began, account),
        )
        query = "SELECT id FROM threads WHERE (session, agent) = (?, ?)"
        return int(self.database.execute(query, key).fetchone()[0])

    def check_threads(self) -> None:
        """Raise on a damaged name, which a search by session would only fail to find."""
        for (session,) in self.database.execute("SELECT session FROM threads"):
            load_json(session)

    def forget(self, before: datetime, is_gone: Callable[[str], bool]) -> None:
        paths = self.database.execute("SELECT path FROM bookmarks").fetchall()
        gone = [row for row in paths if is_gone(load_json(row[0]))]
        with self.database as database:
            database.executemany("DELETE FROM bookmarks WHERE path = ?", gone)
            database.execute("DELETE FROM replies WHERE at < ?", (before.timestamp(),))
            database.execute(
                "DELETE FROM threads"
                " WHERE NOT EXISTS (SELECT 1 FROM replies WHERE thread = threads.id)"
            )

    def sums(
        self,
        prices: PriceList,
        session: str | None = None,
        apart_from: datetime | None = None,
        window: tuple[datetime, datetime] | None = None,
    ) -> Iterator[Sum]:
        """Replies of one thread that are priced alike. From `apart_from` on, each stays apart."""
        context = "input + cache_read + cache_write"
        band = " + ".join(
            ["0 + 0", *(f"({context} > {limit:d})" for limit in prices.long_contexts)]
        )
        query = f"""
            SELECT session, agent, iif(at >= :apart_from, at, 0) AS moment, model, tier,
                is_us_only, min({context}), sum(input), sum(output), sum(cache_read),
                sum(cache_write), sum(hour_cache_write), sum(searches)
            FROM replies JOIN threads ON threads.id = thread
            WHERE at BETWEEN :since AND :until {"AND session = :session" if session else ""}
            GROUP BY moment, thread, model, tier, is_us_only, {band} ORDER BY moment
        """
        values = {
            "since": window[0].timestamp() if window else 0,
            "until": window[1].timestamp() if window else math.inf,
            "session": json.dumps(session),
            "apart_from": apart_from.timestamp() if apart_from else math.inf,
        }
        text = cache(load_json)
        for owner, agent, at, model, *figures in self.database.execute(query, values):
            tier, is_us_only, size, *tokens, hour, searches = figures
            tier = Tier(tier if tier in range(len(Tier)) else Tier.UNKNOWN)
            billed = Billed(text(model), tier, is_us_only, size, Tokens(*tokens), hour, searches)
            yield Sum(text(owner), text(agent), at, billed)

    def origin_of(self, session: str) -> tuple[str | None, str | None]:
        """The folder that a session began in and its account, which outlast its transcript."""
        query = "SELECT folder, account FROM threads WHERE session = ? ORDER BY agent != 'null'"
        row = self.database.execute(query, (json.dumps(session),)).fetchone()
        return (load_json(row[0]), load_json(row[1])) if row else (None, None)

    def steps(self, session: str, since: datetime) -> list[tuple[bool, int, int, int]]:
        """Of each reply: whether it is the main thread's, its thread, its time and its Step."""
        query = (
            "SELECT agent = 'null', thread, at, step"
            " FROM threads JOIN replies ON threads.id = thread"
            " WHERE session = ? AND at >= ? ORDER BY thread, at"
        )
        return self.database.execute(query, (json.dumps(session), since.timestamp())).fetchall()


def _row(key: int, usage: Usage, thread: int, written: float) -> tuple[object, ...]:
    return (
        key,
        thread,
        int(usage.at.timestamp() if usage.at else written),
        int(usage.step),
        _quoted(usage.model),
        int(usage.tier),
        int(usage.is_us_only),
        *usage.tokens,
        usage.hour_cache_write,
        usage.searches,
    )
