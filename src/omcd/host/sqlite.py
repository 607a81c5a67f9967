"""Opens omcd's SQLite files, migrates them to the current format, and recognises damage."""

import json
import os
import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from msgspec import convert

from omcd.base.errors import Refusal, explain
from omcd.host.writing import make_private_folder

_BUSY_WAIT_SECONDS = 10

T = TypeVar("T")

# SQL statements or a function. Item n of a list of migrations turns format n into format n + 1.
Migration = str | Callable[[sqlite3.Connection], None]


class Damaged(sqlite3.DatabaseError):
    """The file is a database, but holds what omcd never wrote."""


def is_damage(error: BaseException) -> bool:
    """Tell a damaged file from one that is locked or denied, and from a bug in omcd."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _text(stored: bytes) -> str:
    try:
        return stored.decode()
    except UnicodeDecodeError:
        raise Damaged("a text in it is damaged") from None


def _read_schema(database: sqlite3.Connection) -> None:
    try:
        database.execute("SELECT * FROM sqlite_master").fetchall()
    except UnicodeDecodeError:  # SQLite's error message quotes the damaged bytes.
        raise Damaged("its schema is damaged") from None


def check_whole(database: sqlite3.Connection) -> None:
    """Raise on any damage. SQLite's own check reads the pages, but not the texts in them."""
    [verdict] = database.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise Damaged(verdict)
    for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
        deque(database.execute(f'SELECT * FROM "{table}"'), maxlen=0)


def explain_database_error(path: Path, error: BaseException) -> str:
    """Describe an error for the user. One from SQLite is prefixed with the database's path."""
    if not isinstance(error, sqlite3.Error):
        return explain(error)
    is_bug = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_ERROR
    note = "; this is a bug in omcd, so the file is left as it is. Please report it"
    return f"{path}: {error}{note if is_bug else ''}"


def _open(target: str) -> sqlite3.Connection:
    # One thread uses the connection, but the garbage collector may close it from another.
    database = sqlite3.connect(
        target, uri=True, timeout=_BUSY_WAIT_SECONDS, check_same_thread=False
    )
    database.text_factory = _text
    return database


def temporary_database() -> sqlite3.Connection:
    """An empty database, which SQLite deletes when it is closed."""
    return _open("")


def connect(path: Path, migrations: Sequence[Migration], *, read_only: bool) -> sqlite3.Connection:
    """Open a database, creating or migrating it as needed.

    With `read_only`, an absent or older file is left as it is, and a temporary copy is migrated.
    """
    if not read_only:
        make_private_folder(path.parent)
        if not path.exists():
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    # Even a reader needs mode=rw, to roll back the journal that a killed writer has left.
    target = f"{path.absolute().as_uri()}?mode=rw" if path.exists() else ":memory:"
    database = _open(target)
    try:
        _read_schema(database)
        found, known = _format_of(database), len(migrations)
        if found > known:
            raise Refusal(f"{path} has format {found}, from a newer omcd; this one reads {known}")
        if found < known:
            if read_only:
                with closing(database) as original:
                    database = throwaway_copy(original)
            migrate(database, migrations)
        database.execute(f"PRAGMA query_only = {read_only}")
        database.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        database.close()
        raise
    return database


def throwaway_copy(database: sqlite3.Connection) -> sqlite3.Connection:
    copy = temporary_database()
    database.backup(copy)
    return copy


def _run_script(database: sqlite3.Connection, script: str) -> None:
    """Run statements inside the open transaction, which `executescript` would commit."""
    for statement in script.split(";"):
        database.execute(statement)


def rewrite_bodies(database: sqlite3.Connection, table: str, change: Callable[[Any], Any]) -> None:
    """For a migration: change the JSON in each row's `body`."""
    database.create_function("changed", 1, lambda body: json.dumps(change(json.loads(body))))
    database.execute(f"UPDATE {table} SET body = changed(body) WHERE json_valid(body)")


def _format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def migrate(database: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    """Bring a database up to date in one transaction, so a kill leaves the old format whole."""
    if not _format_of(database):
        database.execute("PRAGMA auto_vacuum = FULL")
    with database:
        database.execute("BEGIN IMMEDIATE")
        found = _format_of(database)  # Another process may have migrated it in the meantime.
        if not found and database.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise Damaged("the database has tables but no format version")
        for number, migration in enumerate(migrations[found:], found + 1):
            _run_script(database, migration) if isinstance(migration, str) else migration(database)
            database.execute(f"PRAGMA user_version = {number}")


def load_json(text: str, decode: Callable[[str], Any] = json.loads) -> Any:
    try:
        return decode(text)
    except (ValueError, TypeError):
        raise Damaged("a row is damaged") from None


def load_record(text: str, kind: type[T]) -> T:
    record: T = load_json(text, lambda each: convert(json.loads(each), kind))
    return record


def load_time(text: str) -> datetime:
    moment: datetime = load_json(text, datetime.fromisoformat)
    if moment.tzinfo is None:
        raise Damaged("a time in it is damaged")
    return moment


def set_aside(path: Path) -> str:
    """Rename a damaged database and its side files, and return the new path."""
    kept = f"{path}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
    for suffix in ("", "-journal", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            os.replace(f"{path}{suffix}", f"{kept}{suffix}")
    return kept
