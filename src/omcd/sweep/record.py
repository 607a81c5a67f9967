"""The cycle's last step: logging and storing what has opened and cleared."""

import sqlite3
from datetime import UTC, datetime

from omcd.base.redact import redact_all
from omcd.model.events import IncidentCleared
from omcd.model.incidents import Incident, occasion_of
from omcd.notify.messages import notification_for
from omcd.rules.case import BaseCase
from omcd.store.audit import Audit, EventLine, entry, event_of
from omcd.store.incidents import end_incidents, save_incident
from omcd.sweep.reconcile import Opening, Reconciled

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


def record(
    database: sqlite3.Connection, audit: Audit, case: BaseCase, changes: Reconciled, dry_run: bool
) -> None:
    """The log comes before the commit, so a crash can repeat an event but not lose one."""
    now = datetime.now(UTC)
    clearings = {
        key: _clearing(incident, dry_run)
        for key, incident in changes.cleared.items()
        if incident.urgency.is_logged
    }
    with database:
        end_incidents(database, case.scope, changes.cleared, dry_run, now)
        for key, opening in changes.opened.items():
            incident = _incident(case, opening, dry_run, now)
            save_incident(
                database,
                case.scope.key,
                key,
                incident,
                dry_run=dry_run,
                is_repeat=opening.is_repeat,
            )
            if key in clearings:
                audit.record(clearings.pop(key))
            if opening.is_logged:
                audit.record(incident.opening)
        for event in clearings.values():
            audit.record(event)


def _incident(case: BaseCase, opening: Opening, dry_run: bool, now: datetime) -> Incident:
    verdict, project = opening.verdict, case.project_path
    session = case.session_named(verdict.sessions[0]) if verdict.sessions else None
    return Incident(
        event=verdict.event,
        subject=verdict.subject,
        paths=tuple(filter(None, (verdict.path, *verdict.other_paths))),
        urgency=verdict.urgency,
        occasion=occasion_of(verdict),
        opened_at=now,
        opening=redact_all(event_of(verdict, project, dry_run=dry_run)),
        notification=notification_for(verdict, session, project, now) if opening.is_sent else None,
    )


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
