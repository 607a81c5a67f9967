"""The table of incidents, which also holds each one's notification and who has had it."""

import json
import sqlite3
from collections.abc import Iterable
from datetime import datetime

from omcd.host.sqlite import load_record, load_time
from omcd.model.incidents import Incident, Notification
from omcd.model.subjects import Scope
from omcd.store.database import encode_time


def _incident(body: str, notification: str | None, ended_at: str | None) -> Incident:
    incident = load_record(body, Incident)
    incident.notification = load_record(notification, Notification) if notification else None
    incident.ended_at = load_time(ended_at) if ended_at else None
    return incident


def read_incidents(
    database: sqlite3.Connection, scope: Scope, dry_run: bool
) -> dict[str, Incident]:
    """A scope's incidents, open or lately ended. A dry run has its own, so it silences none."""
    query = (
        "SELECT key, body, notification, ended_at FROM incidents WHERE scope = ? AND dry_run = ?"
    )
    rows = database.execute(query, (json.dumps(scope.key), dry_run))
    return {key: _incident(*columns) for key, *columns in rows}


def open_incidents_of_kind(
    database: sqlite3.Connection, event: str, but_for: Scope
) -> list[Incident]:
    query = "SELECT body FROM incidents WHERE scope != ? AND NOT dry_run AND ended_at IS NULL"
    rows = database.execute(query, (json.dumps(but_for.key),))
    return [each for (body,) in rows if (each := load_record(body, Incident)).event == event]


def save_incident(
    database: sqlite3.Connection,
    scope_key: str,
    key: str,
    incident: Incident,
    *,
    dry_run: bool = False,
    is_repeat: bool = False,
) -> None:
    """Store an open incident. A repeat is not sent to those who have had it. The caller commits."""
    body = incident.to_json("notification", "ended_at")
    notification = incident.notification.to_json() if incident.notification else None
    values = body, notification, json.dumps(scope_key), dry_run, key
    update = (
        "UPDATE incidents SET body = ?, notification = ?, ended_at = NULL"
        " WHERE scope = ? AND dry_run = ? AND key = ?"
    )
    if not (is_repeat and database.execute(update, values).rowcount):
        insert = "REPLACE INTO incidents (body, notification, scope, dry_run, key)"
        database.execute(f"{insert} VALUES (?, ?, ?, ?, ?)", values)


def end_incidents(
    database: sqlite3.Connection, scope: Scope, keys: Iterable[str], dry_run: bool, now: datetime
) -> None:
    """End incidents, with their notifications: an alarm after its trouble would be a false one."""
    database.executemany(
        "UPDATE incidents SET ended_at = ?, notification = NULL"
        " WHERE scope = ? AND dry_run = ? AND key = ?",
        [(encode_time(now), json.dumps(scope.key), dry_run, key) for key in keys],
    )
