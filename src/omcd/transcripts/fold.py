"""The fold: builds a `Thread` from one pass over its transcript's entries.

Each kind of entry has one step, which takes the thread so far and returns the next. The steps here
move the turn, and hand timers, repetition, edits and todos to their own small folds.
"""

from collections.abc import Callable
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from omcd.model.events import SessionHalted
from omcd.transcripts import entries, timers
from omcd.transcripts.edits import is_code, is_scratch, kind_of_commit
from omcd.transcripts.entries import Entry, ToolKind
from omcd.transcripts.parts import UNDATED, Mark, OpenCall, appended, digest, with_newest, without
from omcd.transcripts.prompts import PromptMark
from omcd.transcripts.repetition import Repetition
from omcd.transcripts.replies import Closing
from omcd.transcripts.results import Results
from omcd.transcripts.shell import may_move_branch, names_git, sleeps
from omcd.transcripts.thread import COMPACTIONS_KEPT, BackgroundTask, LastReply, RunCounts, Thread
from omcd.transcripts.turn import (
    AWAITING_MODEL,
    ENDED,
    IN_STOP_HOOKS,
    MID_REPLY,
    AwaitingModel,
    Ended,
    Halt,
    InCalls,
    Turn,
)

# These bound the size of a thread.
_PROMPTS_KEPT = 200
_QUEUED_KEPT = 16
_KINDS_KEPT = 8
_KIND_LENGTH = 40

_WRITTEN_AT_EXIT = (entries.Result, entries.Notice, entries.TurnEnd)


def fold(thread: Thread, entry: Entry) -> Thread:
    return _STEPS[type(entry)](thread, entry)


def _stepped(thread: Thread, entry: Entry, turn: Turn, **changes: object) -> Thread:
    """Take a step of the conversation, which shows that the thread is alive and has moved on."""
    # As it shuts down, Claude Code may still write what became of the work that it has killed.
    is_aftermath = thread.has_exited and isinstance(entry, _WRITTEN_AT_EXIT)
    return replace(
        thread,
        at=entry.at or UNDATED,
        turn=turn,
        has_exited=is_aftermath,
        continued_in=thread.continued_in if is_aftermath else None,
        command=None,
        is_requesting=False,
        has_unknown_end=False,
        **changes,
    )


def _in_calls_or(thread: Thread, other: Turn) -> Turn:
    """Open calls stay open, whatever else is written meanwhile."""
    return thread.turn if isinstance(thread.turn, InCalls) else other


def _opened(thread: Thread, entry: Entry) -> Thread:
    """Open a turn, since something has been put before the model."""
    reply = replace(thread.reply, is_answered=True)
    return _stepped(thread, entry, _in_calls_or(thread, AWAITING_MODEL), reply=reply)


def _afresh(thread: Thread) -> Thread:
    """Start the count of repeated replies again. Whatever a person or an agent says is new."""
    return replace(thread, repetition=Repetition())


def _asked(thread: Thread, prompt: PromptMark | None) -> Thread:
    """Note a person's request. It resumes a paused goal, and earlier results no longer count."""
    if prompt is None:
        return thread
    first, later = thread.prompts[:1], thread.prompts[1:]
    return replace(
        thread,
        prompts=first + appended(later, prompt, _PROMPTS_KEPT - 1),
        attended_at=prompt.at,
        owes_omcd_a_reply=False,
        goal=thread.goal and "set",
        question=None,
        was_denied=False,
        run=RunCounts(),
        results=Results(purposes=thread.results.purposes),
    )


def _prompted(thread: Thread, prompt: entries.Prompt) -> Thread:
    thread = replace(thread, job=thread.job or digest(prompt.text))
    return _afresh(_asked(_opened(thread, prompt), PromptMark.of(prompt)))


def _commanded(thread: Thread, command: entries.SlashCommand) -> Thread:
    ended = _ended(thread, entries.TurnEnd(command.at, command.offset, "local"))
    return replace(ended, command=PromptMark.of(command))


def _injected(thread: Thread, injected: entries.Injected) -> Thread:
    # A slash command that asks for work is followed by its text for the model. /compact is not.
    plan = PromptMark.of(injected) if injected.text else None
    return _asked(_opened(thread, injected), thread.command or plan)


def _noticed(thread: Thread, notice: entries.Notice) -> Thread:
    return replace(_afresh(_opened(thread, notice)), owes_omcd_a_reply=notice.is_from_omcd)


def _stop_blocked(thread: Thread, stop: entries.BlockedStop) -> Thread:
    setbacks = replace(thread.setbacks, blocked_stops=thread.setbacks.blocked_stops + 1)
    run = replace(thread.run, sent_back_at=stop.at)
    return replace(_opened(thread, stop), setbacks=setbacks, run=run)


def _requested(thread: Thread, request: entries.Request) -> Thread:
    turn = thread.turn
    if request.is_for_reply and isinstance(turn, AwaitingModel):
        turn = AwaitingModel((*turn.tries[:1], request.at or thread.at))
    return replace(thread, turn=turn, is_requesting=True)


def _replied(thread: Thread, reply: entries.Reply) -> Thread:
    at_rest = MID_REPLY if reply.is_partial else ENDED
    goes_on = IN_STOP_HOOKS if reply.is_final else AWAITING_MODEL
    thread = _with_reply(thread, reply, goes_on if reply.keeps_turn else at_rest)
    if not thread.run.has_replied:
        thread = replace(thread, run=replace(thread.run, has_replied=True))
    if thread.owes_omcd_a_reply:
        revivals = appended(thread.revivals, thread.at)
        thread = replace(thread, owes_omcd_a_reply=False, revivals=revivals)
    if not reply.text.strip():
        return thread
    worked_at = thread.worked_at if reply.is_partial else thread.at
    return replace(thread, last_words=Mark(thread.at, reply.offset), worked_at=worked_at)


def _with_reply(thread: Thread, reply: entries.Reply, turn: Turn) -> Thread:
    """Take a record as the start of a new reply, or as more of the last one."""
    last, message, request = thread.reply, digest(reply.message_id), digest(reply.request_id)
    has_same_id = bool(message) and message == last.message
    # Some gateways give every reply one id. But a call may also be answered while its reply is
    # still being written, and then the reply's records name one request.
    is_one_request = bool(thread.calls) or (bool(request) and request == last.request)
    if has_same_id and (is_one_request or not last.is_answered):
        last = replace(last, is_answered=False)
        turn = _in_calls_or(thread, turn)
    else:
        key = digest(reply.key or f"{reply.at}") if has_same_id else message
        last = LastReply(key, message, request)
        thread = _asked(thread, thread.command)
        repetition = thread.repetition.after_reply()
        thread = replace(thread, has_damaged_record=False, repetition=repetition)
    return _stepped(thread, reply, turn, reply=last, halts=0, replied_at=reply.at)


def _questioned(thread: Thread, question: entries.Question) -> Thread:
    return replace(thread, question=Mark(question.at or thread.at, question.offset))


def _called(thread: Thread, call: entries.Call) -> Thread:
    has_no_command = call.kind is ToolKind.SHELL and call.find_target is None
    if has_no_command and any(each.id == call.id for each in thread.calls):
        return thread  # It only withdraws its command, which concerns `LastSteps`.
    command = bytes(call.arguments) if call.kind is ToolKind.SHELL else b""
    target = "" if command else call.target
    if call.kind is ToolKind.EDIT and is_scratch(target, (thread.first_folder, thread.folder)):
        target = ""
    has_git = names_git(command)
    opened = OpenCall(
        call.tool,
        call.kind,
        call.id,
        call.at or UNDATED,
        call.offset,
        digest=crc32(call.arguments, crc32(call.tool.encode(errors="replace"))),
        target=digest(target),
        edits_code=call.kind is ToolKind.EDIT and is_code(target),
        sleeps=call.waits is not None or (b"sleep" in command and sleeps(call.target)),
        commits=kind_of_commit(command) if has_git else None,
        waits_until=call.at + call.waits if call.at and call.waits else None,
    )
    if has_git and may_move_branch(command):
        thread = replace(thread, moved_branch_at=opened.at)
    return replace(
        thread,
        turn=InCalls((*thread.calls, opened)),
        repetition=thread.repetition.after_call(),
        closing=Closing.STATEMENT,
        admits_failure=False,
    )


def _will_yield(thread: Thread, entry: entries.WillYield) -> Thread:
    calls = tuple(
        replace(call, yields_after=entry.after) if call.id == entry.call_id else call
        for call in thread.calls
    )
    turn = InCalls(calls) if calls else thread.turn
    return replace(thread, turn=turn, at=max(thread.at, entry.at or UNDATED))


def _answered(thread: Thread, result: entries.Result) -> Thread:
    call = next((call for call in thread.calls if call.id == result.call_id), None)
    others = tuple(other for other in thread.calls if other is not call)
    turn = InCalls(others) if others else AWAITING_MODEL
    reply = replace(thread.reply, is_answered=True)
    thread = _stepped(thread, result, turn, reply=reply, was_denied=result.is_denied)
    if result.declined or (call and call.kind.is_for_person and not result.error):
        return replace(_afresh(thread), attended_at=thread.at)
    setbacks = thread.setbacks.after_result(call, result, thread.at)
    if call is None:
        return replace(thread, setbacks=setbacks)
    repetition = thread.repetition.after_result(call, result, is_last=not others)
    run = _with_call(thread.run, call, result)
    thread = replace(thread, setbacks=setbacks, repetition=repetition, run=run)
    if thread.question and not call.waits_until:
        thread = replace(thread, question=Mark(thread.at, thread.question.offset))
    if call.commits:
        thread = replace(thread, edits=thread.edits.after_commit_call(call, result, thread.at))
    if not result.error or result.has_exit_code:
        last_run = max(call.at, thread.last_run or UNDATED)
        thread = replace(thread, last_run=last_run, worked_at=thread.at)
    return thread if result.error else _succeeded(thread, call)


def _with_call(run: RunCounts, call: OpenCall, result: entries.Result) -> RunCounts:
    # A shell call with no output at all is a script whose commands had results of their own.
    if call.kind is ToolKind.SHELL and not (result.output or result.error):
        return run
    return replace(run, calls=run.calls + 1, failed_calls=run.failed_calls + bool(result.error))


def _succeeded(thread: Thread, call: OpenCall) -> Thread:
    if call.kind is ToolKind.ANSWER:
        return replace(thread, turn=_in_calls_or(thread, ENDED))
    if not call.target:
        return thread
    if call.kind is ToolKind.EDIT:
        return replace(thread, edits=thread.edits.after_edit(call))
    # Any other call with a target has cancelled a timer or a background task.
    killed = BackgroundTask(thread.at, "killed")
    tasks = {k: killed if digest(k) == call.target else task for k, task in thread.tasks.items()}
    return replace(thread, tasks=tasks, timers=without(thread.timers, call.target))


def _halted(thread: Thread, error: entries.ApiError) -> Thread:
    resets_at = error.resets_at if error.cause.reason is SessionHalted.USAGE_LIMIT else None
    return _stepped(
        _asked(thread, thread.command),
        error,
        Halt(error.cause, error.status, resets_at, error.offset),
        setbacks=thread.setbacks.after_api_error(error),
        halts=thread.halts + 1,
        replied_at=error.at,
    )


def _compacted(thread: Thread, compaction: entries.Compaction) -> Thread:
    """Note a compaction. It neither opens a turn nor ends one, but cures a full context."""
    times = appended(thread.run.compactions, compaction.at or thread.at, COMPACTIONS_KEPT)
    thread = replace(thread, run=replace(thread.run, compactions=times))
    if thread.is_unfinished:
        # Codex records the summary as a final answer, though the turn goes on.
        turn = AWAITING_MODEL if thread.turn == IN_STOP_HOOKS else thread.turn
        return replace(thread, at=compaction.at or UNDATED, turn=turn)
    is_cured = thread.halt and thread.halt.reason is SessionHalted.CONTEXT
    return replace(thread, turn=Ended("interrupt")) if is_cured else thread


def _ended(thread: Thread, end: entries.TurnEnd) -> Thread:
    """End a turn. A turn that is over already keeps its ending, unless a hook or Esc follows."""
    # A refused prompt ends only a headless process that has had no reply yet. That process may
    # have resumed a session.
    has_only_begun = thread.is_headless and (thread.has_exited or not thread.run.has_replied)
    if end.by == "refusal" and not has_only_begun:
        return thread
    by: str | None = end.by
    if end.by in ("local", "interrupt"):
        thread = replace(_afresh(thread), attended_at=end.at, question=None)
        by = "interrupt" if thread.is_unfinished or end.by == "interrupt" else None
    elif end.by == "model" or (end.by == "program" and not thread.is_unfinished):
        by = None
    if by == "interrupt":
        thread = replace(thread, timers=timers.without_wakeup(thread.timers))
    if by:
        return _stepped(thread, end, Ended(by))
    turn = thread.turn if isinstance(thread.turn, Halt | Ended) else ENDED
    return replace(thread, turn=turn, is_requesting=False)


def _exited(thread: Thread, left: entries.Exit) -> Thread:
    # A person who approves a plan and clears the context leaves the plan's call unanswered.
    if thread.calls and all(call.kind is ToolKind.PLAN for call in thread.calls):
        thread = replace(thread, turn=ENDED, last_words=None, closing=Closing.STATEMENT)
    return replace(thread, has_exited=True, continued_in=left.continued_in or thread.continued_in)


def _announced(thread: Thread, announcement: entries.Announcement) -> Thread:
    match announcement.what:
        case "will_go_on":
            halt = thread.halt
            return replace(thread, turn=replace(halt, will_go_on=True)) if halt else thread
        case "goal_set":
            return replace(thread, goal="set")
        case "goal_paused":
            return replace(thread, goal="paused")
        case "goal_over":
            return replace(thread, goal=None)


def _ticked(thread: Thread, tick: entries.Tick) -> Thread:
    turn = _in_calls_or(thread, AWAITING_MODEL if thread.is_unfinished else ENDED)
    left = timers.after_tick(thread.timers, tick, tick.at or UNDATED)
    return _afresh(_stepped(thread, tick, turn, timers=left))


def _timer_set(thread: Thread, timer: entries.TimerSet | entries.MonitorSet) -> Thread:
    return replace(thread, timers=timers.with_timer(thread.timers, timer, timer.at or thread.at))


def _task_changed(thread: Thread, state: entries.TaskState) -> Thread:
    task = BackgroundTask(state.at or thread.at, state.status)
    tasks = with_newest(thread.tasks, state.task_id, task)
    return replace(thread, tasks=tasks, timers=without(thread.timers, digest(state.task_id)))


def _todos_changed(thread: Thread, todos: entries.Todos) -> Thread:
    return replace(thread, todos=thread.todos.after(todos, todos.at or thread.at))


def _made(thread: Thread, artifact: entries.Artifact) -> Thread:
    return replace(thread, edits=thread.edits.after_artifact(artifact, artifact.at or thread.at))


def _queued(thread: Thread, message: entries.MessageQueued) -> Thread:
    key, at = digest(message.text.strip()), message.at or thread.at
    return replace(thread, queued=with_newest(thread.queued, key, at, _QUEUED_KEPT))


def _titled(thread: Thread, title: entries.Title) -> Thread:
    if title.is_chosen:
        return replace(thread, chosen_title=title.offset)
    return replace(thread, made_title=title.offset)


def _met_unknown_record(thread: Thread, record: entries.Unfamiliar) -> Thread:
    """Take an unfamiliar record for a sign of life. It moves no turn that is over."""
    kinds = dict.fromkeys((*thread.unfamiliar, record.kind[:_KIND_LENGTH]))
    at = max(thread.at, record.at) if record.at and thread.is_unfinished else thread.at
    return replace(thread, at=at, has_unknown_end=True, unfamiliar=tuple(kinds)[:_KINDS_KEPT])


def _placed(thread: Thread, place: entries.Place) -> Thread:
    # In the middle of a rebase there is no branch, and another folder has its own.
    branches = {thread.branch, place.branch}
    has_changed = len(branches - {None, "", "HEAD"}) == 2 and place.folder == thread.folder
    return replace(
        thread,
        branch_changed_at=place.at if has_changed else thread.branch_changed_at,
        began_at=thread.began_at or place.at,
        session_id=thread.session_id or place.session,
        first_folder=thread.first_folder or place.folder,
        folder=place.folder or thread.folder,
        branch=place.branch or thread.branch,
        has_client=thread.has_client if place.is_headless is None else place.has_client,
        teammate=thread.teammate or place.teammate,
        has_visible_process=thread.has_visible_process or place.has_visible_process,
        is_headless=thread.is_headless if place.is_headless is None else place.is_headless,
    )


def _billed(thread: Thread, usage: entries.Usage) -> Thread:
    if usage.requested_at:
        thread = replace(thread, last_request=usage.requested_at)
    # Older versions kept an agent's replies with its parent's. There they are a sign of life.
    is_life = usage.agent_id and usage.at and thread.calls
    return replace(thread, at=max(thread.at, usage.at or UNDATED)) if is_life else thread


# A test holds that each kind of entry is here.
_STEPS: dict[type[Entry], Callable[[Thread, Any], Thread]] = {
    entries.Announcement: _announced,
    entries.ApiError: _halted,
    entries.BlockedStop: _stop_blocked,
    entries.Call: _called,
    entries.SlashCommand: _commanded,
    entries.Compaction: _compacted,
    entries.Damage: lambda thread, _: replace(thread, has_damaged_record=True),
    entries.Artifact: _made,
    entries.Exit: _exited,
    entries.Injected: _injected,
    entries.Memo: lambda thread, memo: replace(thread, memo=memo.text),
    entries.MonitorSet: _timer_set,
    entries.Notice: _noticed,
    entries.Permissions: lambda thread, entry: replace(thread, bypasses=entry.are_bypassed),
    entries.Place: _placed,
    entries.Prompt: _prompted,
    entries.MessageQueued: _queued,
    entries.Question: _questioned,
    entries.QuotaFigures: lambda thread, entry: replace(thread, quotas=entry.quotas),
    entries.Reply: _replied,
    entries.Request: _requested,
    entries.Result: _answered,
    entries.TaskState: _task_changed,
    entries.Tick: _ticked,
    entries.TimerSet: _timer_set,
    entries.Title: _titled,
    entries.Todos: _todos_changed,
    entries.TurnEnd: _ended,
    entries.Unfamiliar: _met_unknown_record,
    entries.Usage: _billed,
    entries.WillYield: _will_yield,
}
