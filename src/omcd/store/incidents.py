"""Incidents: each is logged once when it opens and once when it clears, across restarts too."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from omcd.host.reading import is_within
from omcd.host.sqlite import load_record
from omcd.model.events import IncidentCleared, StateUnreadable
from omcd.model.facts import Obstacle
from omcd.model.stored import AwareTime, Stored
from omcd.model.subjects import Scope, SessionScope
from omcd.model.verdicts import Verdict
from omcd.redact import redact_all
from omcd.rules.decide import Assessment
from omcd.store.audit import Audit, EventLine, entry, event_of

_IDENTIFYING_FIELDS = (
    "account",
    "project",
    "session_id",
    "agent_id",
    "mode",
    "team",
    "task_id",
    "path",
)


class Incident(Stored, kw_only=True):
    event: str
    subject: str
    paths: tuple[str, ...]  # What must be readable before it can clear.
    needs_person: bool
    opened_at: AwareTime | None = None
    opening: EventLine  # Only ever logged and shown.


class News(NamedTuple):
    """How a look differs from the open incidents. Keys are those of `key_of`."""

    opened: Mapping[str, Verdict]
    changed: Mapping[str, Verdict]  # These were open, and have come to need a person, or ceased to.
    cleared: Mapping[str, Incident]


def key_of(verdict: Verdict) -> str:
    identity = json.dumps([verdict.event, verdict.subject, verdict.reason])
    return hashlib.sha256(identity.encode()).hexdigest()


def open_incidents(
    database: sqlite3.Connection, scope: Scope, dry_run: bool
) -> dict[str, Incident]:
    """A scope's open incidents. A dry run has its own, so that it silences no real one."""
    query = "SELECT key, body FROM incidents WHERE scope = ? AND dry_run = ?"
    rows = database.execute(query, (json.dumps(scope.key), dry_run))
    return {key: load_record(body, Incident) for key, body in rows}


def incidents_of_kind(database: sqlite3.Connection, event: str, but_for: Scope) -> list[Incident]:
    query = "SELECT body FROM incidents WHERE scope != ? AND NOT dry_run"
    rows = database.execute(query, (json.dumps(but_for.key),))
    return [each for (body,) in rows if (each := load_record(body, Incident)).event == event]


def is_told_already(database: sqlite3.Connection, verdict: Verdict) -> bool:
    """Whether it takes over from an incident of its session, which has had the message."""
    if verdict.stands_for is None:
        return False
    scope = SessionScope(verdict.stands_for.owner)
    known = open_incidents(database, scope, dry_run=False).values()
    return any(each.subject == verdict.stands_for and each.needs_person for each in known)


def compare(
    known: Mapping[str, Incident],
    holding: Iterable[Verdict],
    assessment: Assessment,
    untried: Iterable[Verdict] = (),
) -> News:
    """Compare a look with the open incidents. Only a successful look clears one."""
    current = {key_of(verdict): verdict for verdict in holding}
    cleared = {key: incident for key, incident in known.items() if key not in current}
    if cleared:
        case, decision = assessment
        undecided: set[str] = {*decision.undecided, *(verdict.subject for verdict in untried)}
        unjudged = {event for failure in decision.failures for event in failure.events}
        cleared = {
            key: incident
            for key, incident in cleared.items()
            if incident.event not in unjudged
            and undecided.isdisjoint((incident.subject, *incident.paths))
            and not any(_hides(obstacle, incident) for obstacle in case.obstacles)
        }
    return News(
        opened={key: verdict for key, verdict in current.items() if key not in known},
        changed={
            key: verdict
            for key, verdict in current.items()
            if key in known and verdict.alarms != known[key].needs_person
        },
        cleared=cleared,
    )


def _hides(obstacle: Obstacle, incident: Incident) -> bool:
    if incident.event == StateUnreadable.event().name and incident.subject == obstacle.path:
        return obstacle.may_be_mid_write
    return obstacle.hides_all and any(
        is_within(path, obstacle.path) or is_within(obstacle.path, path) for path in incident.paths
    )


def record(
    database: sqlite3.Connection,
    audit: Audit,
    scope: Scope,
    project: str | None,
    news: News,
    dry_run: bool,
) -> None:
    """Log and store the news. The caller commits: a crash can repeat an event, but not lose one."""
    scope_key = json.dumps(scope.key)
    for key, verdict in {**news.opened, **news.changed}.items():
        event = event_of(verdict, project, dry_run=dry_run)
        incident = Incident(
            event=verdict.event,
            subject=verdict.subject,
            paths=tuple(filter(None, (verdict.path, *verdict.other_paths))),
            needs_person=verdict.alarms,
            opened_at=datetime.now(UTC),
            opening=redact_all(event),
        )
        row = (scope_key, dry_run, key, incident.to_json())
        database.execute("REPLACE INTO incidents VALUES (?, ?, ?, ?)", row)
        if key in news.opened or verdict.alarms:
            audit.record(event)
    for key, incident in news.cleared.items():
        delete = "DELETE FROM incidents WHERE scope = ? AND dry_run = ? AND key = ?"
        database.execute(delete, (scope_key, dry_run, key))
        audit.record(_clearing(incident, dry_run))


def _clearing(incident: Incident, dry_run: bool) -> EventLine:
    opening = incident.opening
    return entry(
        "info",
        IncidentCleared,
        f"no longer holds: {opening['message']}",
        reason=opening["reason"],
        incident=incident.event,
        **{field: opening.get(field) for field in _IDENTIFYING_FIELDS},
        dry_run=dry_run,
    )
