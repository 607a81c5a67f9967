"""Turns verdicts into audit events."""

from typing import assert_never

from omcd.model.verdicts import Brake, Change, Close, Deactivate, Quarantine, Verdict
from omcd.store.audit import EventLine, entry
from omcd.wording import count, undo_command


def remedy(change: Change) -> tuple[str, str]:
    """What a change does, as "omcd will ..." and as "omcd has ..." would go on."""
    match change:
        case Close():
            return "close its record", "closed its record"
        case Deactivate(cancel_for=None):
            return "expire it", "expired it"
        case Deactivate():
            return "stop it", "stopped it"
        case Quarantine(files):
            moved = f"{count(len(files), 'file')} to quarantine"
            return f"move {moved}", f"moved {moved}"
        case Brake():
            return "put the brake on", "put the brake on"
        case _:
            assert_never(change)


def event_of(
    verdict: Verdict, project: str | None, *, dry_run: bool, action_id: str | None = None
) -> EventLine:
    message = f"{verdict.message}; {verdict.advice}" if verdict.advice else verdict.message
    if verdict.change:
        planned, done = remedy(verdict.change)
        message += f"; would {planned}" if dry_run else f"; {done}"
    return entry(
        verdict.level,
        verdict.reason,
        message,
        project=project,
        **verdict.fields,
        path=verdict.path or None,
        action_id=action_id,
        command=undo_command(action_id) if action_id else verdict.command,
        dry_run=dry_run,
    )
