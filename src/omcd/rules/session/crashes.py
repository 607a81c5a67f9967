"""Sessions whose process went in the middle of their work: alone, or with several others."""

from collections.abc import Iterator
from datetime import datetime

from omcd.base.wording import listing, span
from omcd.model.events import SessionCrashed
from omcd.model.facts import Interface, Liveness, Process, ProcessStatus, latest
from omcd.model.verdicts import Skipped, Verdict
from omcd.rules.context import Conclusion, Rule, cannot_tell
from omcd.rules.phases import timers_of
from omcd.rules.session_context import RESUMING, SessionContext
from omcd.transcripts.thread import Thread

_KIND = "crash"


def _judge(ctx: SessionContext) -> Iterator[Conclusion]:
    if ctx.is_unknown:
        yield cannot_tell(ctx.subject(_KIND))
    elif ctx.session.has_left_team:
        return
    elif (process := ctx.crashed_process(ctx.session)) and _was_at_work(ctx, process):
        yield _died(ctx, process) if process.pid else _died_unseen(ctx)
    elif ctx.process is None and ctx.session.main and _left_in_mid_run(ctx.session.main):
        yield _cut_off(ctx, ctx.session.main)
    elif ctx.facts.would_be_seen and ctx.session.main and _may_have_died(ctx, ctx.session.main):
        yield _died_unseen(ctx)


def _was_at_work(ctx: SessionContext, process: Process) -> bool:
    session, main = ctx.session, ctx.session.main
    if process.status is ProcessStatus.BUSY or process.is_at_prompt:
        return True
    if main and (timers_of(ctx, session, process) or (main.halt and main.halt.will_go_on)):
        return True
    if _left_open_between_turns(ctx, process):
        return True
    # A teammate is never resumed, so one process has written its whole transcript.
    own = (t for t in session.threads if t.teammate or process.began_before(t.at))
    is_open = any(thread.is_unfinished for thread in own)
    return is_open and process.may_be_busy


def _left_open_between_turns(ctx: SessionContext, process: Process) -> str | None:
    """What would have started a dead process's next turn: a mode, or a task in the background."""
    main = ctx.session.main
    if main is None or ctx.liveness is Liveness.ENDED:
        return None
    # omcd expires a dead session's modes, and that must not put an end to the report of its crash.
    expired = (each.mode for each in ctx.facts.expiries if process.began_before(each.at))
    if modes := sorted({*(mode.name for mode in ctx.modes), *expired}):
        return f"{listing(modes)} still on"
    # Prefer the registry's status. If the entry has been deleted, use the transcript.
    tasks = (main.tasks[each] for each in main.in_background("agent", "command"))
    is_in_transcript = process.is_remembered and any(process.began_before(t.at) for t in tasks)
    has_task = process.status is ProcessStatus.IN_BACKGROUND or is_in_transcript
    return "a task still in the background" if has_task else None


def _died(ctx: SessionContext, process: Process) -> Conclusion:
    settings, subject = ctx.settings, ctx.subject(_KIND)
    own_times = process.last_seen, process.status_since, process.started_at
    last = latest(ctx.session.last_activity, *own_times)
    if last is None or ctx.is_over(last, settings.session_memory):
        return Skipped(subject, "it crashed, but too long ago to report")
    # `last_seen` can be one sweep old, so add `sweep_interval`.
    time_to_restart = settings.sweep_interval + settings.restart_delay
    if process.interface is Interface.DETACHED and not ctx.is_over(last, time_to_restart):
        return Skipped(subject, "Claude Code restarts a background session by itself")
    story = f"crashed {_doing(ctx)}, and was last alive {span(ctx.now - last)} ago"
    return _verdict(ctx, SessionCrashed.DIED, story, process.pid)


def _may_have_died(ctx: SessionContext, main: Thread) -> bool:
    has_ended = main.has_exited or main.has_unknown_end or ctx.liveness is Liveness.ENDED
    return not (has_ended or ctx.session.unknown_processes)


def _died_unseen(ctx: SessionContext) -> Conclusion:
    """Judge a session whose process omcd never saw, and which may yet run outside omcd's view."""
    main, subject = ctx.session.main, ctx.subject(_KIND)
    last = ctx.session.last_activity or (main.at if main else ctx.now)
    if ctx.is_over(last, ctx.settings.session_memory):
        return Skipped(subject, "it crashed, but too long ago to report")
    if not ctx.has_lasted(_KIND, last, ctx.settings.ended_threshold):
        return Skipped(subject, "no process is known for it, but it has only just written")
    story = f"crashed {_doing(ctx)}, and last wrote {span(ctx.now - last)} ago"
    return _verdict(ctx, SessionCrashed.DIED, story, None)


def _left_in_mid_run(main: Thread) -> bool:
    return main.has_exited and main.is_in_mid_run and not main.continued_in


def _cut_off(ctx: SessionContext, main: Thread) -> Conclusion:
    """Judge an exit in mid-run. Its record has no time, so the transcript's mtime stands in."""
    settings, subject, own = ctx.settings, ctx.subject(_KIND), main.written_at
    if ctx.is_over(own, settings.session_memory):
        return Skipped(subject, "it exited too long ago to report")
    tmux_of, tmux = ctx.facts.tmux_of, ctx.facts.tmux_of.get(ctx.session.id)
    if tmux and not tmux.is_gone:
        return Skipped(subject, "its pane was closed, and its tmux server lived on")
    exits = [
        other.written_at
        for session_id, other in ctx.facts.recent.items()
        if _left_in_mid_run(other) and tmux_of.get(session_id) == tmux
    ]
    enough = settings.tmux_cut_off_threshold if tmux else settings.cut_off_threshold

    def together_from(start: datetime) -> int:
        return sum(start <= at <= start + settings.cut_off_window for at in exits)

    starts = (at for at in exits if own - settings.cut_off_window <= at <= own)
    # Keep a reported incident open, even if resuming other sessions has left too few exits.
    is_reported = subject in ctx.memory.reported
    if not is_reported and all(together_from(at) < enough for at in starts):
        return Skipped(subject, "it exited in mid-turn by itself, as when its terminal is closed")
    story = f"was cut off {_doing(ctx)} {span(ctx.now - own)} ago, together with other sessions"
    story += ", when their tmux server went" if tmux else ""
    return _verdict(ctx, SessionCrashed.CUT_OFF, story, None)


def _doing(ctx: SessionContext) -> str:
    main = ctx.session.main
    if main and main.calls:
        return f"in {main.calls[-1].tool}"
    is_waiting = main and not main.is_in_mid_run and (main.timers or main.halt)
    if is_waiting:
        return "while it waited to go on"
    process = ctx.crashed_process(ctx.session) if main and not main.is_unfinished else None
    if process and (left := _left_open_between_turns(ctx, process)):
        return f"between turns, with {left}"
    return "in the middle of a turn"


def _verdict(ctx: SessionContext, reason: SessionCrashed, story: str, pid: int | None) -> Verdict:
    main = ctx.session.main
    call = main.calls[-1] if main and main.calls else None
    return ctx.ending(
        _KIND,
        reason,
        story,
        {"pid": pid, "tool": call and call.tool},
        level="error",
        detail=main and main.quote(call),
        advice=f"resume it; {RESUMING}"
        if ctx.resume_command
        else "it kept no transcript, so start it afresh",
        command=ctx.resume_command or ctx.pane_command,
        headline="was cut off" if reason is SessionCrashed.CUT_OFF else None,
    )


RULES = [Rule("crashes", (SessionCrashed,), _judge)]
