"""Turns verdicts into audit events."""

from omcd.model.facts import Location
from omcd.model.verdicts import Change, Close, Deactivate, Verdict
from omcd.store.audit import EventLine, entry
from omcd.wording import count


def remedy(change: Change) -> tuple[str, str]:
    """What a change does, as "omcd will ..." and as "omcd has ..." would go on."""
    if isinstance(change, Close):
        return "close its record", "closed its record"
    if isinstance(change, Deactivate):
        return ("stop it", "stopped it") if change.cancel_for else ("expire it", "expired it")
    files = f"{count(len(change.files), 'file')} to quarantine"
    return f"move {files}", f"moved {files}"


def undo_command(action_id: str) -> str:
    return f"omcd undo {action_id}"


def event_of(
    verdict: Verdict, location: Location, *, dry_run: bool, action_id: str | None = None
) -> EventLine:
    message = verdict.message
    if verdict.change:
        planned, done = remedy(verdict.change)
        message += f"; would {planned}" if dry_run else f"; {done}"
    return entry(
        verdict.level,
        verdict.event,
        message,
        verdict.reason,
        project=location.path or None,
        **verdict.fields,
        path=verdict.path,
        action_id=action_id,
        command=undo_command(action_id) if action_id else verdict.command,
        dry_run=dry_run,
    )
