"""The messages that `tell_on` sends about trouble that other rules have found.

They are fixed text with numbers. OMC reads a message like a prompt, so a mode's name in one
would switch that mode on.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from omcd.base.wording import count, listing
from omcd.model.events import (
    DeadlockDetected,
    SessionHalted,
    SessionRunaway,
    SessionTold,
    SessionUnfinished,
    TellFailed,
)
from omcd.model.facts import Process, ProcessStatus, latest
from omcd.model.memory import SentMessage
from omcd.model.subjects import Subject
from omcd.model.verdicts import Decision, Skipped, Tell, Urgency, Verdict
from omcd.rules.context import Conclusion, Context, Rule
from omcd.rules.phases import stage_of
from omcd.transcripts.entries import OMCD_LEAD
from omcd.transcripts.parts import UNDATED
from omcd.transcripts.replies import Closing
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Ending, Thread

_AFTER_ERROR = (
    "an API error ended your last turn. Check whether your last step took effect, then go on "
    "with your task."
)
_TEXTS = {
    SessionTold.API_ERROR: _AFTER_ERROR,
    SessionTold.RATE_LIMIT: _AFTER_ERROR,
    SessionTold.MODE: (
        "your run has come to rest while it is still marked as under way. If work is left, go on "
        "with it."
    ),
    SessionTold.WAKEUP: "the timer that you set is overdue. Go on with what it was for.",
    SessionTold.DEADLOCK: (
        "{tasks} wait on each other, so none of them can begin. Remove one of these waits."
    ),
    SessionTold.REPEATING: (
        "your last replies repeat the same steps with the same results. Try another way, or say "
        "what blocks you."
    ),
}
_KIND = "tell"
_MAX_DOUBLINGS = 20
# A record's time is cut to the millisecond.
_CLOCK_SLACK = timedelta(seconds=1)


def _judge(ctx: Context) -> Iterator[Conclusion]:
    """Send messages. Trouble comes back quiet while they may help, or with why none is sent."""
    for trouble in list(ctx.found):
        session = ctx.session_named(trouble.sessions[0]) if trouble.sessions else None
        if session and session.main and trouble.urgency.needs_person:
            reason = _reason_for(trouble, session.main)
            if reason and reason.value in ctx.settings.tell_on:
                yield from _about(ctx, trouble, reason, session, session.main)
    # Each message clears the trouble for a moment. Keep its incident open until new work shows.
    for sent in ctx.memory.sent_messages:
        session = ctx.session_named(sent.session_id)
        is_trying = session and stage_of(ctx, session).phase.is_at_work
        if session and is_trying and sent.at > _last_work(session):
            yield Skipped(Subject(sent.trouble), "a line has been sent", is_undecided=True)


def held_back(decision: Decision) -> list[str]:
    """Why messages that the settings ask for are not sent."""
    return [each.why for each in decision.skipped if each.subject.endswith(f"#{_KIND}")]


def _reason_for(trouble: Verdict, main: Thread) -> SessionTold | None:
    match trouble.reason:
        case SessionHalted() if main.halt and main.halt.cause.passes:
            return SessionTold(trouble.reason.value)
        case SessionUnfinished() if trouble.reason.value in ("mode", "wakeup"):
            return SessionTold(trouble.reason.value)
        case DeadlockDetected():
            return SessionTold.DEADLOCK
        # Only the main thread receives a message.
        case SessionRunaway() if trouble.reason.value == "repeating":
            return None if trouble.fields.get("agent_id") else SessionTold.REPEATING
    return None


def _last_work(session: Session) -> datetime:
    times = (latest(each.setbacks.last_success, each.attended_at) for each in session.threads)
    return latest(*times) or UNDATED


def _messages_so_far(
    ctx: Context, trouble: Verdict, reason: SessionTold, session: Session
) -> list[SentMessage]:
    """Messages sent since the last progress. For deadlocks and loops, only a prompt is progress."""
    since = _last_work(session)
    if reason in (SessionTold.DEADLOCK, SessionTold.REPEATING):
        since = (session.main and session.main.attended_at) or UNDATED
    return [
        sent
        for sent in ctx.memory.sent_messages
        if sent.trouble == trouble.subject and sent.at > since
    ]


def _about(
    ctx: Context, trouble: Verdict, reason: SessionTold, session: Session, main: Thread
) -> Iterator[Conclusion]:
    found_at = trouble.found_at or ctx.memory.logged.get(trouble.subject) or ctx.now
    subject, process = Subject.trouble(trouble.subject, _KIND), session.process
    if process is None:
        return
    why_not = _left_to_a_person(reason, session, process, main, found_at)
    if not why_not and ctx.is_over(found_at, ctx.settings.session_memory):
        why_not = "its trouble is too old"
    if why_not:
        yield Skipped(subject, f"tell_on sends it no line, since {why_not}")
        return
    earlier = _messages_so_far(ctx, trouble, reason, session)
    about = Verdict(
        reason=reason,
        subject=subject,
        message=f"{session.title} has stalled ({reason})",
        fields={"session_id": session.id, "name": session.name},
        sessions=(session.id,),
        urgency=Urgency.QUIET,
    )
    if session.why_no_messages:
        cause, fix = session.why_no_messages
        message = f"{session.title} cannot be told anything, since {cause}"
        yield replace(about, reason=TellFailed.NOT_ALLOWED, message=message, advice=fix)
        return
    last = earlier[-1] if earlier else None
    was_taken = last and main.queued.get(last.digest, UNDATED) >= last.at - _CLOCK_SLACK
    if last and not was_taken and ctx.is_over(last.at, ctx.settings.grace):
        message = f"{session.title} has not taken omcd's last line"
        advice = "type a prompt in it"
        yield replace(about, reason=TellFailed.NOT_TAKEN, message=message, advice=advice)
        return
    is_due = _is_next_message_due(ctx, found_at, earlier)
    # A deadlock stands while its leader works on it, so a message has until the next is due.
    was_answered = last and was_taken and main.at > last.at and reason is not SessionTold.DEADLOCK
    has_failed = is_due or was_answered
    most = 1 if reason is SessionTold.REPEATING else ctx.settings.tell_max_lines
    yield from _amended(ctx, trouble, len(earlier), most, is_last_pending=not has_failed)
    if is_due and len(earlier) < most:
        number = len(earlier) + 1
        text = f"{OMCD_LEAD} (line {number}): {_TEXTS[reason].format(tasks=_tasks_of(trouble))}"
        yield replace(
            about,
            fields={**about.fields, "pid": process.pid, "line": number},
            level="info",
            urgency=Urgency.LOGGED,
            change=Tell(process, text, trouble.subject),
        )


def _left_to_a_person(
    reason: SessionTold, session: Session, process: Process, main: Thread, found_at: datetime
) -> str | None:
    is_at_rest = reason in (SessionTold.MODE, SessionTold.WAKEUP)
    causes = {
        "its program takes no message from omcd": session.account
        and session.account.why_not_steered,
        "the brake is on": process.pause or session.stopped_at,
        "a prompt is open in it": process.is_at_prompt,
        "a dialog is open in it": process.status is ProcessStatus.IN_DIALOG,
        "omcd does not know its status": process.status is ProcessStatus.UNKNOWN,
        "you have typed in it since": (main.attended_at or UNDATED) > min(found_at, main.at),
        "you interrupted it": is_at_rest and main.ending is Ending.INTERRUPT,
        "it has put a question to you": is_at_rest
        and main.closing is not Closing.STATEMENT
        and main.ending is not Ending.CUT,
    }
    return next((cause for cause, holds in causes.items() if holds), None)


def _is_next_message_due(ctx: Context, found_at: datetime, earlier: list[SentMessage]) -> bool:
    doubled = ctx.settings.tell_delay * 2 ** min(len(earlier), _MAX_DOUBLINGS)
    since = max(found_at, earlier[-1].at) if earlier else found_at
    return ctx.is_over(since, min(doubled, ctx.settings.tell_max_delay))


def _amended(
    ctx: Context, trouble: Verdict, sent: int, most: int, *, is_last_pending: bool
) -> Iterator[Verdict]:
    """The trouble again: quiet while messages may yet help, and then with how many did not."""
    failed = sent - 1 if is_last_pending else sent
    patience = min(ctx.settings.tell_quiet_lines, most)
    could_not_tell = Subject.trouble(trouble.subject, _KIND) in ctx.memory.logged
    if failed < patience and not could_not_tell and trouble.subject not in ctx.memory.reported:
        advice = "omcd is telling it, and will tell you if that does not help"
        yield replace(trouble, urgency=Urgency.QUIET, advice=advice)
    elif sent:
        message = f"{trouble.message}; {count(sent, 'line')} from omcd did not help"
        yield replace(trouble, message=message)


def _tasks_of(trouble: Verdict) -> str:
    ids = trouble.fields.get("tasks", ())
    are_numbers = all(each.isdecimal() for each in ids)
    return f"tasks {listing(ids)}" if are_numbers else count(len(ids), "task")


RULES = [Rule("telling", (SessionTold, TellFailed), _judge, follows=1)]
