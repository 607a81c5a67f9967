"""Faults in how OMC or omcd is set up."""

from collections.abc import Iterator

from omcd.base.wording import count, shell, span
from omcd.model.events import NotifyFailed, StateMisplaced
from omcd.model.subjects import Subject
from omcd.model.verdicts import Urgency, Verdict
from omcd.rules.context import MachineContext, Rule


def _misplaced_modes(ctx: MachineContext) -> Iterator[Verdict]:
    """Mode files that lie in Claude Code's own folder, and not in a project."""
    for file in ctx.machine.misplaced_modes:
        yield Verdict(
            reason=StateMisplaced.CLAUDE_FOLDER,
            subject=Subject.file(file.path),
            message=f"{file.path} is mode state, which belongs in a worktree's .omc/state",
            path=file.path,
            since=file.modified_at,
            advice="move it away, so that no session takes it for its own",
            command=shell("mv", "-i", file.path, f"{file.path}.off"),
        )


def _failed_notifications(ctx: MachineContext) -> Iterator[Verdict]:
    """Endpoints that are failing. These are only shown, since the notifier logs each failure."""
    for position, since, reason, waiting in ctx.machine.failing_endpoints:
        backlog = f", and has {count(waiting, 'message')} still to take" if waiting else ""
        yield Verdict(
            reason=reason,
            subject=Subject.trouble("notify_urls", str(position)),
            message=(
                f"entry {position} of notify_urls has failed for {span(ctx.now - since)}{backlog}"
            ),
            advice="check its URL and its service, then send a test",
            command="omcd notify test",
            urgency=Urgency.SHOWN,
        )


RULES = [
    Rule("misplaced_modes", (StateMisplaced,), _misplaced_modes),
    Rule("failed_notifications", (NotifyFailed,), _failed_notifications),
]
