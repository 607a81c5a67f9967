"""Sessions whose turn an API error has ended. The registry shows them only as idle."""

from collections.abc import Iterator
from dataclasses import replace

from omcd.base.wording import clock_time, iso, span
from omcd.model.events import SessionHalted
from omcd.model.facts import Phase
from omcd.model.verdicts import Skipped, Urgency, Verdict
from omcd.rules.context import Conclusion, Rule, cannot_tell
from omcd.rules.failed_jobs import as_failed_job
from omcd.rules.phases import first_due, timers_of
from omcd.rules.session_context import RESUMING, SessionContext
from omcd.transcripts.thread import Thread
from omcd.transcripts.turn import Halt

_KIND = "halt"


def _judge(ctx: SessionContext) -> Iterator[Conclusion]:
    main, phase, subject = ctx.session.main, ctx.stage.phase, ctx.subject(_KIND)
    if phase is Phase.UNKNOWN or (ctx.process and (main is None or phase is Phase.PAUSED)):
        yield cannot_tell(subject)
    elif main is None or main.halt is None:
        return
    elif not ctx.is_over(main.at, ctx.settings.grace):
        yield Skipped(subject, "an API error has only just ended its turn", is_undecided=True)
    elif ctx.process and phase in (Phase.HALTED, Phase.SCHEDULED):
        yield _of_live(ctx, main, main.halt)
    elif phase is Phase.GONE and (main.is_headless or ctx.session.may_have_ended_unseen):
        yield _of_gone(ctx, main, main.halt)


def _of_live(ctx: SessionContext, main: Thread, halt: Halt) -> Verdict:
    verdict = _verdict(ctx, main, halt)
    if halt.resets_at and halt.will_go_on:
        reset = clock_time(halt.resets_at, ctx.now)
        if not ctx.has_lasted(_KIND, halt.resets_at, ctx.settings.usage_limit_delay):
            message = f"{ctx.title} is at its usage limit until {reset}, and then goes on"
            return _can_wait(verdict, message)
        message = f"{ctx.title} has not gone on, though its usage limit was reset at {reset}"
        verdict = replace(verdict, message=message)
    if halt.cause.passes and main.halts < ctx.settings.failed_ticks_threshold:
        due = first_due(timers_of(ctx, ctx.session))
        if due and not ctx.is_over(due, ctx.settings.ended_threshold):
            return _can_wait(verdict, f"{verdict.message}, and its timer will try again")
    return replace(verdict, advice=f'{_first_step(ctx, halt)}type "continue" {ctx.where}')


def _first_step(ctx: SessionContext, halt: Halt) -> str:
    """What a person must do before the session can go on, as the start of the advice."""
    is_reset = halt.resets_at and halt.resets_at < ctx.now
    return f"{halt.cause.fix}, then " if halt.cause.fix and not is_reset else ""


def _can_wait(verdict: Verdict, message: str) -> Verdict:
    return replace(verdict, message=message, level="info", urgency=Urgency.LOGGED)


def _of_gone(ctx: SessionContext, main: Thread, halt: Halt) -> Conclusion:
    steps = "it was headless and has exited, so run it again, or resume it"
    if not main.is_headless:
        steps = f"{_first_step(ctx, halt)}resume it"
    verdict = replace(_verdict(ctx, main, halt), advice=f"{steps}; {RESUMING}")
    return as_failed_job(
        ctx, main, verdict, lambda run: bool(run.halt and run.halt.reason is halt.reason)
    )


def _verdict(ctx: SessionContext, main: Thread, halt: Halt) -> Verdict:
    status = f" (HTTP {halt.status})" if halt.status else ""
    story = f"was stopped by {halt.cause.story}{status} {span(ctx.now - main.at)} ago"
    if halt.resets_at:
        reset = clock_time(halt.resets_at, ctx.now)
        story += f", and will not go on by itself after the reset at {reset}"
    fields = {"status": halt.status, "resets_at": halt.resets_at and iso(halt.resets_at)}
    found_at = main.at + ctx.settings.grace
    return ctx.ending(_KIND, halt.reason, story, fields, detail=main.quote(halt), found_at=found_at)


RULES = [Rule("halts", (SessionHalted,), _judge)]
