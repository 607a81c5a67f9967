"""Edits to a mode's or an agent's entry in OMC's state, as data that can be stored and undone."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from typing import Any

from msgspec import field

from omcd.base.wording import iso
from omcd.host.reading import read_object_or_empty
from omcd.host.values import as_id, as_int, as_list, as_time
from omcd.model.facts import Agent, Mode, Record
from omcd.model.stored import Stored

Document = dict[str, Any]


class Edit(Stored):
    """A change to some fields of one entry. A key that is in `new` but not in `old` was absent."""

    path: str
    # Fields that tell this entry from a later one in the same place, such as its start time.
    identity: Document
    old: Document
    new: Document
    # For an agent, the file's counter that the edit raises by one, such as "total_failed".
    total: str | None = None
    old_totals: Document = field(default_factory=dict)


class Records:
    """Applies and reverts edits. Agents are indexed by id, since one file may hold thousands."""

    def __init__(self, document_at: Callable[[str], Document]) -> None:
        self._document_at = cache(document_at)
        self._agents: dict[str, dict[str | None, list[Document]]] = {}

    def _find(self, edit: Edit, values: Record) -> Document | None:
        """The entry that an edit is about, if its edited fields now hold `values`."""
        wanted = edit.identity | {key: values.get(key) for key in edit.new}
        for record in self._candidates(edit):
            if all(record.get(key) == value for key, value in wanted.items()):
                return record
        return None

    def _candidates(self, edit: Edit) -> list[Document]:
        document = self._document_at(edit.path)
        if not edit.total:
            return [document]
        if edit.path not in self._agents:
            agents = self._agents[edit.path] = defaultdict(list)
            for record in as_list(document.get("agents")):
                if isinstance(record, dict):
                    agents[as_id(record.get("agent_id"))].append(record)
        return self._agents[edit.path][as_id(edit.identity["agent_id"])]

    def is_applied(self, edit: Edit) -> bool:
        return self._find(edit, edit.new) is not None

    def is_reverted(self, edit: Edit) -> bool:
        return self._find(edit, edit.old) is not None

    def apply(self, edit: Edit, expected: Record | None) -> bool:
        """Make an edit and return True, unless its entry has changed or differs from `expected`."""
        document, record = self._document_at(edit.path), self._find(edit, edit.old)
        if record is None or (expected is not None and record != expected):
            return False
        record.update(edit.new)
        if edit.total:
            document[edit.total] = (as_int(document.get(edit.total)) or 0) + 1
        return True

    def revert(self, edit: Edit) -> bool:
        document, record = self._document_at(edit.path), self._find(edit, edit.new)
        if record is None:
            return False
        _restore(record, edit.new, edit.old)
        if edit.total:
            # Hooks may have raised the total since, so it is lowered, not reset.
            document[edit.total] = max(0, (as_int(document.get(edit.total)) or 0) - 1)
            if document[edit.total] == (as_int(edit.old_totals.get(edit.total)) or 0):
                _restore(document, {edit.total: None}, edit.old_totals)
        return True


def records_on_disk(size_limit: int) -> Records:
    return Records(partial(read_object_or_empty, limit=size_limit))


def _restore(record: Document, keys: Record, old: Record) -> None:
    for key in keys:
        if key in old:
            record[key] = old[key]
        else:
            del record[key]


def _pick(record: Record, *keys: str) -> Document:
    return {key: record[key] for key in keys if key in record}


def closure(agent: Agent, status: str, reason: str, document: Document, now: datetime) -> Edit:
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
    return Edit(
        path=agent.path,
        identity=identity,
        old=_pick(agent.record, *new),
        new=new,
        total=total,
        old_totals=_pick(document, total),
    )


def deactivation(mode: Mode) -> Edit:
    identity = _pick(mode.record, "started_at", "startedAt", "session_id")
    return Edit(path=mode.path, identity=identity, old={"active": True}, new={"active": False})
