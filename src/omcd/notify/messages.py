"""What a person reads on a lock screen: who, what and since when, once each."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from omcd.model.facts import Quote
from omcd.model.verdicts import Verdict
from omcd.redact import redact
from omcd.sessions.claude.quotes import read_quote
from omcd.sessions.session import Session
from omcd.store.outbox import Letter, Notice, Posting
from omcd.wording import LIST_PRICES, clip, clock_time, printable, session_title, short

# Pushover takes 1,024 characters, which is the least of the common services.
MAX_LENGTH = 1000
_NAME_LENGTH = 40
_STORY_LENGTH = 300
_TOLD_IN_FULL = 3
_FRESH_FOR = timedelta(minutes=5)
_KINDS = ("info", "success", "warning", "failure")
# What a chat service would take for a mention. A space of no width breaks it.
_MENTION = re.compile(r"@|<(?=[!#])")


class Message(NamedTuple):
    title: str
    text: str
    kind: str = "info"  # One of Apprise's types.


def machine() -> str:
    return platform.node().partition(".")[0]


def occasion_of(verdict: Verdict, session: Session | None) -> str:
    """What tells this trouble from the last. After a person has been there, it is new."""
    return str(verdict.occasion or (session and session.main and session.main.attended_at))


def posting_for(verdict: Verdict, session: Session | None, project: str | None) -> Posting:
    folder = os.path.basename(project or (session and session.project) or "")
    who, story, quotes = folder or "omcd", verdict.message, {}
    if session:
        who = session.name or f"{folder} {short(session.id)}".strip()
        story = story.removeprefix(f"{session_title(session.id, session.name)} ")
        if main := session.main:
            quotes = {
                "Task": main.quote(next(reversed(main.prompts), None)),
                "Last": verdict.detail,
            }
    story += f"; {verdict.advice}" if verdict.advice else ""
    story += f" ({LIST_PRICES})" * ("cost_usd" in verdict.fields)
    branch = f" ({session.branch})" if session and session.branch else ""
    is_bad = verdict.level == "error"
    notice = Notice(
        who=clip(redact(who), _NAME_LENGTH),
        headline=verdict.headline or verdict.reason.event().headline,
        story=clip(redact(story), _STORY_LENGTH),
        place=redact(f"{folder}{branch}") if session and session.name else "",
        kind="failure" if is_bad else "warning" if verdict.needs_user else "success",
        quotes=tuple((label, *q) for label, q in quotes.items() if isinstance(q, Quote)),
    )
    return Posting(verdict.event, session and session.id, occasion_of(verdict, session), notice)


def _in_full(letter: Letter, now: datetime, with_details: bool) -> Iterator[str]:
    notice, is_late = letter.notice, now - letter.written_at > _FRESH_FOR
    as_of = f" (as of {clock_time(letter.written_at, now)})" if is_late else ""
    yield from (notice.story + as_of).split("\n")
    for label, path, offset, call_id in notice.quotes if with_details else ():
        if text := read_quote(Quote(path, offset, call_id)):
            yield f"{label}: {text}"


def as_text(line: str) -> str:
    return _MENTION.sub("\\g<0>\u200b", printable(redact(line)))


def compose(letters: Sequence[Letter], now: datetime, *, with_details: bool) -> Message:
    """One message, however many letters there are. Bad news comes first."""
    letters = sorted(letters, key=lambda letter: -_KINDS.index(letter.notice.kind))
    first, where = letters[0].notice, f"on {machine()}"
    if len(letters) == 1:
        title = f"{first.who} {first.headline}"
        story, *rest = _in_full(letters[0], now, with_details)
        blocks = [[story[:1].upper() + story[1:]], *([line] for line in rest)]
        last = f"{first.place} {where}".strip()
    else:
        needy = sum(letter.notice.kind in ("warning", "failure") for letter in letters)
        title = f"{len(letters):,} things {where}, {needy:,} in need of you"
        blocks, last = [], ""
        for letter in letters:
            is_brief = len(letters) > _TOLD_IN_FULL
            story, *rest = (
                [letter.notice.headline] if is_brief else _in_full(letter, now, with_details)
            )
            blocks.append([f"{letter.notice.who}: {story}", *rest])
    lines: list[str] = []
    for number, block in enumerate(blocks):
        ending = f"and {len(blocks) - number:,} more; see omcd status"
        if len("\n".join([*lines, *map(as_text, block), ending, last])) > MAX_LENGTH - len(ending):
            lines.append(ending)
            break
        lines += map(as_text, block)
    return Message(as_text(title), "\n".join([*lines, as_text(last)]).strip(), first.kind)
