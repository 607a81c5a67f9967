"""Every format that omcd.db has had. Add to the end, and never edit a released step."""

import json
import sqlite3
from typing import Any

from omcd.host.sqlite import Migration, load_json, rewrite_bodies

# Roots and subjects are stored as JSON strings, since a path need not be valid UTF-8.
_FIRST_TABLES = """
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE incidents (
    root TEXT, dry_run INTEGER, key TEXT, body TEXT NOT NULL, PRIMARY KEY (root, dry_run, key)
);
CREATE TABLE reprieves (
    root TEXT, subject TEXT, at TEXT NOT NULL, activity TEXT NOT NULL, PRIMARY KEY (root, subject)
);
CREATE TABLE baselines (
    root TEXT, subject TEXT, counter TEXT NOT NULL, at TEXT NOT NULL, PRIMARY KEY (root, subject)
);
CREATE TABLE actions (
    id TEXT PRIMARY KEY, root TEXT NOT NULL, at TEXT NOT NULL, state TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX actions_by_root ON actions (root, at);
CREATE INDEX actions_by_age ON actions (at);
CREATE INDEX actions_by_state ON actions (state);
CREATE TABLE quarantine (
    action_id TEXT REFERENCES actions ON DELETE CASCADE, path TEXT, mode INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (action_id, path)
);
"""


def _key_by_scope(database: sqlite3.Connection) -> None:
    """Key incidents by scope, and copy the fields that decide things out of their events."""

    def incident(body: dict[str, Any]) -> dict[str, Any]:
        opening = body["opening"]
        return body | {
            "event": opening["event"],
            "paths": opening.get("paths", [opening["path"]]),
            # Format 1 notified at once, so this incident has been sent.
            "needs_person": opening["event"] != "agent.stale" or "waiting_for" in opening,
        }

    def action(body: dict[str, Any]) -> dict[str, Any]:
        event = body["event"]
        target = event.get("agent_id") or event.get("mode")
        return body | {
            "kind": event["event"],
            "session_id": event.get("session_id"),
            "target": target,
        }

    database.execute("ALTER TABLE incidents RENAME COLUMN root TO scope")
    rewrite_bodies(database, "incidents", incident)
    rewrite_bodies(database, "actions", action)


_WHAT_WAS_SEEN = """
CREATE TABLE processes (
    place TEXT, pid INTEGER, identity TEXT, session TEXT NOT NULL, cwd TEXT NOT NULL,
    started_at TEXT, last_seen TEXT NOT NULL, is_gone INTEGER NOT NULL,
    PRIMARY KEY (place, pid, identity)
);
CREATE TABLE evidence (
    scope TEXT, key TEXT, path TEXT NOT NULL, size INTEGER NOT NULL, lost_at TEXT,
    PRIMARY KEY (scope, key)
)
"""

# An endpoint is known by a digest of its URL, since the URL is a credential.
_SESSIONS_AND_OUTBOX = """
CREATE INDEX actions_by_session ON actions (json_extract(body, '$.session_id'))
    WHERE json_valid(body);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, endpoint TEXT NOT NULL, incident TEXT NOT NULL,
    body TEXT NOT NULL, written_at TEXT NOT NULL, attempts INTEGER NOT NULL, due_at TEXT NOT NULL
);
CREATE TABLE failing_endpoints (
    endpoint TEXT PRIMARY KEY, since TEXT NOT NULL, reason TEXT NOT NULL
)
"""


def _name_changes(database: sqlite3.Connection) -> None:
    """Name each action's kind of change, which only its fields showed before."""

    def action(body: dict[str, Any]) -> dict[str, Any]:
        edit = "close" if body["kind"] == "agent.closed" else "deactivate"
        other = "brake" if body.get("marker") else "quarantine"
        return body | {"change": edit if body.get("edits") else other}

    rewrite_bodies(database, "actions", action)


# Claude Code deletes a dead process's registry entry, so omcd keeps its name and kind.
_PROCESS_DETAILS = """
ALTER TABLE processes ADD COLUMN name TEXT NOT NULL DEFAULT 'null';
ALTER TABLE processes ADD COLUMN kind TEXT NOT NULL DEFAULT 'null'
"""

_LINES = """
CREATE INDEX lines ON actions (root, at)
    WHERE json_valid(body) AND json_extract(body, '$.change') = 'tell'
"""

# An incident with no row in the outbox had been delivered. The next sweep queues the rest again.
_NOTICES = """
CREATE TABLE notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, key TEXT NOT NULL, occasion TEXT,
    session TEXT, event TEXT NOT NULL, body TEXT NOT NULL, written_at TEXT NOT NULL, ended_at TEXT,
    sent_to TEXT NOT NULL, UNIQUE (scope, key)
);
INSERT INTO notices SELECT NULL, scope, key, NULL, NULL, '', '{}', '', NULL, '*' FROM incidents
    WHERE NOT dry_run AND json_valid(body) AND json_extract(body, '$.needs_person')
    AND scope || key NOT IN (SELECT incident FROM outbox);
DROP TABLE outbox;
CREATE TABLE retries (endpoint TEXT PRIMARY KEY, attempts INTEGER NOT NULL, due_at TEXT NOT NULL);
CREATE TABLE mutes (session TEXT PRIMARY KEY, until TEXT)
"""


def _join_notices_to_incidents(database: sqlite3.Connection) -> None:
    """Make one row of an incident and its notice. The next sweep words each notification anew."""
    database.execute("ALTER TABLE incidents RENAME TO old_incidents")
    database.execute(
        """
        CREATE TABLE incidents (
            id INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, dry_run INTEGER NOT NULL,
            key TEXT NOT NULL, body TEXT NOT NULL, notification TEXT, ended_at TEXT,
            sent_to TEXT NOT NULL DEFAULT '', UNIQUE (scope, dry_run, key)
        )
        """
    )
    rows: dict[tuple[str, int, str], list[Any]] = {}
    query = "SELECT scope, key, occasion, event, body, written_at, ended_at, sent_to FROM notices"
    for scope, key, occasion, event, text, written_at, ended_at, sent_to in database.execute(query):
        # These events' occasions changed their meaning. Drop them, so that none is sent again.
        kind = event.removeprefix("session.")
        is_redefined = kind in ("crashed", "halted", "stuck", "unfinished", "finished")
        body = {"event": event, "subject": "", "urgency": "follow_up"}
        body["occasion"] = None if is_redefined else occasion
        summary = None
        if event == "summary":
            summary = json.dumps(load_json(text) | {"event": event, "written_at": written_at})
        rows[scope, 0, key] = [body, summary, ended_at, sent_to]
    for scope, dry_run, key, text in database.execute("SELECT * FROM old_incidents"):
        body = load_json(text)
        (notice, _, _, sent_to) = rows.get((scope, dry_run, key), [{}, "", "", ""])
        body["urgency"] = "alarm" if body.pop("needs_person") else "logged"
        body["occasion"] = notice.get("occasion")
        # Cut a failed call's output from the message, which `incident.cleared` would log again.
        body["opening"]["message"] = body["opening"]["message"].partition("; it keeps getting")[0]
        rows[scope, dry_run, key] = [body, None, None, sent_to]
    database.executemany(
        "INSERT INTO incidents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        [(*named, json.dumps(body), *rest) for named, (body, *rest) in rows.items()],
    )
    database.execute("DROP TABLE old_incidents")
    database.execute("DROP TABLE notices")


_INACTIVE_SESSIONS = """
CREATE TABLE inactive (
    root TEXT, session TEXT, signature INTEGER NOT NULL, silent_since REAL,
    PRIMARY KEY (root, session)
) WITHOUT ROWID
"""

_INTERFACES = """UPDATE processes SET kind = iif(kind = '"bg"', '"detached"', '"terminal"')"""

_TMUX_SERVERS = "ALTER TABLE processes ADD COLUMN tmux TEXT NOT NULL DEFAULT 'null'"

_PROGRAMS = """ALTER TABLE processes ADD COLUMN program TEXT NOT NULL DEFAULT '"claude"'"""

_DISMISSALS = """
CREATE TABLE dismissals (
    scope TEXT, key TEXT, occasion TEXT NOT NULL, at TEXT NOT NULL, PRIMARY KEY (scope, key)
)
"""

MIGRATIONS: list[Migration] = [
    _FIRST_TABLES,
    _key_by_scope,
    _WHAT_WAS_SEEN,
    _SESSIONS_AND_OUTBOX,
    _PROCESS_DETAILS,
    _name_changes,
    _LINES,
    _NOTICES,
    _join_notices_to_incidents,
    _INACTIVE_SESSIONS,
    _INTERFACES,
    _TMUX_SERVERS,
    _PROGRAMS,
    _DISMISSALS,
]
