"""What one sweep leaves for the next: the wake hold, reprieves and loop baselines."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Any

from omcd.config.settings import Settings
from omcd.model.facts import Baseline, Memory, Reprieve
from omcd.store.database import decode, encode_time, read_note, write_note

_HOLD = "hold_until"


def rows_of(
    database: sqlite3.Connection, query: str, roots: Collection[str], *more: object
) -> Iterator[tuple[Any, ...]]:
    """Run a query for many roots at once. Its first column is the root, and `{}` selects them."""
    root_of_key = {json.dumps(root): root for root in roots}
    selection = query.format("root IN (SELECT value FROM json_each(?))")
    for key, *rest in database.execute(selection, (json.dumps(list(root_of_key)), *more)):
        yield root_of_key[key], *rest


def read_hold(database: sqlite3.Connection) -> datetime | None:
    stored = read_note(database, _HOLD)
    return datetime.fromisoformat(stored) if stored else None


def write_hold(database: sqlite3.Connection, until: datetime) -> None:
    write_note(database, _HOLD, encode_time(until))


def recall(database: sqlite3.Connection, roots: Collection[str]) -> dict[str, Memory]:
    when = datetime.fromisoformat
    reprieves: dict[str, dict[str, Reprieve]] = defaultdict(dict)
    for root, subject, at, activity in rows_of(database, "SELECT * FROM reprieves WHERE {}", roots):
        reprieves[root][decode(subject)] = Reprieve(when(at), when(activity))
    baselines: dict[str, dict[str, Baseline]] = defaultdict(dict)
    for root, subject, counter, at in rows_of(database, "SELECT * FROM baselines WHERE {}", roots):
        baselines[root][decode(subject)] = Baseline(int(counter), when(at))
    query = "SELECT root, max(at) FROM actions WHERE {} GROUP BY root"
    edited_at = {root: when(at) for root, at in rows_of(database, query, roots)}
    hold = read_hold(database)
    return {r: Memory(hold, reprieves[r], baselines[r], edited_at.get(r)) for r in roots}


def save_baselines(
    database: sqlite3.Connection, changed: Mapping[str, Mapping[str, Baseline]]
) -> None:
    with database:
        for root, baselines in changed.items():
            database.execute("DELETE FROM baselines WHERE root = ?", (json.dumps(root),))
            database.executemany(
                "INSERT INTO baselines VALUES (?, ?, ?, ?)",
                [
                    (json.dumps(root), json.dumps(subject), str(counter), encode_time(at))
                    for subject, (counter, at) in baselines.items()
                ],
            )


def save_reprieves(
    database: sqlite3.Connection, root: str, reprieves: Mapping[str, Reprieve]
) -> None:
    with database:
        database.executemany(
            "REPLACE INTO reprieves VALUES (?, ?, ?, ?)",
            [
                (json.dumps(root), json.dumps(subject), encode_time(at), encode_time(activity))
                for subject, (at, activity) in reprieves.items()
            ],
        )


def forget_the_past(
    database: sqlite3.Connection, current_roots: Collection[str], settings: Settings, now: datetime
) -> None:
    """Keep the database bounded."""
    known = database.execute("SELECT root FROM incidents UNION SELECT root FROM baselines")
    others = {decode(key) for (key,) in known}.difference(current_roots)
    deleted = [(json.dumps(root),) for root in others if root and not os.path.exists(root)]
    with database:
        database.execute(
            "DELETE FROM actions WHERE at < ?", (encode_time(now - settings.journal_retention),)
        )
        database.execute(
            "DELETE FROM reprieves WHERE at < ?", (encode_time(now - settings.debris_age),)
        )
        database.executemany("DELETE FROM incidents WHERE root = ?", deleted)
        database.executemany("DELETE FROM baselines WHERE root = ?", deleted)
