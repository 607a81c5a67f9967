"""The lines that `tell_on` sends about trouble that other rules have found.

They are fixed text with numbers. OMC reads a line as it reads a prompt, and a mode's name in one
would switch that mode on.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from omcd.model.events import (
    DeadlockDetected,
    SessionHalted,
    SessionRunaway,
    SessionTold,
    SessionUnfinished,
    TellFailed,
)
from omcd.model.facts import Phase
from omcd.model.memory import Line
from omcd.model.subjects import Subject
from omcd.model.verdicts import NoVerdict, Tell, Verdict
from omcd.rules.case import BaseCase
from omcd.rules.phases import stage_of
from omcd.rules.rule import Conclusion, Rule
from omcd.sessions.entries import OMCD_LEAD
from omcd.sessions.fold import UNDATED, Ending, Thread
from omcd.sessions.session import Session
from omcd.wording import count, listing, session_title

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
_MAX_DOUBLINGS = 20
# A record's time is cut to the millisecond.
_CLOCK_SLACK = timedelta(seconds=1)


def _judge(case: BaseCase) -> Iterator[Conclusion]:
    """Send lines. Trouble that is being told comes back as quiet, or with why it is not."""
    for trouble in list(case.found):
        session = case.session_named(trouble.sessions[0]) if trouble.sessions else None
        if session and session.main and trouble.needs_user:
            reason = _reason_for(trouble, session.main)
            if reason and reason.value in case.settings.tell_on:
                yield from _about(case, trouble, reason, session, session.main)
    # Each line clears the trouble for a moment. That is one incident, until new work shows.
    for line in case.memory.lines:
        session = case.session_named(line.session_id)
        is_trying = session and stage_of(case, session).phase in (Phase.WORKING, Phase.RETRYING)
        if session and is_trying and line.at > _last_work(session):
            yield NoVerdict(Subject(line.trouble), "a line has been sent", is_undecided=True)


def _reason_for(trouble: Verdict, main: Thread) -> SessionTold | None:
    match trouble.reason:
        case SessionHalted() if main.halt and main.halt.cause.passes:
            return SessionTold(trouble.reason.value)
        case SessionUnfinished() if trouble.reason.value in ("mode", "wakeup"):
            is_for_person = main.ending in (Ending.QUESTION, Ending.INTERRUPT)
            return None if is_for_person else SessionTold(trouble.reason.value)
        case DeadlockDetected():
            return SessionTold.DEADLOCK
        # Only the main thread hears a line.
        case SessionRunaway() if trouble.reason.value == "repeating":
            return None if trouble.fields.get("agent_id") else SessionTold.REPEATING
    return None


def _last_work(session: Session) -> datetime:
    times = (at for thread in session.threads for at in (thread.last_success, thread.attended_at))
    return max(filter(None, times), default=UNDATED)


def _lines_so_far(
    case: BaseCase, trouble: Verdict, reason: SessionTold, session: Session
) -> list[Line]:
    """The lines since the last new work, which for a deadlock or a loop only a person is."""
    since = _last_work(session)
    if reason in (SessionTold.DEADLOCK, SessionTold.REPEATING):
        since = (session.main and session.main.attended_at) or UNDATED
    return [
        line for line in case.memory.lines if line.trouble == trouble.subject and line.at > since
    ]


def _about(
    case: BaseCase, trouble: Verdict, reason: SessionTold, session: Session, main: Thread
) -> Iterator[Conclusion]:
    settings, process = case.settings, session.process
    found_at = trouble.found_at or case.memory.logged.get(trouble.subject) or case.now
    is_attended = main.attended_at is not None and main.attended_at > min(found_at, main.at)
    if (
        process is None
        or process.pause
        or session.stopped_at
        or process.status == "waiting"
        or process.has_unknown_status
        or is_attended
    ):
        return
    if case.is_over(found_at, settings.session_memory):
        return
    lines = _lines_so_far(case, trouble, reason, session)
    title, subject = (
        session_title(session.id, session.name),
        Subject.trouble(trouble.subject, "tell"),
    )
    about = Verdict(
        reason,
        subject,
        f"{title} has stalled ({reason})",
        "",
        {"session_id": session.id, "name": session.name},
        sessions=(session.id,),
        is_quiet=True,
    )
    if session.against_lines:
        cause, cure = session.against_lines
        yield replace(
            about,
            reason=TellFailed.NOT_ALLOWED,
            message=f"{title} cannot be told anything, since {cause}",
            advice=cure,
        )
        return
    last = lines[-1] if lines else None
    if last and main.queued.get(last.digest, UNDATED) < last.at - _CLOCK_SLACK:
        if case.is_over(last.at, settings.grace):
            yield replace(
                about,
                reason=TellFailed.NOT_TAKEN,
                message=f"{title} has not taken omcd's last line",
            )
            return
        is_answered = False
    else:
        # A deadlock stands while its leader works on it, so the line gets until the next is due.
        is_answered = last is not None and reason is not SessionTold.DEADLOCK and main.at > last.at
    once = reason is SessionTold.REPEATING
    quiet, most = (1, 1) if once else (settings.tell_quiet_lines, settings.tell_max_lines)
    wait = min(settings.tell_delay * 2 ** min(len(lines), _MAX_DOUBLINGS), settings.tell_max_delay)
    is_due = case.is_over(max(found_at, last.at) if last else found_at, wait)
    failed = len(lines) - (not (is_answered or is_due))
    if (
        failed < min(quiet, most)
        and subject not in case.memory.logged
        and trouble.subject not in case.memory.reported
    ):
        yield replace(
            trouble,
            is_quiet=True,
            advice="omcd is telling it, and will tell you if that does not help",
        )
    elif lines:
        yield replace(
            trouble,
            message=f"{trouble.message}; {count(len(lines), 'line')} from omcd did not help",
        )
    if is_due and len(lines) < most:
        text = (
            f"{OMCD_LEAD} (line {len(lines) + 1}): "
            f"{_TEXTS[reason].format(tasks=_tasks_of(trouble))}"
        )
        fields = {**about.fields, "pid": process.pid, "line": len(lines) + 1}
        yield replace(
            about, fields=fields, level="info", change=Tell(process, text, trouble.subject)
        )


def _tasks_of(trouble: Verdict) -> str:
    ids = trouble.fields.get("tasks", ())
    return (
        f"tasks {listing(ids)}"
        if all(each.isdecimal() for each in ids)
        else count(len(ids), "task")
    )


RULE = Rule("telling", (SessionTold, TellFailed), _judge, follows=1)
