"""What one sweep leaves for the next: the wake hold, undo graces and loop baselines."""

import json
import os
import sqlite3
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from omcd.config.settings import Settings
from omcd.host.mounts import is_deleted
from omcd.host.sqlite import load_json, load_time
from omcd.model.events import ModeExpired
from omcd.model.facts import WEEK, Baseline, Expiry
from omcd.model.memory import Dismissal, Memory, SentMessage, UndoGrace
from omcd.model.subjects import InactiveSession, Scope, SessionScope, Subject
from omcd.model.verdicts import Urgency
from omcd.store.database import encode_time, read_note, write_note
from omcd.store.incidents import read_incidents
from omcd.store.journal import Journal
from omcd.store.seen import recall_seen

_HOLD = "hold_until"
_BY_SCOPE = {"incidents": "scope", "evidence": "scope", "baselines": "root", "inactive": "root"}


def read_hold(database: sqlite3.Connection) -> datetime | None:
    stored = read_note(database, _HOLD, str)
    return load_time(stored) if stored else None


def write_hold(database: sqlite3.Connection, until: datetime) -> None:
    write_note(database, _HOLD, encode_time(until))


def recall(database: sqlite3.Connection, scope: Scope) -> Memory:
    def rows(query: str) -> sqlite3.Cursor:
        return database.execute(query, (json.dumps(scope.key),))

    [edited_at] = rows("SELECT max(at) FROM actions WHERE root = ?").fetchone()
    known = read_incidents(database, scope, dry_run=False)
    incidents = [incident for incident in known.values() if incident.ended_at is None]
    return Memory(
        expiries=_expiries(database, scope) if isinstance(scope, SessionScope) else (),
        hold_until=read_hold(database),
        undo_graces={
            Subject(load_json(subject)): UndoGrace(load_time(at), load_time(activity))
            for _, subject, at, activity in rows("SELECT * FROM reprieves WHERE root = ?")
        },
        baselines={
            Subject(load_json(subject)): Baseline(load_json(counter, int), load_time(at))
            for _, subject, counter, at in rows("SELECT * FROM baselines WHERE root = ?")
        },
        seen=recall_seen(database, scope.key),
        edited_at=load_time(edited_at) if edited_at else None,
        inactive={
            session_id: InactiveSession(*rest)
            for _, session_id, *rest in rows("SELECT * FROM inactive WHERE root = ?")
        },
        incidents=known,
        dismissals=frozenset(
            Dismissal(scope.key, key, occasion)
            for key, occasion in rows("SELECT key, occasion FROM dismissals WHERE scope = ?")
        ),
        logged={incident.subject: incident.opened_at for incident in incidents},
        reported=frozenset(
            incident.subject for incident in incidents if incident.urgency is Urgency.ALARM
        ),
        sent_messages=tuple(
            SentMessage(action.at, action.subjects[0], action.session_id or "", action.digest)
            for action in (Journal(database).sent_messages(scope.key) if edited_at else ())
            if action.subjects
        ),
    )


def _expiries(database: sqlite3.Connection, scope: SessionScope) -> tuple[Expiry, ...]:
    return tuple(
        Expiry(action.id, action.at, action.target or "mode", action.edits[0].path)
        for action in Journal(database).standing(scope.id, ModeExpired.event().name)
        if action.edits
    )


def save_baselines(
    database: sqlite3.Connection, root: str, baselines: Mapping[Subject, Baseline]
) -> None:
    """Replace a project's baselines. The caller commits."""
    database.execute("DELETE FROM baselines WHERE root = ?", (json.dumps(root),))
    database.executemany(
        "INSERT INTO baselines VALUES (?, ?, ?, ?)",
        [
            (json.dumps(root), json.dumps(subject), str(counter), encode_time(at))
            for subject, (counter, at) in baselines.items()
        ],
    )


def save_inactive(
    database: sqlite3.Connection,
    root: str,
    before: Mapping[str, InactiveSession],
    after: Mapping[str, InactiveSession],
) -> None:
    """Store how a project's inactive sessions have changed. The caller commits."""
    key = json.dumps(root)
    database.executemany(
        "DELETE FROM inactive WHERE root = ? AND session = ?",
        [(key, session_id) for session_id in before.keys() - after.keys()],
    )
    database.executemany(
        "REPLACE INTO inactive VALUES (?, ?, ?, ?)",
        [(key, session_id, *each) for session_id, each in after.items() - before.items()],
    )


def save_undo_graces(
    database: sqlite3.Connection, root: str, undo_graces: Mapping[str, UndoGrace]
) -> None:
    with database:
        database.executemany(
            "REPLACE INTO reprieves VALUES (?, ?, ?, ?)",
            [
                (json.dumps(root), json.dumps(subject), encode_time(at), encode_time(activity))
                for subject, (at, activity) in undo_graces.items()
            ],
        )


def forget_the_past(
    database: sqlite3.Connection, current_roots: Collection[str], settings: Settings
) -> None:
    """Delete expired rows, and those of deleted projects, so that the database stays bounded."""
    known = database.execute(" UNION ".join(f"SELECT {c} FROM {t}" for t, c in _BY_SCOPE.items()))
    others = {load_json(key) for (key,) in known}.difference(current_roots)
    deleted = [(json.dumps(root),) for root in others if os.path.isabs(root) and is_deleted(root)]
    lifetimes = {
        "actions WHERE at": settings.journal_retention,
        "dismissals WHERE at": settings.journal_retention,
        "reprieves WHERE at": max(settings.reprieve_time, settings.budget_window, WEEK),
        "processes WHERE last_seen": settings.session_memory,
        "incidents WHERE ended_at": settings.notify_repeat_window,
    }
    now = datetime.now(UTC)
    with database:
        for rows, lifetime in lifetimes.items():
            database.execute(f"DELETE FROM {rows} < ?", (encode_time(now - lifetime),))
        for table, column in _BY_SCOPE.items():
            database.executemany(f"DELETE FROM {table} WHERE {column} = ?", deleted)
