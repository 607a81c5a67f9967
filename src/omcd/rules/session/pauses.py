"""Sessions that are paused, and those that `pause_on` says should be."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

from omcd.base.wording import dollars, shell, short, span
from omcd.model.events import (
    BrakeFailed,
    BudgetExceeded,
    SessionPaused,
    SessionRunaway,
    SessionStopped,
)
from omcd.model.facts import WEEK, Pause, Process
from omcd.model.subjects import Subject
from omcd.model.verdicts import Brake, Urgency, Verdict
from omcd.rules.context import Rule
from omcd.rules.session_context import SessionContext

KIND = "pause"
# How long the notification of a pause waits for the hook to confirm that it holds the session.
RECEIPT_WAIT = timedelta(minutes=1)
_CAUSES = {
    SessionPaused.REQUESTED: "you asked for it",
    SessionPaused.REPEATING: "it repeats itself",
    SessionPaused.FAN_OUT: "it starts too many agents",
    SessionPaused.SPEND_RATE: "it spends too fast",
    SessionPaused.SESSION: "it is over its budget",
    SessionPaused.DAILY: "the day's budget is used up",
    SessionPaused.SEVEN_DAY: "the week's quota is nearly used up",
}


def _judge(ctx: SessionContext) -> Iterator[Verdict]:
    process = None if ctx.account.why_read_only else ctx.process
    if process is None:
        return
    if process.failed_pause:
        since = span(ctx.now - process.failed_pause.at)
        likely = ctx.account.why_hook_fails
        step = f"{likely.fix}, since {likely.cause}" if likely else "see omcd doctor"
        yield ctx.verdict(
            "brake",
            BrakeFailed.NOT_HOLDING,
            f"was paused {since} ago, and is still making calls: the brake's hook does not "
            "run in it",
            {"pid": process.pid},
            level="error",
            advice=f"press Esc {ctx.where}, and {step}",
        )
    elif process.pause:
        paused = _paused(ctx, process, process.pause)
        yield paused
        if paused.awaits_receipt:
            yield from (replace(cause, awaits_receipt=True) for cause in _own_causes(ctx))
    elif process.may_be_busy and ctx.settings.pause_on and not ctx.session.stopped_at:
        yield from _pause_if_due(ctx, process)


def _pause_if_due(ctx: SessionContext, process: Process) -> Iterator[Verdict]:
    causes = {
        subject: reason for subject, reason in _causes(ctx) if reason in ctx.settings.pause_on
    }
    due = [reason for subject, reason in causes.items() if not _is_spared(ctx, subject, reason)]
    if not due:
        return
    yield braking(ctx, process, due[0], f"is to be held, as {_CAUSES[due[0]]}", causes)
    # A cause that has an incident was found by an earlier sweep, whose pause must have failed.
    # Then no receipt will come, so only a new cause waits.
    new_causes = (each for each in _own_causes(ctx) if each.subject not in ctx.memory.logged)
    yield from (replace(cause, awaits_receipt=True) for cause in new_causes)


def _paused(ctx: SessionContext, process: Process, pause: Pause) -> Verdict:
    lasted, cause = span(ctx.now - pause.at), _CAUSES[pause.reason]
    if pause.held_at:
        story = f"has been paused for {lasted}, as {cause}"
        advice = "it is held until you unpause it"
    else:
        story = f"was asked {lasted} ago to pause, as {cause}; the hook has not held it yet"
        advice = f"if it must not wait for its next call, press Esc {ctx.where}"
    if ctx.session.was_stopped:
        story += "; the brake had to end its turn, so it will need a prompt"
    if ctx.facts.spend and (cost := ctx.facts.spend.whole).tokens:
        story += f"; it has cost {dollars(cost.usd, cost.is_estimated)} at list prices"
    # A person who asked for the pause needs no notification of it.
    is_requested = pause.reason is SessionPaused.REQUESTED
    return ctx.verdict(
        KIND,
        pause.reason,
        story,
        {"pid": process.pid, "held": pause.held_at is not None},
        command=shell("omcd", "unpause", short(ctx.session.id)),
        advice=advice,
        urgency=Urgency.SHOWN if is_requested else Urgency.FOLLOW_UP,
        occasion=pause.at,
        headline=None if pause.held_at else "is being paused",
        awaits_receipt=not (is_requested or pause.held_at or ctx.is_over(pause.at, RECEIPT_WAIT)),
    )


def braking(
    ctx: SessionContext,
    process: Process,
    reason: SessionPaused | SessionStopped,
    story: str,
    causes: Iterable[Subject] = (),
) -> Verdict:
    change = Brake(process, ctx.account, (ctx.subject(KIND), *causes), ctx.session.transcript)
    fields = {"pid": process.pid, "held": False if isinstance(reason, SessionPaused) else None}
    level = "info" if reason == "requested" else "warning"
    return ctx.verdict(KIND, reason, story, fields, change=change, level=level, command=None)


def _own_causes(ctx: SessionContext) -> list[Verdict]:
    """The session's troubles that can cause a pause, but for any that `tell_on` is working on."""
    return [
        found
        for found in ctx.found
        if isinstance(found.reason, SessionRunaway | BudgetExceeded)
        and found.reason.value in _CAUSES
        and found.urgency is not Urgency.QUIET
    ]


def _causes(ctx: SessionContext) -> Iterator[tuple[Subject, SessionPaused]]:
    """Every reason to pause the session, whether or not `pause_on` names it."""
    for found in _own_causes(ctx):
        yield found.subject, SessionPaused(found.reason.value)
    today = ctx.facts.spent_today
    if today and 0 < ctx.settings.daily_budget < today.usd:
        yield Subject.daily_budget(ctx.now), SessionPaused.DAILY
    for quota in ctx.facts.quotas:
        is_own_week = quota.window == "seven_day" and quota.account == ctx.account.folder
        if is_own_week and quota.used_percent >= ctx.settings.quota_pause_percent:
            yield Subject.trouble("quota", str(quota.resets_at.date())), SessionPaused.SEVEN_DAY


def _is_spared(ctx: SessionContext, subject: Subject, reason: SessionPaused) -> bool:
    """Whether the user has unpaused the session for this cause, within the cause's own window."""
    undo_grace = ctx.memory.undo_graces.get(subject)
    is_budget = reason in (SessionPaused.SESSION, SessionPaused.DAILY)
    lasts = ctx.settings.budget_window if is_budget else ctx.settings.runaway_window
    lasts = WEEK if reason is SessionPaused.SEVEN_DAY else lasts
    return undo_grace is not None and not ctx.is_over(undo_grace.at, lasts)


RULES = [Rule("pauses", (SessionPaused, BrakeFailed), _judge, follows=2)]
