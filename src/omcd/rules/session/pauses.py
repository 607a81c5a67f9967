"""Sessions that are paused, and those that `pause_on` says should be."""

from collections.abc import Iterable, Iterator

from omcd.base.wording import shell, short, span
from omcd.model.events import (
    BrakeFailed,
    BudgetExceeded,
    Level,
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
    if process and process.failed_pause:
        since = span(ctx.now - process.failed_pause.at)
        yield ctx.verdict(
            "brake",
            BrakeFailed.NOT_HOLDING,
            f"was paused {since} ago, and is still making calls: the brake's hook does not "
            "run in it",
            {"pid": process.pid},
            level="error",
            advice=f"press Esc {ctx.where}, and see omcd doctor",
        )
    elif process and process.pause:
        yield _paused(ctx, process, process.pause)
    elif process and process.may_be_busy and ctx.settings.pause_on and not ctx.session.stopped_at:
        causes = {
            subject: reason for subject, reason in _causes(ctx) if reason in ctx.settings.pause_on
        }
        due = [reason for subject, reason in causes.items() if not _is_spared(ctx, subject, reason)]
        if due:
            yield braking(ctx, process, due[0], f"is to be held, as {_CAUSES[due[0]]}", causes)


def _paused(ctx: SessionContext, process: Process, pause: Pause) -> Verdict:
    lasted, cause = span(ctx.now - pause.at), _CAUSES[pause.reason]
    story = f"has been paused for {lasted}, as {cause}"
    if pause.held_at is None:
        story = f"was asked {lasted} ago to pause, as {cause}; the hook has not held it yet"
    if ctx.session.was_stopped:
        story += "; the brake had to end its turn, so it will need a prompt"
    command = shell("omcd", "unpause", short(ctx.session.id))
    fields = {"pid": process.pid, "held": pause.held_at is not None}
    headline = None if pause.held_at else "is being paused"
    return ctx.verdict(
        KIND,
        pause.reason,
        story,
        fields,
        command=command,
        # Whoever asked for a pause knows of it.
        urgency=Urgency.SHOWN if pause.reason is SessionPaused.REQUESTED else Urgency.FOLLOW_UP,
        occasion=pause.at,
        headline=headline,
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
    level: Level = "info" if reason == "requested" else "warning"
    return ctx.verdict(KIND, reason, story, fields, change=change, level=level, command=None)


def _causes(ctx: SessionContext) -> Iterator[tuple[Subject, SessionPaused]]:
    # Trouble is quiet while `tell_on` is trying to end it.
    for found in (each for each in ctx.found if each.urgency is not Urgency.QUIET):
        if (
            isinstance(found.reason, SessionRunaway | BudgetExceeded)
            and found.reason.value in _CAUSES
        ):
            yield found.subject, SessionPaused(found.reason.value)
    today = ctx.facts.spent_today
    if today and 0 < ctx.settings.daily_budget < today.usd:
        yield Subject.daily_budget(ctx.now), SessionPaused.DAILY
    for quota in ctx.facts.quotas:
        is_own_week = quota.window == "seven_day" and quota.account == ctx.account.folder
        if is_own_week and quota.used_percent >= ctx.settings.quota_pause_percent:
            yield Subject.trouble("quota", str(quota.resets_at.date())), SessionPaused.SEVEN_DAY


def _is_spared(ctx: SessionContext, subject: Subject, reason: SessionPaused) -> bool:
    """Whether an unpause has accepted this: a budget for good, a runaway for its window."""
    undo_grace = ctx.memory.undo_graces.get(subject)
    is_budget = reason in (SessionPaused.SESSION, SessionPaused.DAILY)
    lasts = ctx.settings.budget_window if is_budget else ctx.settings.runaway_window
    lasts = WEEK if reason is SessionPaused.SEVEN_DAY else lasts
    return undo_grace is not None and not ctx.is_over(undo_grace.at, lasts)


RULES = [Rule("pauses", (SessionPaused, BrakeFailed), _judge, follows=2)]
