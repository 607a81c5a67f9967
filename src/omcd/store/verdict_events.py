"""Turns verdicts into audit events."""

from omcd.model.verdicts import Verdict
from omcd.store.audit import EventLine, entry


def event_of(
    verdict: Verdict, project: str | None, *, dry_run: bool, action_id: str | None = None
) -> EventLine:
    message = f"{verdict.message}; {verdict.advice}" if verdict.advice else verdict.message
    if verdict.change:
        planned, done = verdict.change.remedy
        message += f"; would {planned}" if dry_run else f"; {done}"
    return entry(
        verdict.level,
        verdict.reason,
        message,
        account=verdict.account,
        project=project,
        **verdict.fields,
        path=verdict.path or None,
        action_id=action_id,
        command=verdict.command,
        dry_run=dry_run,
    )
