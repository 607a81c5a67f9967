"""The wording of notifications.

A `Notification` is stored for each trouble. `compose` joins those that are due into one `Message`,
which has to make sense on a phone's lock screen.
"""

import os
import platform
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from omcd.base.redact import redact
from omcd.base.wording import LIST_PRICES, clip, clock_time, one_line, printable, shell, short
from omcd.model.events import SessionPaused
from omcd.model.facts import Quote
from omcd.model.memory import Notification
from omcd.model.verdicts import Verdict
from omcd.observe.excerpts import entries_at, read_quote
from omcd.store.incidents import SUMMARY
from omcd.transcripts.entries import Reply
from omcd.transcripts.replies import request_in
from omcd.transcripts.session import Session

# Pushover takes 1,024 characters, which is the least of the common services.
MAX_LENGTH = 1000
_NAME_LENGTH = 40
_STORY_LENGTH = 200
_ADVICE_LENGTH = 150
_REPLY_START = 60
_REPLY_END = 140
_TROUBLES_PER_SESSION = 3  # Any further troubles of a session are only counted.
# What a message about several sessions adds to their stories while it has room, in this order.
_EXTRAS = ("place", "Last", "advice", "Task")
# A notification that has waited longer than this says when it was written.
_FRESH_FOR = timedelta(minutes=5)
ALARM_KINDS = ("warning", "failure")
_KINDS = ("info", "success", *ALARM_KINDS)
# How mentions begin in chats, as in @everyone or <!channel>. A zero-width space disarms them.
_MENTION = re.compile(r"@|<(?=[!#])")
StoredQuotes = tuple[tuple[str, str, int, str | None], ...]


class Message(NamedTuple):
    title: str
    text: str
    kind: str = "info"  # One of Apprise's types.


def machine() -> str:
    return platform.node().partition(".")[0]


def notification_for(
    verdict: Verdict, session: Session | None, project: str | None, now: datetime
) -> Notification:
    folder = os.path.basename(project or (session and session.project) or "")
    who, story, place = folder or "omcd", verdict.message, ""
    if session:
        who = session.name or f"{folder} {short(session.id)}".strip()
        story = story.removeprefix(f"{session.title} ")
        place = f"{folder} ({session.branch})" if session.branch else folder
    if "cost_usd" in verdict.fields:
        story += f" ({LIST_PRICES})"
    main = session.main if session else None
    return Notification(
        event=verdict.event,
        session_id=session.id if session else None,
        written_at=now,
        who=clip(redact(who), _NAME_LENGTH),
        headline=verdict.headline or verdict.reason.event().headline,
        story=clip(redact(story), _STORY_LENGTH),
        advice=redact(_advice(verdict, session)),
        place=redact(place),
        kind=_kind_of(verdict),
        quotes=stored_quotes(main.task(), verdict.detail) if main else (),
    )


def _advice(verdict: Verdict, session: Session | None) -> str:
    """The verdict's advice. If omcd cannot name a live session's terminal, add the way to it."""
    advice, command = clip(verdict.advice or "", _ADVICE_LENGTH), verdict.command or ""
    if not (advice and session and session.process and session.account):
        return advice
    is_resume = session.account.resume and shell(*session.account.resume, session.id) in command
    return f"{advice}; to resume it: {command}" if is_resume else advice


def _kind_of(verdict: Verdict) -> Literal["success", "warning", "failure"]:
    if verdict.level == "error":
        return "failure"
    return "warning" if verdict.urgency.needs_person else "success"


def stored_quotes(task: Quote | None, last: Quote | str | None, whose: str = "") -> StoredQuotes:
    quotes = {f"Task{whose}": task, f"Last{whose}": last}
    return tuple((label, *quote) for label, quote in quotes.items() if isinstance(quote, Quote))


def as_text(text: str) -> str:
    """Make text safe to send: no secret, no control character, and no mention."""
    return _MENTION.sub("\\g<0>\u200b", printable(redact(text)))


def _by_session(notifications: Iterable[Notification]) -> list[list[Notification]]:
    """Group by session, the worst first. A trouble without a session is a group of its own."""
    worst_first = sorted(notifications, key=lambda each: -_KINDS.index(each.kind))
    groups: dict[object, list[Notification]] = {}
    for number, each in enumerate(worst_first):
        groups.setdefault(each.session_id or number, []).append(each)
    return list(groups.values())


def _pauses(group: Sequence[Notification]) -> list[Notification]:
    return [each for each in group if each.event == SessionPaused.event().name]


def _story(group: Sequence[Notification], now: datetime, *, with_advice: bool) -> str:
    parts = [each.story for each in group[:_TROUBLES_PER_SESSION]]
    if len(group) > _TROUBLES_PER_SESSION:
        parts.append(f"and {len(group) - _TROUBLES_PER_SESSION:,} more")
    if with_advice:
        # Once a session is paused, the advice on what caused the pause is out of date.
        parts += [each.advice for each in (*_pauses(group), *group) if each.advice][:1]
    written_at = min(each.written_at for each in group)
    as_of = f" (as of {clock_time(written_at, now)})" if now - written_at > _FRESH_FOR else ""
    return "; ".join(dict.fromkeys(parts)) + as_of


def _read(quote: Quote) -> str | None:
    """A quote as one line. A long reply keeps its end, which is where it says how the work went."""
    entries = () if quote.call_id else entries_at(quote)
    reply = "".join(each.text for each in entries if isinstance(each, Reply))
    text = one_line(redact(reply))
    if len(text) <= _REPLY_START + _REPLY_END or request_in(reply):
        return read_quote(quote)
    return f"{text[:_REPLY_START]}…{text[-_REPLY_END:]}"


def _details(group: Sequence[Notification], labels: Collection[str]) -> list[str]:
    quotes = {quote[0]: Quote(*quote[1:]) for each in reversed(group) for quote in each.quotes}
    texts = {label: _read(quote) for label, quote in quotes.items() if label.split()[0] in labels}
    return [f"{label}: {text}" for label, text in texts.items() if text]


def compose(notifications: Iterable[Notification], now: datetime, *, with_details: bool) -> Message:
    """Join notifications into one message, with one line for all the troubles of each session."""
    groups = _by_session(notifications)
    extras = _EXTRAS if with_details else ("place", "advice")
    if len(groups) > 1:
        return _about_several(groups, now, extras)
    [group] = groups
    first, story = group[0], _story(group, now, with_advice=True)
    # A locked phone may show only the title, and whether the brake holds decides who gets up.
    headlines = dict.fromkeys(each.headline for each in (first, *_pauses(group)))
    lines = [as_text(each) for each in (story[:1].upper() + story[1:]).split("\n")]
    details = list(map(as_text, _details(group, extras)))
    ending = as_text(f"{first.place} on {machine()}".strip())
    if len("\n".join([*lines, *details, ending])) <= MAX_LENGTH:
        lines += details
    text = _fitted(lines, "report" if first.event == SUMMARY else "status", ending)
    return Message(as_text(f"{first.who} {', and '.join(headlines)}"), text, first.kind)


def _about_several(
    groups: Sequence[Sequence[Notification]], now: datetime, extras: Sequence[str]
) -> Message:
    """Name as many sessions as fit. Then spend the room that is left on `extras`, worst first."""
    blocks = [_block(group, now, ()) for group in groups]
    room = MAX_LENGTH - len("\n".join(blocks))
    kept: list[list[str]] = [[] for _ in groups]
    for extra in extras if room > 0 else ():
        for number, group in enumerate(groups):
            longer = _block(group, now, [*kept[number], extra])
            if (growth := len(longer) - len(blocks[number])) <= room:
                kept[number].append(extra)
                blocks[number] = longer
                room -= growth
    alarms = sum(group[0].kind in ALARM_KINDS for group in groups)
    title = f"{len(groups):,} things on {machine()}, {alarms:,} in need of you"
    return Message(as_text(title), _fitted(blocks, "status"), groups[0][0].kind)


def _block(group: Sequence[Notification], now: datetime, extras: Collection[str]) -> str:
    """What a message about several sessions says of one of them."""
    first, story = group[0], _story(group, now, with_advice="advice" in extras)
    who = f"{first.who} in {first.place}" if first.place and "place" in extras else first.who
    return "\n".join(map(as_text, [f"{who}: {story}", *_details(group, extras)]))


def _fitted(blocks: Sequence[str], command: str, *ending: str) -> str:
    """Join as many blocks as fit in a message, count those that do not, and add the ending."""
    if len(whole := "\n".join([*blocks, *ending])) <= MAX_LENGTH:
        return whole
    text = ""
    for number in range(len(blocks)):
        rest = f"and {len(blocks) - number:,} more; see omcd {command}"
        longer = "\n".join([*blocks[:number], rest, *ending])
        if len(longer) > MAX_LENGTH:
            break
        text = longer
    return text
