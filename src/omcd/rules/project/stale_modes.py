"""Expires the modes and swarms of sessions that are gone, and reports those of idle sessions."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from omcd.base.wording import span
from omcd.model.events import ModeExpired, ModeStale, Reason, intervention
from omcd.model.facts import Liveness, Mode, Phase, Probe, Process, ProcessStatus, latest
from omcd.model.subjects import Subject
from omcd.model.verdicts import Deactivate, Quarantine, Skipped, Urgency, Verdict
from omcd.rules.context import MAY_BE_USED_UNSEEN, Conclusion, ProjectContext, Rule, cannot_tell
from omcd.rules.linked_modes import describe, suggested_command
from omcd.rules.panes import where
from omcd.rules.phases import stage_of


def _judge_all(ctx: ProjectContext) -> Iterator[Conclusion]:
    return (_judge(ctx, mode) for mode in ctx.project.modes)


def _judge(ctx: ProjectContext, mode: Mode) -> Conclusion:
    settings, signs = ctx.settings, ctx.signs_of(mode)
    liveness = ctx.liveness(mode.owner)
    if liveness is Liveness.UNKNOWN or not signs:
        return cannot_tell(mode.subject)
    last = max(signs).at
    owner = ctx.session_named(mode.owner)
    ended_at = owner.ended_at if owner and liveness is Liveness.ENDED else None
    if ended_at and ctx.is_over(ended_at, settings.session_end_delay):
        story = f"outlived its session by {span(ctx.now - ended_at)}"
        return _verdict(ctx, mode, ModeExpired.SESSION_ENDED, story)
    if too_fresh := ctx.not_yet(mode.subject, last, settings.stale_marker_threshold):
        return too_fresh
    if ctx.unknown_processes_of(mode.owner):
        return Skipped(mode.subject, MAY_BE_USED_UNSEEN)
    mode_users = ctx.mode_users(mode, last)
    live = [process for process in mode_users if process.probe is Probe.RUNNING]
    if live or liveness is Liveness.ALIVE:
        return _judge_live(ctx, mode, last, live)
    # A user may kill a stalled session in order to resume it, so keep its mode on for a while.
    last_seen = latest(*(process.last_seen for process in mode_users))
    if last_seen and not ctx.is_over(last_seen, settings.stale_marker_threshold):
        return Skipped(mode.subject, f"its process was alive {span(ctx.now - last_seen)} ago")
    story = f"was silent for {span(ctx.now - last)}"
    return _verdict(ctx, mode, ModeExpired.TIMEOUT, story, intervention=intervention(True))


def _judge_live(ctx: ProjectContext, mode: Mode, last: datetime, live: list[Process]) -> Conclusion:
    """Judge a silent mode whose session is alive. It may be reported, but never expires."""
    if mode.is_copy:
        return Skipped(mode.subject, "a session in another folder may be using this copy")
    sessions = filter(None, (ctx.session_named(process.session_id) for process in live))
    threshold = ctx.settings.stale_marker_threshold
    if any(session.signs and not ctx.is_silent(session, threshold) for session in sessions):
        return Skipped(mode.subject, "a session that may be using it is active")
    if any(_has_known_cause(ctx, process) for process in live):
        return Skipped(mode.subject, "its session is not idle, or has trouble of its own")
    story = f"is still on, but its run has stopped: nothing has happened for {span(ctx.now - last)}"
    process = next(iter(live), None)
    return replace(
        _verdict(ctx, mode, ModeStale.IDLE, story),
        advice=f"type a prompt {where(process)} to let it go on, or end the mode",
        stands_for=Subject.trouble(process.session_id, "unfinished") if process else None,
    )


def _has_known_cause(ctx: ProjectContext, process: Process) -> bool:
    """Whether the session rules explain the silence. They miss a hang if there is no transcript."""
    session = ctx.project.sessions[process.session_id]
    phase = stage_of(ctx, session).phase
    is_busy = process.status is ProcessStatus.BUSY and not process.pause
    is_unjudged = is_busy and session.main is None
    return phase is not Phase.ENDED and not is_unjudged


def _verdict(
    ctx: ProjectContext, mode: Mode, reason: Reason, story: str, **more: object
) -> Verdict:
    signs, expires = ctx.signs_of(mode), isinstance(reason, ModeExpired)
    last = max(signs).at
    silent_seconds = int((ctx.now - last).total_seconds())
    fields = {"session_id": mode.owner, "mode": mode.name, "silent_seconds": silent_seconds}
    change = Quarantine(mode.swarm_files) if mode.swarm_files else Deactivate((mode,))
    return Verdict(
        reason=reason,
        subject=mode.subject,
        message=f"{describe(mode)} {story}",
        path=mode.path,
        fields=fields | more,
        urgency=Urgency.LOGGED if expires else Urgency.ALARM,
        target=mode.name,
        sessions=(mode.owner,) if mode.owner else (),
        since=last,
        signs=signs,
        change=change if expires else None,
        command=None if expires else suggested_command(mode),
        rests_on_silence=True,
    )


RULES = [Rule("modes", (ModeStale, ModeExpired), _judge_all, heeds_undo=True)]
