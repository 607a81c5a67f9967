"""Notifications that are still to be delivered, and the endpoints that fail. The caller commits."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from omcd.host.sqlite import load_json
from omcd.model.events import NotifyFailed
from omcd.model.facts import FailingEndpoint
from omcd.model.stored import Stored
from omcd.store.database import encode_time, open_database


class Message(Stored):
    title: str = Field(alias="title")
    text: str = Field(alias="text")


class Letter(NamedTuple):
    """One message for one endpoint."""

    id: int
    attempts: int
    message: Message


def _endpoint(url: str) -> str:
    return hashlib.sha256(url.encode(errors="backslashreplace")).hexdigest()


class Outbox:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, urls: Iterable[str], incident: str, message: Message, now: datetime) -> None:
        self._database.executemany(
            "INSERT INTO outbox VALUES (NULL, ?1, ?2, ?3, ?4, 0, ?4)",
            [
                (each, incident, message.to_json(), encode_time(now))
                for each in set(map(_endpoint, urls))
            ],
        )

    def withdraw(self, incidents: Iterable[str]) -> None:
        """An alarm that arrived after its trouble had ended would be a false one."""
        self._database.executemany(
            "DELETE FROM outbox WHERE incident = ?", [(i,) for i in incidents]
        )

    def due(self, url: str, now: datetime) -> list[Letter]:
        query = (
            "SELECT id, attempts, body FROM outbox WHERE endpoint = ? AND due_at <= ? ORDER BY id"
        )
        rows = self._database.execute(query, (_endpoint(url), encode_time(now)))
        return [
            Letter(key, tries, Message.model_validate(load_json(body))) for key, tries, body in rows
        ]

    def next_due(self, urls: Iterable[str]) -> datetime | None:
        query = "SELECT min(due_at) FROM outbox WHERE endpoint IN (SELECT value FROM json_each(?))"
        [at] = self._database.execute(query, (json.dumps(list(map(_endpoint, urls))),)).fetchone()
        return datetime.fromisoformat(at) if at else None

    def put_off(self, letter_id: int, attempts: int, until: datetime) -> None:
        update = "UPDATE outbox SET attempts = ?, due_at = ? WHERE id = ?"
        self._database.execute(update, (attempts, encode_time(until), letter_id))

    def remove(self, letter_id: int) -> None:
        self._database.execute("DELETE FROM outbox WHERE id = ?", (letter_id,))

    def give_up(self, written_before: datetime) -> None:
        delete = "DELETE FROM outbox WHERE written_at < ?"
        self._database.execute(delete, (encode_time(written_before),))

    def note_failure(self, url: str, reason: NotifyFailed, now: datetime) -> bool:
        """Say whether this is news."""
        insert = "INSERT OR IGNORE INTO failing_endpoints VALUES (?, ?, ?)"
        return bool(
            self._database.execute(
                insert, (_endpoint(url), encode_time(now), reason.value)
            ).rowcount
        )

    def note_success(self, url: str) -> None:
        self._database.execute(
            "DELETE FROM failing_endpoints WHERE endpoint = ?", (_endpoint(url),)
        )


def failing_endpoints(urls: Sequence[str]) -> tuple[FailingEndpoint, ...]:
    query = (
        "SELECT since, reason, (SELECT count(*) FROM outbox WHERE endpoint = ?1)"
        " FROM failing_endpoints WHERE endpoint = ?1"
    )
    if not urls:
        return ()
    with open_database(read_only=True) as database:
        return tuple(
            FailingEndpoint(position, datetime.fromisoformat(since), NotifyFailed(reason), waiting)
            for position, url in enumerate(urls, 1)
            for since, reason, waiting in database.execute(query, (_endpoint(url),))
        )
