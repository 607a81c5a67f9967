"""The action journal and the quarantine: what omcd changed, written down before it does."""

import json
import secrets
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum

from omcd.model.facts import Location
from omcd.omc.edits import Edit
from omcd.omc.quarantine import StoredFile
from omcd.store.audit import EventLine
from omcd.store.database import decode, encode_time


class State(StrEnum):
    INTENDED = "intended"
    DONE = "done"
    UNDOING = "undoing"
    UNDONE = "undone"


@dataclass(frozen=True)
class Action:
    """Either `edits`, or files in quarantine. `subjects` get a reprieve if it is undone."""

    id: str
    at: datetime
    location: Location
    subjects: Sequence[str]
    event: EventLine
    edits: Sequence[Edit] = ()
    cancel_signal: str | None = None
    state: State = State.INTENDED


def _body_of(action: Action) -> str:
    body = {
        "location": action.location._asdict(),
        "subjects": action.subjects,
        "event": action.event,
        "edits": [asdict(edit) for edit in action.edits],
        "cancel_signal": action.cancel_signal,
    }
    return json.dumps(body)


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def new_id(self) -> str:
        while self.find(action_id := secrets.token_hex(4)):
            pass
        return action_id

    def intend(self, actions: Iterable[Action], files: Sequence[StoredFile] = ()) -> None:
        with self.database:
            for action in actions:
                root, at = json.dumps(action.location.root), encode_time(action.at)
                self.database.execute(
                    "INSERT INTO actions VALUES (?, ?, ?, ?, ?)",
                    (action.id, root, at, action.state.value, _body_of(action)),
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
        actions = []
        for action_id, at, state, text in self.database.execute(query, values).fetchall():
            body = decode(text)
            place = body["location"]
            actions.append(
                Action(
                    id=action_id,
                    at=datetime.fromisoformat(at),
                    location=Location(place["path"], place["root"], tuple(place["checkouts"])),
                    subjects=body["subjects"],
                    event=body["event"],
                    edits=[Edit(**edit) for edit in body["edits"]],
                    cancel_signal=body["cancel_signal"],
                    state=State(state),
                )
            )
        return actions

    def find(self, prefix: str) -> list[Action]:
        if not prefix.isascii() or not prefix.isalnum():
            return []
        return self._select("id GLOB ?", f"{prefix}*")

    def unsettled(self) -> list[Action]:
        return self._select("state IN (?, ?)", State.INTENDED.value, State.UNDOING.value)

    def in_projects(self, roots: Collection[str]) -> list[Action]:
        keys = json.dumps([json.dumps(root) for root in roots])
        return self._select("root IN (SELECT value FROM json_each(?))", keys)

    def quarantiner_of(self, path: str) -> Action | None:
        """The latest standing action that took this file."""
        condition = "state = ? AND id IN (SELECT action_id FROM quarantine WHERE path = ?)"
        return next(reversed(self._select(condition, State.DONE.value, json.dumps(path))), None)

    def files_of(self, action: Action) -> list[StoredFile]:
        query = "SELECT path, mode, mtime_ns, content FROM quarantine WHERE action_id = ?"
        rows = self.database.execute(query, (action.id,)).fetchall()
        return [StoredFile(decode(path), *rest) for path, *rest in rows]

    def release(self, action: Action, files: Iterable[StoredFile]) -> None:
        """Drop the copies of files that the action did not get to take, and amend its event."""
        with self.database:
            self.database.execute(
                "UPDATE actions SET body = ? WHERE id = ?", (_body_of(action), action.id)
            )
            self.database.executemany(
                "DELETE FROM quarantine WHERE action_id = ? AND path = ?",
                [(action.id, json.dumps(file.path)) for file in files],
            )
