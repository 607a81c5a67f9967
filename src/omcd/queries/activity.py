"""Describes a session in plain words. These may quote a prompt or a command: never log them."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, assert_never

from omcd.base.redact import redact
from omcd.base.wording import clock_time, count, listing, span
from omcd.model.facts import Phase, Process, ProcessStatus, Quote
from omcd.observe.excerpts import entries_at, excerpt, read_quote
from omcd.rules.outcome import Outcome
from omcd.rules.session.hangs import waits_of
from omcd.rules.session_context import SessionContext
from omcd.transcripts.entries import Reply, ToolKind
from omcd.transcripts.replies import request_in
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Ending

_REPLY_LENGTH = 20_000
_OMISSION = "\n\n[…]\n\n"
_ENDINGS = {
    Ending.REPLY: "with a reply",
    Ending.QUESTION: "on a question",
    Ending.INTERRUPT: "when it was interrupted",
    Ending.ERROR: "on an API error",
    Ending.DENIAL: "after a call was denied",
    Ending.CUT: "in the middle of a turn",
}


class Words(NamedTuple):
    title: str | None = None
    task: str | None = None
    last_words: str | None = None  # One line of the last reply: its question, or its beginning.
    last_reply: str | None = None


def words_of(session: Session, since: datetime | None = None) -> Words:
    """A session's title, task and last reply. With `since`, the task is the first since then."""
    named = next((excerpt(process.title) for process in session.processes if process.title), None)
    # When an agent's transcript was copied here without its session's, quote the agent.
    main = session.main if session.transcript else next(iter(session.agents), None)
    if main is None:
        return Words(named)
    offset = main.made_title if main.chosen_title is None else main.chosen_title
    title = named if offset is None else read_quote(Quote(main.path, offset))
    quote = main.quote(main.last_words)
    entries = entries_at(quote) if quote else ()
    reply = "".join(each.text for each in entries if isinstance(each, Reply))
    last_words = excerpt(request_in(reply) or reply)
    return Words(title, read_quote(main.task(since)), last_words, _in_full(reply))


def _in_full(reply: str) -> str | None:
    """A whole reply, redacted. One that is too long loses its middle, since its end says most."""
    text = redact(reply).strip()
    if len(text) <= _REPLY_LENGTH:
        return text or None
    half = (_REPLY_LENGTH - len(_OMISSION)) // 2
    return text[:half] + _OMISSION + text[-half:]


def outcome_fields(outcome: Outcome) -> dict[str, object]:
    return {**outcome.fields, "check_command": read_quote(outcome.command)}


def check_line(outcome: Outcome) -> str | None:
    """The result of a run's check, with the command that ran it."""
    command = read_quote(outcome.command)
    return f"{outcome.words[0]}: {command}" if command else None


def activity_of(ctx: SessionContext) -> str | None:
    doing = _doing(ctx)
    stop = "; omcd stop stands until your next prompt, or omcd unpause"
    return doing + stop if doing and ctx.session.stopped_at else doing


def _doing(ctx: SessionContext) -> str | None:
    """What a live session is doing. The text begins with the phase, unless that is `working`."""
    phase, since, _, until = ctx.stage
    main, lasted = ctx.session.main, span(ctx.now - (since or ctx.now))
    match phase:
        case Phase.UNKNOWN | Phase.GONE:
            return None
        case Phase.PAUSED | Phase.RETRYING:
            return f"{phase} for {lasted}"
        case Phase.HALTED:
            assert main
            assert main.halt
            return f"halted {lasted} ago by {main.halt.cause.story}"
        case Phase.WAITING:
            return _waiting(ctx)
        case Phase.WORKING:
            return _at_work(ctx, ctx.process) if ctx.process else "working"
        case Phase.SCHEDULED:
            limit = ", after its usage limit" if main and main.halt else ""
            by = f" by {clock_time(until, ctx.now)}{limit}" if until else ""
            return f"scheduled to go on{by}"
        case Phase.ENDED:
            return _ended(ctx)
        case _:
            assert_never(phase)


def _waiting(ctx: SessionContext) -> str:
    thread, call = ctx.asking_thread() or (None, None)
    if ctx.process and ctx.process.status is ProcessStatus.IN_DIALOG:
        return "waiting for you at a dialog"
    is_shell = call and call.kind is ToolKind.SHELL
    if thread and is_shell and (command := read_quote(thread.quote(call))):
        return f"waiting for permission to run {command}"
    return f"waiting for you{f' at {call.tool}' if call else ''}"


def _ended(ctx: SessionContext) -> str:
    main, process = ctx.session.main, ctx.process
    if main is None or not main.has_begun:
        return "idle"
    has_commands = process and process.status is ProcessStatus.IN_BACKGROUND
    background = ", with commands in the background" if has_commands else ""
    return f"ended {span(ctx.now - main.at)} ago {_ENDINGS[main.ending]}{background}"


def _at_work(ctx: SessionContext, process: Process) -> str:
    working = sum(thread.is_unfinished for thread in ctx.session.agents)
    doings = [f"{count(working, 'agent')} at work"] if working else []
    for _, thread, call in waits_of(ctx.facts, process):
        if thread.agent_id is None:
            doing = f"in {call.tool}" if call else "waiting for the model"
            began = max(thread.at, process.status_since or thread.at)
            doings.insert(0, f"{doing} for {span(ctx.now - began)}")
    return ", ".join(doings) or process.status_text or "running"


def unknown_process_note(unknown_processes: Iterable[Process]) -> str:
    pids = listing([str(pid) for pid in sorted({process.pid for process in unknown_processes})])
    return (
        f"a Claude Code of no known account (pid {pids}) works in its project;"
        " to have it supervised, add its config folder to claude_folders in the settings"
    )
