"""The repositories that reflect has run in, whether or not a recent session points to them."""

import os
import sqlite3
from contextlib import suppress

from omcd.errors import Refusal
from omcd.host.mounts import is_deleted, silent_mount
from omcd.host.values import as_list
from omcd.store.database import open_database, read_note, write_note

_NOTE = "reflected"


def reflected_repositories() -> list[str]:
    """Whoever reports on the database does so elsewhere."""
    with suppress(sqlite3.Error, Refusal), open_database(read_only=True) as database:
        return [
            top
            for top in as_list(read_note(database, _NOTE))
            if not silent_mount(top) and os.path.isdir(top)
        ]
    return []


def note_reflected(top: str) -> None:
    with suppress(sqlite3.Error, Refusal, OSError), open_database() as database:
        known = as_list(read_note(database, _NOTE))
        if top not in known:
            write_note(database, _NOTE, [*(each for each in known if not is_deleted(each)), top])
