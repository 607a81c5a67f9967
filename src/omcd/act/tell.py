"""`omcd tell`: one line, on the user's word."""

from contextlib import suppress
from datetime import timedelta

from omcd.act.actor import actor_of_command, place_of
from omcd.errors import Failure, Refusal
from omcd.host.clock import wait_for
from omcd.host.reading import Unreadable
from omcd.model.events import SessionTold
from omcd.model.verdicts import Tell
from omcd.rules.session_case import SessionCase
from omcd.sessions.claude.inbox import MAX_LINE_BYTES, line_for
from omcd.sessions.claude.source import ClaudeCode
from omcd.sessions.entries import Queued
from omcd.sessions.fold import digest
from omcd.sessions.reader import EntryReader, position_at
from omcd.store.audit import Audit
from omcd.store.journal import Action


def tell(case: SessionCase, text: str) -> Action:
    session, process = case.session, case.process
    if not text:
        raise Refusal("there is nothing to tell")
    if len(line_for(text)) > MAX_LINE_BYTES:
        raise Refusal(
            f"a line may have {MAX_LINE_BYTES:,} bytes; put more in a file, and name that"
        )
    if process is None or session.against_lines:
        raise Refusal(f"nothing was sent to {case.title}, since {session.against_lines}")
    fields, change = {"pid": process.pid}, Tell(process, text)
    verdict = case.verdict(
        "tell",
        SessionTold.REQUESTED,
        "was to be told something",
        fields,
        change=change,
        level="info",
        command=None,
    )
    with actor_of_command(Audit(), case.settings) as actor:
        try:
            return actor.make(place_of(case), [verdict])[0]
        except Failure as failure:
            raise Failure(f"nothing was sent to {case.title}: {failure}") from None


def is_taken(action: Action, path: str, start: int, at_most: timedelta) -> bool:
    """Wait a little for the transcript to show the line, after the offset where it ended before."""

    def is_there() -> bool:
        with suppress(FileNotFoundError, Unreadable):
            reader = EntryReader(ClaudeCode(), "", path, position_at(path, start))
            return any(
                isinstance(e, Queued) and digest(e.text.strip()) == action.digest for e in reader
            )
        return False

    return wait_for(is_there, at_most)
