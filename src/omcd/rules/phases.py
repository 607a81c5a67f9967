"""The one function that says which phase a session is in."""

from datetime import datetime, timedelta
from typing import NamedTuple

from omcd.model.facts import Liveness, Phase, Process, ProcessStatus, latest
from omcd.model.subjects import Subject
from omcd.rules.context import Context
from omcd.transcripts.parts import OpenCall
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread
from omcd.transcripts.timers import Timer
from omcd.transcripts.turn import MID_REPLY, Halt

_YIELD_SLACK = timedelta(seconds=8)  # Codex yields a second late, and later on a busy machine.


class Stage(NamedTuple):
    phase: Phase
    since: datetime | None
    evidence: str
    until: datetime | None = None  # When a scheduled session is due to go on, if that is known.


class HeldCall(NamedTuple):
    """A call that is overdue to yield, which only an approval prompt can explain.

    A long Codex call yields after a set time: it returns its output so far, and runs on.
    """

    since: datetime  # When the call should have yielded. The prompt opened no later than this.
    thread: Thread
    call: OpenCall


def stage_of(ctx: Context, session: Session) -> Stage:
    """The first phase that fits."""
    process, liveness = session.process, ctx.liveness_of(session)
    if liveness is Liveness.UNKNOWN or (process and process.is_remembered and session.hidden):
        return Stage(Phase.UNKNOWN, session.last_activity, "its evidence cannot be read or probed")
    if process and process.pause:
        return Stage(Phase.PAUSED, process.pause.at, "omcd has left a marker for the brake")
    if process and process.status is ProcessStatus.UNKNOWN:
        evidence = f"omcd does not understand its status: {process.status_text}"
        return Stage(Phase.UNKNOWN, process.status_since, evidence)
    if process and not session.threads and _is_long_busy(ctx, process):
        evidence = "the registry has long said busy, and no transcript shows whether it moves"
        return Stage(Phase.UNKNOWN, process.status_since, evidence)
    if process or (session.main and ctx.may_be_live(session)):
        return _alive(ctx, session, process)
    if liveness is Liveness.ALIVE and not session.has_exited and not session.processes:
        return Stage(Phase.UNKNOWN, session.last_activity, "another process may be running it")
    evidence = "its process has exited" if session.has_exited else "no process of it runs"
    return Stage(Phase.GONE, session.silent_since, evidence)


def _is_long_busy(ctx: Context, process: Process) -> bool:
    since = process.status is ProcessStatus.BUSY and process.status_since
    return bool(since and ctx.is_over(since, ctx.settings.stuck_tool_threshold))


def _alive(ctx: Context, session: Session, process: Process | None) -> Stage:
    main = session.main
    is_busy = process is not None and _is_busy(session, process)
    since = (process and process.status_since) or (main.at if main else None)
    if process and process.is_at_prompt:
        return Stage(Phase.WAITING, since, f"its process says: {process.waiting_for or 'waiting'}")
    if held := held_call(ctx, session):
        return Stage(Phase.WAITING, held.since, "a call is open past the time at which it yields")
    if main and main.halt and not is_busy:
        return _halted(ctx, main, main.halt)
    if process and main and _is_held_by_dialog(process, main):
        return Stage(Phase.WAITING, since, "a dialog is open, and its turn is not over")
    at_work = [thread for thread in session.threads if _is_at_work(ctx, thread, process)]
    if first_try := _retrying_since(at_work):
        evidence = "its transcript shows request after request, and no reply"
        return Stage(Phase.RETRYING, first_try, evidence)
    if is_busy:
        return Stage(Phase.WORKING, since, "its process says: busy")
    return Stage(Phase.WORKING, since, "a turn is open") if at_work else _at_rest(ctx, session)


def held_call(ctx: Context, session: Session) -> HeldCall | None:
    """The call that has waited longest for approval, where the process does not show prompts."""
    process = session.process
    if process is None or not process.hides_prompts:
        return None
    # A call's timer stands still while the machine sleeps. A prompt that was seen before stays.
    was_seen = Subject.trouble(session.id, "prompt") in ctx.memory.logged
    woke_at = None if was_seen else ctx.woke_at
    held = []
    for thread in session.threads:
        if thread.bypasses or not thread.calls or not process.began_before(thread.at):
            continue
        call = thread.calls[0]  # Later calls queue behind the first.
        if call.yields_after is None:
            continue
        limit = call.yields_after + _YIELD_SLACK
        if ctx.is_over(max(thread.at, woke_at or thread.at), limit):
            held.append(HeldCall(thread.at + limit, thread, call))
    return min(held, key=lambda each: each.since, default=None)


def _is_busy(session: Session, process: Process) -> bool:
    # The registry calls a team's leader busy while any teammate has a pane, even an idle one.
    is_idle = session.teammates and not any(mate.is_unfinished for mate in session.teammates)
    return process.status is ProcessStatus.BUSY and not is_idle


def _halted(ctx: Context, main: Thread, halt: Halt) -> Stage:
    due = halt.resets_at and max(halt.resets_at, ctx.woke_at or halt.resets_at)
    if halt.will_go_on and due and not ctx.is_over(due, ctx.settings.usage_limit_delay):
        evidence = "Claude Code has said that it will go on"
        return Stage(Phase.SCHEDULED, main.at, evidence, halt.resets_at)
    return Stage(Phase.HALTED, main.at, "its transcript ends on an API error")


def _is_held_by_dialog(process: Process, main: Thread) -> bool:
    is_in_turn = (main.is_unfinished or main.turn == MID_REPLY) and process.began_before(main.at)
    return process.status is ProcessStatus.IN_DIALOG and is_in_turn


def _retrying_since(at_work: list[Thread]) -> datetime | None:
    """Since when every thread has been retrying, but for those that wait for others."""
    leaves = [t for t in at_work if not (t.calls and all(call.delegates for call in t.calls))]
    if leaves and all(thread.is_retrying for thread in leaves):
        return max(thread.tries[0] for thread in leaves)
    return None


def _is_at_work(ctx: Context, thread: Thread, process: Process | None) -> bool:
    """Whether a thread works. Esc may leave no record, so the registry decides if it can."""
    if not thread.is_unfinished or (process and not process.began_before(thread.at)):
        return False
    if process is None or process.status in (ProcessStatus.UNSTATED, ProcessStatus.BUSY):
        return True
    # A teammate works while its leader idles.
    is_later = process.status_since is None or thread.at > process.status_since
    may_be_working = bool(thread.agent_id) and is_later
    return may_be_working and not ctx.is_over(thread.at, ctx.settings.stuck_tool_threshold)


def _at_rest(ctx: Context, session: Session) -> Stage:
    since = quiet_since(session)
    pending = [timer for timer in timers_of(ctx, session) if not _is_overdue(ctx, session, timer)]
    if pending:
        evidence = "its turn is over, and a timer or a monitor is set"
        return Stage(Phase.SCHEDULED, since, evidence, first_due(pending))
    return Stage(Phase.ENDED, since, "no turn is open, and no timer is pending")


def quiet_since(session: Session) -> datetime | None:
    """A session's last step, or its start. The registry's time would move with every menu."""
    started_at = session.process.started_at if session.process else None
    steps = (thread.at for thread in (*session.threads, *session.teammates))
    return latest(started_at, *steps)


def timers_of(ctx: Context, session: Session, process: Process | None = None) -> list[Timer]:
    """The timers that this process has set or fired. A timer dies with its process."""
    process = process or session.process
    return [
        timer
        for timer in (session.main.timers.values() if session.main else ())
        if (process is None or process.began_before(timer.at))
        and not (timer.expires and ctx.is_over(timer.expires, timedelta()))
    ]


def first_due(timers: list[Timer]) -> datetime | None:
    return min(filter(None, (timer.due for timer in timers)), default=None)


def _is_overdue(ctx: Context, session: Session, timer: Timer) -> bool:
    """Whether a timer should have fired by now. No timer fires during a turn."""
    if timer.due is None:
        return False
    since = max(filter(None, (timer.due, quiet_since(session), ctx.woke_at)))
    return ctx.is_over(since, ctx.settings.ended_threshold)
