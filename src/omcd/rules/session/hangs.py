"""Busy sessions in which a thread waits too long, for a tool or for the model."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from omcd.model.events import SessionStuck
from omcd.model.facts import Process
from omcd.model.verdicts import NoVerdict, Verdict
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.rules.session_case import SessionCase
from omcd.sessions.fold import OpenCall, Thread
from omcd.sessions.session import Session
from omcd.wording import span

_KIND = "hang"


class Wait(NamedTuple):
    since: datetime
    thread: Thread
    call: OpenCall | None  # Without one, it waits for the model.


def waits_of(session: Session, process: Process) -> Iterator[Wait]:
    """What each thread waits for. A call that waits for working agents is theirs to answer for."""
    children = defaultdict(list)
    for thread in session.agents:
        children[thread.parent_id].append(thread)
    for thread in session.threads:
        if thread.is_hidden or not thread.is_unfinished or not process.began_before(thread.at):
            continue
        # The time that it stood at a prompt was not the tool's.
        since = max(thread.at, process.status_since or thread.at)
        own = [call for call in thread.calls if not call.delegates]
        helpers = children[thread.agent_id]
        if own or not thread.calls:
            yield Wait(since, thread, own[-1] if own else None)
        elif not any(helper.is_unfinished for helper in helpers):
            yield Wait(max([since, *(helper.at for helper in helpers)]), thread, thread.calls[0])


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    process, settings, subject = case.process, case.settings, case.subject(_KIND)
    is_busy = (
        process is not None and process.may_be_busy and not (process.is_at_prompt or process.pause)
    )
    if case.is_unknown or (is_busy and not case.session.threads):
        yield cannot_tell(subject)
    if process is None or not is_busy:
        return
    waits = sorted(waits_of(case.session, process), key=lambda w: (w.call is None, w.since))
    for since, thread, call in waits:
        threshold = settings.stuck_tool_threshold if call else settings.stuck_reply_threshold
        if case.has_lasted(_KIND, since, threshold):
            yield _verdict(case, Wait(since, thread, call))
            return
    if waits:
        yield NoVerdict(subject, "no thread has waited long enough to be stuck")


def _verdict(case: SessionCase, wait: Wait) -> Verdict:
    since, thread, call = wait
    who = f"has an agent, {thread.agent_id}, that has" if thread.agent_id else "has"
    what = f"been in {call.tool}" if call else "had no reply from the model"
    fields = {
        "tool": call and call.tool,
        "agent_id": thread.agent_id,
        "silent_seconds": int((case.now - since).total_seconds()),
    }
    return case.verdict(
        _KIND,
        SessionStuck.TOOL if call else SessionStuck.NO_REPLY,
        f"{who} {what} for {span(case.now - since)}",
        fields,
        advice="if that is too long, press Esc in its terminal",
        detail=thread.quote(call),
    )


RULE = Rule("hangs", (SessionStuck,), _judge)
