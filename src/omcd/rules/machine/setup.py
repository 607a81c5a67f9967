"""Faults in how OMC or omcd is set up."""

from collections.abc import Iterator

from omcd.base.wording import count, shell, span
from omcd.model.events import NotifyFailed, StateMisplaced
from omcd.model.subjects import Subject
from omcd.model.verdicts import Urgency, Verdict
from omcd.rules.context import MachineContext, Rule


def _misplaced_modes(ctx: MachineContext) -> Iterator[Verdict]:
    """Mode state in Claude Code's own folder."""
    for file in ctx.machine.misplaced_modes:
        yield Verdict(
            reason=StateMisplaced.CLAUDE_FOLDER,
            subject=Subject.file(file.path),
            message=f"{file.path} is mode state, which belongs in a worktree's .omc/state",
            path=file.path,
            since=file.modified_at,
            command=shell("mv", "-i", file.path, f"{file.path}.off"),
        )


def _failed_notifications(ctx: MachineContext) -> Iterator[Verdict]:
    """Endpoints that do not take their messages. The notifier logs this itself."""
    for position, since, reason, waiting in ctx.machine.failing_endpoints:
        backlog = f", and has {count(waiting, 'message')} still to take" if waiting else ""
        yield Verdict(
            reason=reason,
            subject=Subject.trouble("notify_urls", str(position)),
            message=(
                f"entry {position} of notify_urls has failed for {span(ctx.now - since)}{backlog}"
            ),
            path="",
            command="omcd notify test",
            urgency=Urgency.SHOWN,
        )


RULES = [
    Rule("misplaced_modes", (StateMisplaced,), _misplaced_modes),
    Rule("failed_notifications", (NotifyFailed,), _failed_notifications),
]
