"""Opening a private SQLite file that carries a format version."""

import os
import sqlite3
from pathlib import Path

from omcd.errors import Refusal
from omcd.host.writing import make_private_folder

_BUSY_WAIT_SECONDS = 10


class Damaged(sqlite3.DatabaseError):
    """The file is a database, but not as omcd left it."""


def is_damage(error: BaseException) -> bool:
    """Tell a damaged file from one that is locked, denied or on a full disk."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return (
        isinstance(error, Damaged)
        or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or (code == sqlite3.SQLITE_ERROR and str(error).startswith(("no such", "unsupported file")))
    )


def connect(path: Path, schema: str, version: int, *, read_only: bool) -> sqlite3.Connection:
    """Open or make the file. Read-only, one that does not exist yet reads as empty."""
    if not read_only:
        make_private_folder(path.parent)
        if not path.exists():
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    # Not mode=ro, which cannot roll back the journal that a killed writer leaves.
    target = f"{path.absolute().as_uri()}?mode=rw" if path.exists() else ":memory:"
    database = sqlite3.connect(target, uri=True, timeout=_BUSY_WAIT_SECONDS)
    try:
        found = _version(database)
        if found > version:
            raise Refusal(f"{path} has format {found}, from a newer omcd; this one reads {version}")
        if found == 0 and read_only:
            database.close()
            database = sqlite3.connect(":memory:")
        if found == 0:
            _create(database, schema, version)
        database.execute(f"PRAGMA query_only = {read_only}")
        database.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        database.close()
        raise
    return database


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _create(database: sqlite3.Connection, schema: str, version: int) -> None:
    database.execute("PRAGMA auto_vacuum = FULL")
    with database:
        database.execute("BEGIN IMMEDIATE")
        if _version(database):
            return  # Another process came first.
        if database.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise Damaged("the database has tables but no format version")
        for statement in schema.split(";"):
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {version}")
