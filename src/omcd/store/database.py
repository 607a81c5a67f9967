"""omcd's own SQLite file, which the daemon and the commands share."""

import json
import sqlite3
from contextlib import AbstractContextManager, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.host.reading import status_of
from omcd.host.sqlite import connect, explain_database_error, load_record, set_aside
from omcd.model.events import StoreDamaged
from omcd.model.stored import as_builtin
from omcd.store.audit import Audit, acting, entry
from omcd.store.migrations import MIGRATIONS

T = TypeVar("T")


def database_path() -> Path:
    return data_folder() / "omcd.db"


def open_database(*, read_only: bool = False) -> AbstractContextManager[sqlite3.Connection]:
    return closing(connect(database_path(), MIGRATIONS, read_only=read_only))


def explain_store_error(error: BaseException) -> str:
    return explain_database_error(database_path(), error)


def encode_time(moment: datetime) -> str:
    """Write a time as text that sorts in order and keeps every microsecond."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def read_note(database: sqlite3.Connection, name: str, kind: type[T]) -> T | None:
    row = database.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    return load_record(row[0], kind) if row and row[0] != "null" else None


def write_note(database: sqlite3.Connection, name: str, value: object) -> None:
    with database:
        database.execute(
            "REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value, default=as_builtin))
        )


def database_identity() -> int | None:
    status = status_of(str(database_path()))
    return status.st_ino if status else None


def replace_damaged(audit: Audit, settings: Settings, identity: int | None) -> None:
    """Set a damaged database aside, unless it is no longer the file with this `identity`."""
    path = database_path()
    with acting(audit, settings):
        if identity is None or database_identity() != identity:
            return
        kept = set_aside(path)
        message = f"{path} was damaged and is kept as {kept}; earlier actions cannot be undone"
        audit.report(entry("error", StoreDamaged, message, path=kept))
