"""Every event that any test brings about is checked against the catalogue."""

from omcd.model.events import CATALOGUE, IncidentCleared

COMMON_FIELDS = {
    *("timestamp", "level", "event", "format", "message", "reason"),
    *("account", "program", "project", "session_id", "path", "action_id", "command", "dry_run"),
}

_REASONS_OF = {event.name: reasons for reasons, event in CATALOGUE.items()}


def assert_in_catalogue(line):
    reasons = _REASONS_OF[line["event"]]
    assert line.keys() - COMMON_FIELDS - set(reasons.event().fields) == set(), line
    if reasons is IncidentCleared:
        reasons = _REASONS_OF[line["incident"]]
    assert line.get("reason") in (list(reasons) or [None]), line
