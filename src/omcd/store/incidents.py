"""Incidents: each is logged once when it opens and once when it clears, across restarts too."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from omcd.host.reading import is_within
from omcd.model.events import Event
from omcd.model.facts import Location, Obstacle, Project
from omcd.model.verdicts import Decision, Verdict
from omcd.redact import redact
from omcd.store.audit import Audit, EventLine, entry
from omcd.store.database import decode
from omcd.store.memory import rows_of
from omcd.store.verdict_events import event_of

_IDENTIFYING_FIELDS = ("project", "session_id", "agent_id", "mode", "team", "task_id", "path")


class Incident(NamedTuple):
    subject: str
    opening: EventLine


class Changes(NamedTuple):
    opened: Mapping[str, Verdict]
    cleared: Mapping[str, Incident]


def key_of(verdict: Verdict) -> str:
    identity = json.dumps([verdict.event, verdict.subject, verdict.reason])
    return hashlib.sha256(identity.encode()).hexdigest()


def open_incidents(
    database: sqlite3.Connection, roots: Collection[str], dry_run: bool
) -> dict[str, dict[str, Incident]]:
    """A dry run has incidents of its own, so that it never silences a real one."""
    found: dict[str, dict[str, Incident]] = defaultdict(dict)
    query = "SELECT root, key, body FROM incidents WHERE {} AND dry_run = ?"
    for root, key, body in rows_of(database, query, roots, dry_run):
        found[root][key] = Incident(**decode(body))
    return found


def compare(
    known: Mapping[str, Incident], holding: Sequence[Verdict], project: Project, decision: Decision
) -> Changes:
    current = {key_of(verdict): verdict for verdict in holding}
    return Changes(
        opened={key: verdict for key, verdict in current.items() if key not in known},
        cleared={
            key: incident
            for key, incident in known.items()
            if key not in current and _was_seen(incident, project, decision)
        },
    )


def _was_seen(incident: Incident, project: Project, decision: Decision) -> bool:
    """Only a successful look clears an incident, never a hold or a failed read."""
    opening = incident.opening
    if not decision.undecided.isdisjoint((incident.subject, opening["path"])):
        return False
    return not any(_hides(obstacle, opening) for obstacle in project.obstacles)


def _hides(obstacle: Obstacle, opening: EventLine) -> bool:
    if opening["event"] == Event.STATE_UNREADABLE and opening["path"] == obstacle.path:
        return obstacle.may_be_mid_write
    return obstacle.hides_all and any(
        is_within(path, obstacle.path) or ("team" in opening and is_within(obstacle.path, path))
        for path in opening.get("paths", [opening["path"]])
    )


def record(
    database: sqlite3.Connection, audit: Audit, location: Location, changes: Changes, dry_run: bool
) -> list[EventLine]:
    """Log and store the changes, and return the new events that need a person."""
    root, urgent = json.dumps(location.root), []
    # The rows are committed last: a crash can repeat an event, but never lose one.
    with database:
        for key, verdict in changes.opened.items():
            event = event_of(verdict, location, dry_run=dry_run)
            body = json.dumps(Incident(redact(verdict.subject), event)._asdict())
            database.execute(
                "REPLACE INTO incidents VALUES (?, ?, ?, ?)", (root, dry_run, key, body)
            )
            audit.record(event)
            if verdict.needs_user and not verdict.debris:
                urgent.append(event)
        for key, incident in changes.cleared.items():
            database.execute(
                "DELETE FROM incidents WHERE root = ? AND dry_run = ? AND key = ?",
                (root, dry_run, key),
            )
            audit.record(_clearing(incident.opening))
    return urgent


def _clearing(opening: EventLine) -> EventLine:
    return entry(
        "info",
        Event.INCIDENT_CLEARED,
        f"no longer holds: {opening['message']}",
        opening["reason"],
        incident=opening["event"],
        **{field: opening.get(field) for field in _IDENTIFYING_FIELDS},
        dry_run=opening["dry_run"],
    )
