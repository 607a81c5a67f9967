"""The end of a long turn, and a question that stands. omcd does not claim that a task is done."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from omcd.base.wording import iso, span
from omcd.model.events import SessionFinished, SessionUnfinished
from omcd.model.facts import Phase, ProcessStatus, latest
from omcd.model.subjects import Subject
from omcd.model.verdicts import Skipped, Urgency, Verdict
from omcd.rules.context import Conclusion, Rule
from omcd.rules.failed_jobs import why_nothing_was_done
from omcd.rules.phases import quiet_since
from omcd.rules.session_context import RESUMING, SessionContext
from omcd.transcripts.checks import CheckResult
from omcd.transcripts.thread import Ending, Thread


def _judge(ctx: SessionContext) -> Iterator[Conclusion]:
    main, settings = ctx.session.main, ctx.settings
    if main is None:
        for subject in ctx.memory.logged:
            if subject.startswith(ctx.subject("finished")):
                yield Skipped(Subject(subject), "its transcript cannot be read", ctx.session.hidden)
        return
    is_long = ctx.worked > settings.long_turn_threshold
    can_be_answered = main.ending is Ending.QUESTION and ctx.process is not None
    if main.attended_at is None or not (is_long or can_be_answered):
        return
    has_failed = ctx.outcome.check is CheckResult.FAILED or why_nothing_was_done(main)
    if main.is_headless and ctx.process is None and has_failed:
        return  # unfinished.py reports a failed job, whatever its length.
    kind = f"finished {iso(main.attended_at)}"
    since = quiet_since(ctx.session) or main.at
    if ctx.process is None and ctx.is_over(since, settings.session_memory):
        return
    # Wait longer after a short turn, since the person may still be there, and with a timer set,
    # since the session may go on without an answer.
    is_over = is_long and ctx.stage.phase is not Phase.SCHEDULED
    threshold = settings.ended_threshold if is_over else settings.question_threshold
    if _has_ended(ctx, main) and ctx.is_over(since, threshold):
        yield _verdict(ctx, main, kind, since)
    else:
        # Keep any open incident, or a background task's notice would cause a second notification.
        yield Skipped(ctx.subject(kind), "its turn has not been over for long", is_undecided=True)


def _has_ended(ctx: SessionContext, main: Thread) -> bool:
    process, phase = ctx.process, ctx.stage.phase
    # unfinished.py reports a session with a mode on, and a resumed session has a person at it.
    if process and (ctx.modes or not process.began_before(main.at)):
        return False
    if phase is Phase.SCHEDULED:
        return main.ending is Ending.QUESTION
    is_at_rest = phase in (Phase.ENDED, Phase.GONE) and not main.continued_in
    return is_at_rest and main.ending in (Ending.REPLY, Ending.QUESTION, Ending.DENIAL)


def _verdict(ctx: SessionContext, main: Thread, kind: str, since: datetime) -> Verdict:
    process = ctx.process
    asks = main.ending is Ending.QUESTION
    ended = f"ended {'on a question' if asks else 'its turn'} {span(ctx.now - main.at)} ago"
    if process and process.status is ProcessStatus.IN_BACKGROUND:
        ended += ", with commands still in the background"
    verdict = ctx.ending(
        kind,
        SessionFinished.QUESTION if asks else SessionFinished.REPLY,
        f"worked for {span(ctx.worked)}, and {ended}",
        {"worked_seconds": int(ctx.worked.total_seconds())},
        detail=main.quote(main.last_words),
        headline="has a question" if asks else None,
        # If the session goes on by itself and ends again, that end is notified too.
        occasion=latest(*(thread.last_run for thread in ctx.session.threads)),
    )
    if asks and process and not ctx.is_turn_dismissed:
        return replace(verdict, advice=f"answer {ctx.where}")
    if not asks and ctx.outcome.check is CheckResult.FAILED:
        return replace(
            verdict,
            reason=SessionUnfinished.CHECK,
            advice=f"look {ctx.where}" if process else f"resume it; {RESUMING}",
            headline=f"ended, but {ctx.outcome.words[0]}",
        )
    is_news = ctx.now - since < ctx.settings.news_age and not ctx.is_turn_dismissed
    return replace(verdict, level="info", urgency=Urgency.NEWS if is_news else Urgency.LOGGED)


RULES = [Rule("finished", (SessionFinished, SessionUnfinished), _judge)]
