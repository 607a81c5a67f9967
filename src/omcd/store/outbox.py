"""The notices of present trouble, which endpoints have had each, and which sessions are muted."""

import hashlib
import json
import sqlite3
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from omcd.config.settings import Settings
from omcd.errors import Failure
from omcd.host.sqlite import load_json, load_record, load_time
from omcd.model.events import NotifyFailed
from omcd.model.facts import FailingEndpoint
from omcd.model.stored import Stored
from omcd.store.database import encode_time, open_database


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


_MAX_DOUBLINGS = 10
# The scope of what is told once, and has no end but its age.
ONE_OFF = "once"
SUMMARY = "summary"


class Notice(Stored):
    """What a message says of one trouble. It only points to what was typed."""

    who: str
    headline: str
    story: str
    place: str = ""
    kind: Literal["info", "success", "warning", "failure"] = "warning"
    # Each is a label, and the path, offset and call of a quote.
    quotes: tuple[tuple[str, str, int, str | None], ...] = ()


class Posting(NamedTuple):
    event: str
    session_id: str | None
    occasion: str  # The same trouble on another occasion is news again.
    notice: Notice


class Letter(NamedTuple):
    """A notice that one endpoint has not had."""

    id: int
    written_at: datetime
    event: str
    notice: Notice


def _endpoint(url: str) -> str:
    return hashlib.sha256(url.encode(errors="backslashreplace")).hexdigest()


class Outbox:
    def __init__(self, database: sqlite3.Connection, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def standing(self, scope: str) -> dict[str, str | None]:
        """The occasion of each notice that has not ended. One from before format 8 has none."""
        query = "SELECT key, occasion FROM notices WHERE scope = ? AND ended_at IS NULL"
        return dict(self._database.execute(query, (json.dumps(scope),)))

    def post(self, scope: str, postings: Mapping[str, Posting], now: datetime) -> None:
        """Post notices. The same trouble, back soon, is not sent to those who have had it."""
        lately = encode_time(now - self._settings.notify_repeat_window)
        for key, (event, session_id, occasion, notice) in postings.items():
            named = (json.dumps(scope), key, occasion)
            [had] = self._database.execute(
                "SELECT coalesce(max(sent_to), '') FROM notices"
                " WHERE scope = ? AND key = ? AND occasion = ? AND coalesce(ended_at > ?, 1)",
                (*named, lately),
            ).fetchone()
            self._database.execute(
                "REPLACE INTO notices VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
                (*named, json.dumps(session_id), event, notice.to_json(), encode_time(now), had),
            )

    def end(self, scope: str, keys: Collection[str], now: datetime) -> None:
        """End notices, since an alarm that came after its trouble would be a false one."""
        self._database.executemany(
            "UPDATE notices SET ended_at = ? WHERE scope = ? AND key = ?",
            [(encode_time(now), json.dumps(scope), key) for key in keys],
        )

    def forget(self, scopes_in_use: Collection[str], now: datetime) -> None:
        """End what is neither looked at nor an incident, and drop what ended long ago."""
        self._database.execute(
            "UPDATE notices SET ended_at = ?1 WHERE ended_at IS NULL AND CASE scope WHEN ?2"
            " THEN written_at < ?3 ELSE scope NOT IN (SELECT value FROM json_each(?4))"
            " AND (scope, key) NOT IN (SELECT scope, key FROM incidents) END",
            (
                encode_time(now),
                json.dumps(ONE_OFF),
                encode_time(now - self._settings.notify_give_up_time),
                json.dumps(list(map(json.dumps, scopes_in_use))),
            ),
        )
        lately = encode_time(now - self._settings.notify_repeat_window)
        self._database.execute("DELETE FROM notices WHERE ended_at < ?", (lately,))

    def letters(self, url: str, now: datetime) -> list[Letter]:
        settings, mutes = self._settings, read_mutes(self._database, now)
        oldest = encode_time(now - settings.notify_give_up_time) if self._retry(url) else ""
        rows = self._database.execute(
            "SELECT id, written_at, event, session, body FROM notices WHERE ended_at IS NULL"
            " AND sent_to != '*' AND NOT instr(sent_to, ?) AND written_at >= ? ORDER BY id",
            (_endpoint(url), oldest),
        )
        return [
            Letter(key, load_time(at), event, load_record(body, Notice))
            for key, at, event, session, body in rows
            if event == SUMMARY
            or not (event in settings.notify_skip or mutes.covers(load_json(session)))
        ]

    def _retry(self, url: str) -> tuple[int, str] | None:
        query = "SELECT attempts, due_at FROM retries WHERE endpoint = ?"
        row = self._database.execute(query, (_endpoint(url),)).fetchone()
        return (row[0], row[1]) if row else None

    def due_at(self, url: str, now: datetime) -> datetime | None:
        """When to try this endpoint, if it has any letters. A clock put back delays nothing."""
        if not self.letters(url, now):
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

    def note_failure(self, url: str, reason: NotifyFailed, now: datetime) -> bool:
        """Note that an endpoint fails, and say whether that is news."""
        insert = "INSERT OR IGNORE INTO failing_endpoints VALUES (?, ?, ?)"
        row = (_endpoint(url), encode_time(now), reason.value)
        return bool(self._database.execute(insert, row).rowcount)

    def note_success(self, url: str, letters: Sequence[Letter] = ()) -> None:
        endpoint = _endpoint(url)
        self._database.executemany(
            "UPDATE notices SET sent_to = sent_to || ? WHERE id = ?",
            [(f"{endpoint} ", letter.id) for letter in letters],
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
                len(outbox.letters(url, now)),
            )
            for position, url in enumerate(settings.notify_urls, 1)
            for since, reason in database.execute(query, (_endpoint(url),)).fetchall()
        )
