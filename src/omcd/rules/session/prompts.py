"""Sessions that stand at a prompt or a dialog which only a person can answer."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from omcd.base.wording import span
from omcd.model.events import SessionWaiting
from omcd.model.facts import Phase, Process, ProcessStatus
from omcd.model.verdicts import Urgency, Verdict
from omcd.rules.context import Conclusion, Rule, cannot_tell
from omcd.rules.session_context import SessionContext
from omcd.transcripts.entries import ToolKind
from omcd.transcripts.parts import Mark, OpenCall
from omcd.transcripts.thread import Thread

_KIND = "prompt"
_REASONS = {ToolKind.QUESTION: SessionWaiting.QUESTION, ToolKind.PLAN: SessionWaiting.PLAN}


def _judge(ctx: SessionContext) -> Iterator[Conclusion]:
    process, subject = ctx.process, ctx.subject(_KIND)
    if ctx.stage.phase is Phase.UNKNOWN:
        yield cannot_tell(subject)
    main = ctx.session.main
    if process and (process.is_at_prompt or ctx.stage.phase is Phase.WAITING):
        yield _at_prompt(ctx, process)
    elif ctx.session.may_have_ended_unseen and main and (question := main.awaited_question):
        yield _unseen_question(ctx, main, question)


def _unseen_question(ctx: SessionContext, main: Thread, question: Mark) -> Verdict:
    """A question that ended its turn with no terminal attached, so that nobody has seen it."""
    verdict = _verdict(ctx, SessionWaiting.QUESTION, question.at, main, question)
    return replace(verdict, advice="resume it to answer", command=ctx.resume_command)


def _at_prompt(ctx: SessionContext, process: Process) -> Verdict:
    thread, asked = _what_is_asked(ctx)
    call = asked if isinstance(asked, OpenCall) else None
    is_question = process.status is ProcessStatus.ASKS_QUESTION
    usual = SessionWaiting.QUESTION if is_question else SessionWaiting.PERMISSION
    reason = _REASONS.get(call.kind, usual) if call else usual
    reason = SessionWaiting.DIALOG if process.status is ProcessStatus.IN_DIALOG else reason
    since = process.status_since or (thread.at if thread else process.started_at) or ctx.now
    since = ctx.held_call.since if ctx.held_call else since
    return _verdict(ctx, reason, since, thread, asked)


def _verdict(
    ctx: SessionContext,
    reason: SessionWaiting,
    since: datetime,
    thread: Thread | None,
    asked: OpenCall | Mark | None,
) -> Verdict:
    call = asked if isinstance(asked, OpenCall) else None
    wanted = {
        SessionWaiting.PERMISSION: f"permission to use {call.tool}" if call else "a permission",
        SessionWaiting.QUESTION: "the answer to a question",
        SessionWaiting.PLAN: "approval of its plan",
        SessionWaiting.DIALOG: "an answer to a dialog",
    }
    fields = {
        "tool": call and call.tool,
        "agent_id": thread and thread.agent_id,
        "waiting_seconds": max(0, int((ctx.now - since).total_seconds())),
    }
    has_lasted = ctx.has_lasted(_KIND, since, ctx.settings.waiting_threshold)
    return ctx.verdict(
        _KIND,
        reason,
        f"has waited {span(ctx.now - since)} for {wanted[reason]}",
        fields,
        advice=f"answer {ctx.where}",
        detail=thread and thread.quote(asked),
        occasion=call.at if call else since,
        urgency=Urgency.ALARM if has_lasted else Urgency.SHOWN,
    )


def _what_is_asked(ctx: SessionContext) -> tuple[Thread | None, OpenCall | Mark | None]:
    """The thread that waits, and its open call, or else its question that blocks no call."""
    thread, call = ctx.asking_thread() or (None, None)
    main = ctx.session.main
    is_call_for_person = ctx.held_call or (call and call.kind.is_for_person)
    if main and main.awaited_question and not is_call_for_person:
        return main, main.awaited_question
    return thread, call


RULES = [Rule("prompts", (SessionWaiting,), _judge)]
