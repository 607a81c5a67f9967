"""Edits to the fields of a record, described so that they can be journaled and reverted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from omcd.host.values import as_id, as_int, as_list, as_record, as_time
from omcd.model.facts import Agent, Mode, Record
from omcd.wording import iso

Document = dict[str, Any]


@dataclass(frozen=True)
class Edit:
    """A key of `new` that `old` lacks was absent. This is also the journal's format."""

    path: str
    identity: Record  # Fields that tell this record from a later one in its place.
    old: Record
    new: Record
    total: str | None = None  # The total that goes up by one. Only agents have one.
    old_totals: Record = field(default_factory=dict)

    def is_applied(self, document: Document) -> bool:
        return self._find(self._records(document), self.new) is not None

    def is_reverted(self, document: Document) -> bool:
        return self._find(self._records(document), self.old) is not None

    def apply(self, document: Document, among: Iterable[Any], expected: Record | None) -> bool:
        record = self._find(among, self.old)
        if record is None or (expected is not None and record != expected):
            return False
        record.update(self.new)
        if self.total:
            document[self.total] = (as_int(document.get(self.total)) or 0) + 1
        return True

    def revert(self, document: Document) -> bool:
        record = self._find(self._records(document), self.new)
        if record is None:
            return False
        _restore(record, self.new, self.old)
        if self.total:
            # Hooks may have raised the total since, so it is lowered, not reset.
            document[self.total] = max(0, (as_int(document.get(self.total)) or 0) - 1)
            if document[self.total] == (as_int(self.old_totals.get(self.total)) or 0):
                _restore(document, {self.total: None}, self.old_totals)
        return True

    def _records(self, document: Document) -> list[Any]:
        return as_list(document.get("agents")) if self.total else [document]

    def _find(self, records: Iterable[Any], values: Record) -> Document | None:
        for record in records:
            if (
                isinstance(record, dict)
                and all(record.get(key) == value for key, value in self.identity.items())
                and all(record.get(key) == values.get(key) for key in self.new)
            ):
                return record
        return None


def apply_all(
    edits: Iterable[tuple[Edit, Record | None]], documents: Mapping[str, Document]
) -> bool:
    """Make each edit, unless some record is no longer the one that is expected beside it."""
    agents = defaultdict(list)
    for path, document in documents.items():
        for record in as_list(document.get("agents")):
            agents[path, as_id(as_record(record).get("agent_id"))].append(record)
    for edit, expected in edits:
        document = documents[edit.path]
        among = agents[edit.path, as_id(edit.identity["agent_id"])] if edit.total else [document]
        if not edit.apply(document, among, expected):
            return False
    return True


def _restore(record: Document, keys: Record, old: Record) -> None:
    for key in keys:
        if key in old:
            record[key] = old[key]
        else:
            del record[key]


def _pick(record: Record, *keys: str) -> Record:
    return {key: record[key] for key in keys if key in record}


def closing(agent: Agent, status: str, reason: str, document: Document, now: datetime) -> Edit:
    started = min(as_time(agent.record.get("started_at")) or agent.last_activity or now, now)
    new = {
        "status": status,
        # Without a newer time, a hook that merges an older snapshot would reopen the agent.
        "completed_at": iso(now),
        "duration_ms": int((now - started).total_seconds() * 1000),
        "output_summary": f"Closed by omcd: {reason}",
    }
    total = f"total_{status}"
    identity = _pick(agent.record, "agent_id", "started_at")
    return Edit(agent.path, identity, _pick(agent.record, *new), new, total, _pick(document, total))


def deactivation(mode: Mode) -> Edit:
    identity = _pick(mode.record, "started_at", "startedAt", "session_id")
    return Edit(mode.path, identity, {"active": True}, {"active": False})
