"""Busy sessions that stand still. What they wait for, if that is known, only refines this."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from omcd.base.wording import span
from omcd.model.events import SessionStuck
from omcd.model.facts import START_SLACK, Interface, Phase, Process, ProcessStatus, latest
from omcd.model.verdicts import Skipped, Verdict
from omcd.rules.context import Conclusion, Rule, cannot_tell
from omcd.rules.facts import SessionFacts
from omcd.rules.phases import timers_of
from omcd.rules.session_context import SessionContext, who_has
from omcd.transcripts.entries import ToolKind
from omcd.transcripts.parts import OpenCall
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread
from omcd.transcripts.turn import IN_STOP_HOOKS, MID_REPLY

_KIND = "hang"


class Wait(NamedTuple):
    since: datetime
    thread: Thread
    call: OpenCall | None  # None if the thread waits for the model.


def waits_of(facts: SessionFacts, process: Process) -> Iterator[Wait]:
    """What each thread waits for. A call that waits for working agents is theirs to answer for."""
    session, children, printed = facts.session, defaultdict(list), _printed(facts)
    for thread in session.agents:
        children[thread.parent_id].append(thread)
    for thread in session.threads:
        is_open = thread.is_unfinished or _has_stalled(session, thread, process)
        # A Stop hook that hangs is no wait for the model. `_silent` reports it.
        is_open = is_open and thread.turn != IN_STOP_HOOKS
        if thread.is_hidden or not is_open or not process.began_before(thread.at):
            continue
        # Time that the thread spent at a prompt does not count against its tool.
        since = max(thread.moves_at, process.status_since or thread.at)
        own = [call for call in thread.calls if not call.delegates]
        helpers = children[thread.agent_id]
        if own:
            # Output from any call counts for all, since the others may be queued behind it.
            yield Wait(max(since, *(printed.get(call, since) for call in own)), thread, own[-1])
        elif not thread.calls:
            yield Wait(since, thread, None)
        elif not any(helper.is_unfinished for helper in helpers):
            yield Wait(max([since, *(helper.at for helper in helpers)]), thread, thread.calls[-1])


def _has_stalled(session: Session, thread: Thread, process: Process) -> bool:
    """Whether a reply has stopped half-way.

    Old versions of Claude Code record finished replies as partial too. So the process must also
    be busy, with no agent or background task to explain that.
    """
    is_in_mid_reply = thread is session.main and thread.turn == MID_REPLY
    if not is_in_mid_reply or process.status is not ProcessStatus.BUSY:
        return False
    tasks = (thread.tasks[each] for each in thread.in_background("agent", "command"))
    has_task = any(process.began_before(task.at) for task in tasks)
    return not has_task and not any(agent.is_unfinished for agent in session.agents)


def _printed(facts: SessionFacts) -> dict[OpenCall, datetime]:
    """When each shell call last printed. An output is that of the last call before its start."""
    threads = facts.session.threads
    calls = [call for thread in threads for call in thread.calls if call.kind is ToolKind.SHELL]
    found = {}
    for output in sorted(facts.outputs, key=lambda output: output.written_at):
        earlier = [call for call in calls if call.at <= output.began_at + START_SLACK]
        if earlier and not any(output.task_id in thread.tasks for thread in threads):
            found[max(earlier, key=lambda call: call.at)] = output.written_at
    return found


def _judge(ctx: SessionContext) -> Iterator[Conclusion]:
    process, settings, subject = ctx.process, ctx.settings, ctx.subject(_KIND)
    is_busy = process is not None and ctx.stage.phase.is_at_work
    if ctx.stage.phase is Phase.UNKNOWN or (is_busy and not ctx.session.threads):
        yield cannot_tell(subject)
    if process is None or not is_busy or not process.may_be_busy:
        return
    waits = sorted(waits_of(ctx.facts, process), key=lambda w: (w.call is None, w.since))
    for began, thread, call in waits:
        since = max(began, _answered_at(ctx, process) or began)
        threshold = settings.stuck_reply_threshold
        if thread.is_retrying:
            # Each try may take as long as a reply, and the next comes minutes later.
            since, threshold = thread.tries[0], settings.stuck_retry_threshold
        elif call or thread.has_unknown_end:
            threshold = settings.stuck_tool_threshold
        if ctx.has_lasted(_KIND, since, threshold):
            yield _verdict(ctx, Wait(since, thread, call))
            return
    moved_at = _last_move(ctx, process)
    if moved_at and ctx.has_lasted(_KIND, moved_at, settings.stuck_tool_threshold):
        yield _silent(ctx, moved_at)
    elif waits:
        yield Skipped(subject, "no thread has waited long enough to be stuck")


def _answered_at(ctx: SessionContext, process: Process) -> datetime | None:
    """When omcd last saw the session at a prompt, if its process does not date its status."""
    prompts = (i for i in ctx.memory.incidents.values() if i.subject == ctx.subject("prompt"))
    ends = (incident.ended_at or ctx.now for incident in prompts)
    return None if process.status_since else max(ends, default=None)


def _last_move(ctx: SessionContext, process: Process) -> datetime | None:
    """When anything last moved, unless its wait is timed elsewhere or cannot be."""
    session = ctx.session
    if session.teammates or not session.threads or any(t.is_hidden for t in session.threads):
        return None
    # A headless run stays busy while it rests on a monitor or a timer.
    timers = timers_of(ctx, session) if process.interface is Interface.PROGRAM else ()
    return latest(
        process.started_at,
        process.status_since or session.last_activity,
        *(at for thread in session.threads for at in (thread.moves_at, *thread.tries)),
        _answered_at(ctx, process),
        *(output.written_at for output in ctx.facts.outputs),
        *(timer.due or timer.expires for timer in timers),
    )


def _silent(ctx: SessionContext, since: datetime) -> Verdict:
    main, silence = ctx.session.main, ctx.now - since
    return ctx.verdict(
        _KIND,
        SessionStuck.SILENT,
        f"is busy, but nothing has moved for {span(silence)}",
        {"silent_seconds": int(silence.total_seconds())},
        advice=f"look {ctx.where} for what holds it, such as a hook or a background command",
        occasion=main and main.last_progress,
    )


def _verdict(ctx: SessionContext, wait: Wait) -> Verdict:
    since, thread, call = wait
    reason, what = SessionStuck.NO_REPLY, "had no reply from the model"
    advice = f"if that is too long, press Esc {ctx.where}"
    if call:
        reason, what = SessionStuck.TOOL, f"been in {call.tool}"
        if ctx.process and ctx.process.hides_prompts and not thread.bypasses:
            advice = f"it may be waiting for your approval, so look {ctx.where}"
    elif thread.is_retrying:
        reason, what = SessionStuck.RETRYING, "been trying to reach the API"
        advice = "leave it: it goes on when the API answers, and Esc would end its retries"
    fields = {
        "tool": call and call.tool,
        "agent_id": thread.agent_id,
        "silent_seconds": int((ctx.now - since).total_seconds()),
    }
    return ctx.verdict(
        _KIND,
        reason,
        f"{who_has(thread)} {what} for {span(ctx.now - since)}",
        fields,
        advice=advice,
        detail=thread.quote(call),
        occasion=thread.last_progress,
        headline="cannot reach the API" if reason is SessionStuck.RETRYING else None,
    )


RULES = [Rule("hangs", (SessionStuck,), _judge)]
