"""Incidents, their unsent notifications, and the mutes and dismissals that keep those back."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from omcd.base.errors import Failure
from omcd.config.settings import Settings
from omcd.host.sqlite import load_json, load_record, load_time
from omcd.model.events import NotifyFailed
from omcd.model.facts import FailingEndpoint
from omcd.model.memory import Dismissal, Incident, Notification
from omcd.model.subjects import Scope
from omcd.model.verdicts import Urgency
from omcd.store.database import encode_time, open_database

_MAX_DOUBLINGS = 10
# A dismissal covers an incident that was open before it, or that opens later for the same occasion.
_UNSENT = """
SELECT id, notification FROM incidents
WHERE notification IS NOT NULL AND NOT dry_run AND sent_to != '*' AND NOT instr(sent_to, ?)
AND NOT EXISTS (
    SELECT 1 FROM dismissals WHERE scope = incidents.scope AND key = incidents.key AND (
        julianday(at) > julianday(json_extract(body, '$.opened_at'))
        OR occasion = json_extract(body, '$.occasion')
    )
)
ORDER BY id
"""
SUMMARY = "summary"
# Notifications that no rule found, such as the summary, are kept under a scope that nothing sweeps.
_SUMMARY_SCOPE = "once"


class Mutes(NamedTuple):
    # The key None stands for everything, and the value None for no end.
    until: Mapping[str | None, datetime | None] = {}

    def covers(self, session_id: str | None) -> bool:
        return None in self.until or session_id in self.until


def read_mutes(database: sqlite3.Connection, now: datetime) -> Mutes:
    query = "SELECT session, until FROM mutes WHERE coalesce(until > ?, 1)"
    rows = database.execute(query, (encode_time(now),))
    return Mutes({load_json(key): load_time(at) if at else None for key, at in rows})


def current_mutes(now: datetime) -> Mutes:
    """The mutes, or none if the store cannot be read, which a look reports otherwise."""
    with suppress(sqlite3.Error, Failure), open_database(read_only=True) as database:
        return read_mutes(database, now)
    return Mutes()


def mute(database: sqlite3.Connection, session_id: str | None, until: datetime | None) -> None:
    with database:
        row = (json.dumps(session_id), until and encode_time(until))
        database.execute("REPLACE INTO mutes VALUES (?, ?)", row)


def unmute(database: sqlite3.Connection, session_id: str | None) -> None:
    """Lift a session's mute or, with None, every mute."""
    with database:
        delete = "DELETE FROM mutes WHERE ? IN (session, 'null')"
        database.execute(delete, (json.dumps(session_id),))


def save_dismissals(
    database: sqlite3.Connection, dismissals: Iterable[Dismissal], now: datetime
) -> None:
    rows = [(json.dumps(scope), *rest, encode_time(now)) for scope, *rest in dismissals]
    with database:
        database.executemany("REPLACE INTO dismissals VALUES (?, ?, ?, ?)", rows)


def forget_dismissals(database: sqlite3.Connection, scope: Scope, keys: Iterable[str]) -> None:
    """For troubles that have ended, so that they show again if they return. The caller commits."""
    delete = "DELETE FROM dismissals WHERE scope = ? AND key = ?"
    database.executemany(delete, [(json.dumps(scope.key), key) for key in keys])


def _endpoint(url: str) -> str:
    return hashlib.sha256(url.encode(errors="backslashreplace")).hexdigest()


class Outbox:
    def __init__(self, database: sqlite3.Connection, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def unsent(self, url: str, now: datetime) -> dict[int, Notification]:
        """The notifications that an endpoint has not had, oldest first, by their rows."""
        settings, mutes = self._settings, read_mutes(self._database, now)
        is_failing = self._retry(url) is not None

        def is_wanted(each: Notification) -> bool:
            is_old = now - each.written_at > settings.notify_give_up_time
            if each.event == SUMMARY:
                return not is_old
            is_silenced = each.event in settings.notify_skip or mutes.covers(each.session_id)
            return not is_silenced and not (is_failing and is_old)

        rows = self._database.execute(_UNSENT, (_endpoint(url),))
        found = {row: load_record(text, Notification) for row, text in rows}
        return {row: each for row, each in found.items() if is_wanted(each)}

    def _retry(self, url: str) -> tuple[int, str] | None:
        query = "SELECT attempts, due_at FROM retries WHERE endpoint = ?"
        row = self._database.execute(query, (_endpoint(url),)).fetchone()
        return (row[0], row[1]) if row else None

    def due_at(self, url: str, now: datetime) -> datetime | None:
        """When to try this endpoint, if anything waits. A clock put back delays nothing."""
        if not self.unsent(url, now):
            return None
        at = load_time(retry[1]) if (retry := self._retry(url)) else now
        longest = self._settings.notify_max_retry_delay + self._settings.notify_time_limit
        return now if at > now + longest else at

    def put_off(self, url: str, since: datetime, *, is_new_try: bool) -> None:
        settings, attempts = self._settings, (self._retry(url) or (0, ""))[0] + is_new_try
        doubled = settings.notify_retry_delay * 2 ** min(attempts - 1, _MAX_DOUBLINGS)
        until = encode_time(since + min(doubled, settings.notify_max_retry_delay))
        self._database.execute(
            "REPLACE INTO retries VALUES (?, ?, ?)", (_endpoint(url), attempts, until)
        )

    def is_failing(self, url: str) -> bool:
        query = "SELECT 1 FROM failing_endpoints WHERE endpoint = ?"
        return bool(self._database.execute(query, (_endpoint(url),)).fetchone())

    def note_failure(self, url: str, reason: NotifyFailed, now: datetime) -> bool:
        """Note that an endpoint fails, and return whether it worked until now."""
        insert = "INSERT OR IGNORE INTO failing_endpoints VALUES (?, ?, ?)"
        row = (_endpoint(url), encode_time(now), reason.value)
        return bool(self._database.execute(insert, row).rowcount)

    def note_success(self, url: str, rows: Iterable[int] = ()) -> None:
        endpoint = _endpoint(url)
        self._database.executemany(
            "UPDATE incidents SET sent_to = sent_to || ? WHERE id = ?",
            [(f"{endpoint} ", row) for row in rows],
        )
        self._database.execute("DELETE FROM failing_endpoints WHERE endpoint = ?", (endpoint,))
        self._database.execute("DELETE FROM retries WHERE endpoint = ?", (endpoint,))


def failing_endpoints(settings: Settings, now: datetime) -> tuple[FailingEndpoint, ...]:
    if not settings.notify_urls:
        return ()
    query = "SELECT since, reason FROM failing_endpoints WHERE endpoint = ?"
    with open_database(read_only=True) as database:
        outbox = Outbox(database, settings)
        return tuple(
            FailingEndpoint(
                position,
                load_time(since),
                load_json(reason, NotifyFailed),
                len(outbox.unsent(url, now)),
            )
            for position, url in enumerate(settings.notify_urls, 1)
            for since, reason in database.execute(query, (_endpoint(url),)).fetchall()
        )


def _incident(body: str, notification: str | None, ended_at: str | None) -> Incident:
    incident = load_record(body, Incident)
    incident.notification = load_record(notification, Notification) if notification else None
    incident.ended_at = load_time(ended_at) if ended_at else None
    return incident


def read_incidents(
    database: sqlite3.Connection, scope: Scope, dry_run: bool
) -> dict[str, Incident]:
    """A scope's incidents, open or lately ended. Dry runs keep theirs apart from real ones."""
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
    dry_run: bool = False,
    is_repeat: bool = False,
) -> None:
    """Store an open incident. A repeat keeps its list of notified endpoints. The caller commits."""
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


def post_notification(database: sqlite3.Connection, notification: Notification) -> None:
    """Put news of omcd itself in the outbox, replacing any of that event. The caller commits."""
    event = notification.event
    incident = Incident(event=event, subject=event, urgency=Urgency.NEWS, notification=notification)
    save_incident(database, _SUMMARY_SCOPE, event, incident)


def withdraw_notification(database: sqlite3.Connection, event: str) -> None:
    delete = "DELETE FROM incidents WHERE scope = ? AND key = ?"
    database.execute(delete, (json.dumps(_SUMMARY_SCOPE), event))


def end_incidents(
    database: sqlite3.Connection, scope: Scope, keys: Iterable[str], dry_run: bool, now: datetime
) -> None:
    """End incidents, with their notifications: an alarm after its trouble would be a false one."""
    database.executemany(
        "UPDATE incidents SET ended_at = ?, notification = NULL"
        " WHERE scope = ? AND dry_run = ? AND key = ?",
        [(encode_time(now), json.dumps(scope.key), dry_run, key) for key in keys],
    )
