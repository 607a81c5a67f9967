"""The action journal and the quarantine: what omcd changed, written down before it does."""

import json
import secrets
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from functools import partial

from msgspec import field

from omcd.host.sqlite import load_json
from omcd.model.stored import AwareTime, Stored
from omcd.model.subjects import Location
from omcd.omc.edits import Edit
from omcd.omc.removal import StoredFile
from omcd.store.audit import AuditEvent
from omcd.store.database import encode_time


class State(StrEnum):
    INTENDED = "intended"
    DONE = "done"
    UNDOING = "undoing"
    UNDONE = "undone"


class StoredLocation(Stored):
    path: str
    root: str
    checkouts: tuple[str, ...]


class Action(Stored, kw_only=True):
    """One change, with what its kind needs to undo it. An undo protects its `subjects`."""

    # These three have columns of their own in the database. The other fields are stored as `body`.
    id: str
    at: AwareTime
    state: State = State.INTENDED

    place: StoredLocation = field(name="location")
    kind: str  # The name of its event.
    session_id: str | None
    target: str | None  # The agent's id, or the mode's name.
    subjects: tuple[str, ...]
    event: AuditEvent  # Only ever logged and shown.
    change: str  # The name of its kind of change.
    edits: tuple[Edit, ...] = ()
    cancel_signal: str | None = None
    digest: int = 0  # A sent message's digest, by which it is found in the session's transcript.
    marker: str | None = None

    @property
    def body(self) -> str:
        return self.to_json("id", "at", "state")

    @property
    def location(self) -> Location:
        return Location(self.place.path, self.place.root, self.place.checkouts)


def _action(body: str, **columns: str) -> Action:
    return Action.load(json.loads(body) | columns)


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def new_id(self) -> str:
        while self.find(action_id := secrets.token_hex(4)):
            pass
        return action_id

    def intend(self, intents: Iterable[tuple[Action, Sequence[StoredFile]]]) -> None:
        """Write actions down in one commit, each with the copies that it keeps."""
        with self.database:
            for action, files in intents:
                root, at = json.dumps(action.location.root), encode_time(action.at)
                self.database.execute(
                    "INSERT INTO actions VALUES (?, ?, ?, ?, ?)",
                    (action.id, root, at, action.state.value, action.body),
                )
                self.database.executemany(
                    "INSERT INTO quarantine VALUES (?, ?, ?, ?, ?)",
                    [(action.id, json.dumps(file.path), *file[1:]) for file in files],
                )

    def mark(self, actions: Iterable[Action], state: State) -> None:
        with self.database:
            self.database.executemany(
                "UPDATE actions SET state = ? WHERE id = ?", [(state.value, a.id) for a in actions]
            )

    def discard(self, actions: Iterable[Action]) -> None:
        with self.database:
            self.database.executemany(
                "DELETE FROM actions WHERE id = ?", [(a.id,) for a in actions]
            )

    def _select(self, condition: str, *values: object) -> list[Action]:
        query = f"SELECT id, at, state, body FROM actions WHERE {condition} ORDER BY at"
        return [
            load_json(body, partial(_action, id=action_id, at=at, state=state))
            for action_id, at, state, body in self.database.execute(query, values).fetchall()
        ]

    def find(self, prefix: str) -> list[Action]:
        if not prefix.isascii() or not prefix.isalnum():
            return []
        return self._select("id GLOB ?", f"{prefix}*")

    def unsettled(self) -> list[Action]:
        return self._select("state IN (?, ?)", State.INTENDED.value, State.UNDOING.value)

    def in_projects(self, roots: Collection[str]) -> list[Action]:
        keys = json.dumps([json.dumps(root) for root in roots])
        return self._select("root IN (SELECT value FROM json_each(?))", keys)

    def standing(self, session_id: str, kind: str) -> list[Action]:
        """A session's actions of one kind that have not been undone."""
        condition = "json_valid(body) AND json_extract(body, '$.session_id') = ?"
        found = self._select(condition, session_id.encode(errors="replace").decode())
        return [action for action in found if action.kind == kind and action.state is State.DONE]

    def sent_messages(self, root: str) -> list[Action]:
        """The messages that the daemon sent for a scope, or may have sent before a crash."""
        condition = "root = ? AND json_valid(body) AND json_extract(body, '$.change') = 'tell'"
        return self._select(condition, json.dumps(root))

    def quarantiner_of(self, path: str) -> Action | None:
        """The latest action that quarantined this file and has not been undone."""
        condition = "state = ? AND id IN (SELECT action_id FROM quarantine WHERE path = ?)"
        return next(reversed(self._select(condition, State.DONE.value, json.dumps(path))), None)

    def files_of(self, action: Action) -> list[StoredFile]:
        query = "SELECT path, mode, mtime_ns, content FROM quarantine WHERE action_id = ?"
        rows = self.database.execute(query, (action.id,)).fetchall()
        return [StoredFile(load_json(path), *rest) for path, *rest in rows]

    def release(self, action: Action, files: Iterable[StoredFile]) -> None:
        """Drop the copies of files that the action did not get to take, and amend its event."""
        with self.database:
            self.database.execute(
                "UPDATE actions SET body = ? WHERE id = ?", (action.body, action.id)
            )
            self.database.executemany(
                "DELETE FROM quarantine WHERE action_id = ? AND path = ?",
                [(action.id, json.dumps(file.path)) for file in files],
            )
