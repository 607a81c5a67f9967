"""The wording of notifications.

A `Notification` is stored for each trouble. `compose` joins those that are due into one `Message`,
which has to make sense on a phone's lock screen.
"""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from omcd.base.redact import redact
from omcd.base.wording import LIST_PRICES, clip, clock_time, printable, short
from omcd.model.facts import Quote
from omcd.model.memory import Notification
from omcd.model.verdicts import Verdict
from omcd.observe.excerpts import read_quote
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread

# Pushover takes 1,024 characters, which is the least of the common services.
MAX_LENGTH = 1000
_NAME_LENGTH = 40
_STORY_LENGTH = 200
_ADVICE_LENGTH = 150
# With more sessions than this, or more troubles in one session, a message leaves out details.
_MOST_IN_FULL = 3
# A notification that has waited longer than this says when it was written.
_FRESH_FOR = timedelta(minutes=5)
_KINDS = ("info", "success", "warning", "failure")
# How mentions begin in chats, as in @everyone or <!channel>. A zero-width space disarms them.
_MENTION = re.compile(r"@|<(?=[!#])")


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
    if session and session.name:
        place = f"{folder} ({session.branch})" if session.branch else folder
    if "cost_usd" in verdict.fields:
        story += f" ({LIST_PRICES})"
    return Notification(
        event=verdict.event,
        session_id=session.id if session else None,
        written_at=now,
        who=clip(redact(who), _NAME_LENGTH),
        headline=verdict.headline or verdict.reason.event().headline,
        story=clip(redact(story), _STORY_LENGTH),
        advice=clip(redact(verdict.advice or ""), _ADVICE_LENGTH),
        place=redact(place),
        kind=_kind_of(verdict),
        quotes=_quotes(verdict, session.main) if session and session.main else (),
    )


def _kind_of(verdict: Verdict) -> Literal["success", "warning", "failure"]:
    if verdict.level == "error":
        return "failure"
    return "warning" if verdict.urgency.needs_person else "success"


def _quotes(verdict: Verdict, main: Thread) -> tuple[tuple[str, str, int, str | None], ...]:
    quotes = {"Task": main.task(), "Last": verdict.detail}
    return tuple((label, *quote) for label, quote in quotes.items() if isinstance(quote, Quote))


def as_text(line: str) -> str:
    """Make text safe to send: no secret, no control character, and no mention."""
    return _MENTION.sub("\\g<0>\u200b", printable(redact(line)))


def _by_session(notifications: Iterable[Notification]) -> list[list[Notification]]:
    """Group by session, the worst first. A trouble without a session is a group of its own."""
    worst_first = sorted(notifications, key=lambda each: -_KINDS.index(each.kind))
    rows: dict[object, list[Notification]] = {}
    for number, each in enumerate(worst_first):
        rows.setdefault(each.session_id or number, []).append(each)
    return list(rows.values())


def _story(row: Sequence[Notification], now: datetime, *, with_advice: bool) -> str:
    parts = [each.story for each in row[:_MOST_IN_FULL]]
    if len(row) > _MOST_IN_FULL:
        parts.append(f"and {len(row) - _MOST_IN_FULL:,} more")
    if with_advice:
        parts += [each.advice for each in row if each.advice][:1]
    written_at = min(each.written_at for each in row)
    as_of = f" (as of {clock_time(written_at, now)})" if now - written_at > _FRESH_FOR else ""
    return "; ".join(dict.fromkeys(parts)) + as_of


def _details(row: Sequence[Notification]) -> list[str]:
    places = {quote[0]: Quote(*quote[1:]) for each in reversed(row) for quote in each.quotes}
    texts = {label: read_quote(quote) for label, quote in places.items()}
    return [f"{label}: {text}" for label, text in texts.items() if text]


def compose(notifications: Iterable[Notification], now: datetime, *, with_details: bool) -> Message:
    """Join notifications into one message, with one line for all the troubles of each session."""
    rows, where = _by_session(notifications), f"on {machine()}"
    first = rows[0][0]
    is_in_full = len(rows) <= _MOST_IN_FULL
    blocks = []
    for row in rows:
        details = _details(row) if with_details and is_in_full else []
        blocks.append([_story(row, now, with_advice=is_in_full), *details])
    if len(rows) > 1:
        needy = sum(row[0].kind in ("warning", "failure") for row in rows)
        title = f"{len(rows):,} things {where}, {needy:,} in need of you"
        for row, block in zip(rows, blocks, strict=True):
            block[0] = f"{row[0].who}: {block[0]}"
        return Message(as_text(title), _fitted(blocks, ""), first.kind)
    story, *details = blocks[0]
    lines = [*(story[:1].upper() + story[1:]).split("\n"), *details]
    text = _fitted([[line] for line in lines], f"{first.place} {where}".strip())
    return Message(as_text(f"{first.who} {first.headline}"), text, first.kind)


def _fitted(blocks: Sequence[Sequence[str]], last: str) -> str:
    """Join as many blocks of lines as fit in a message, count the rest, and end on `last`."""
    lines: list[str] = []
    for number, block in enumerate(blocks):
        ending = f"and {len(blocks) - number:,} more; see omcd status"
        if len("\n".join([*lines, *map(as_text, block), ending, last])) > MAX_LENGTH - len(ending):
            lines.append(ending)
            break
        lines += map(as_text, block)
    return "\n".join([*lines, as_text(last)]).strip()
