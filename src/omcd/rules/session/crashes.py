"""Sessions whose process went in the middle of their work: alone, or with several others."""

from collections.abc import Iterator
from datetime import datetime

from omcd.base.wording import span
from omcd.model.events import SessionCrashed
from omcd.model.facts import Interface, Process, ProcessStatus
from omcd.model.verdicts import NoVerdict, Verdict
from omcd.rules.case import Conclusion, Rule, cannot_tell
from omcd.rules.phases import timers_of
from omcd.rules.session_case import RESUMING, SessionCase
from omcd.transcripts.fold import Thread

_KIND = "crash"


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    if case.is_unknown:
        yield cannot_tell(case.subject(_KIND))
    elif (process := case.crashed_process(case.session)) and _was_at_work(case, process):
        yield _died(case, process)
    elif case.process is None and case.session.main and _left_in_mid_run(case.session.main):
        yield _cut_off(case, case.session.main)


def _was_at_work(case: SessionCase, process: Process) -> bool:
    session, main = case.session, case.session.main
    if process.status is ProcessStatus.BUSY or process.is_at_prompt:
        return True
    if main and (timers_of(case, session, process) or (main.halt and main.halt.will_go_on)):
        return True
    is_open = any(t.is_unfinished and process.began_before(t.at) for t in session.threads)
    return is_open and process.may_be_busy


def _died(case: SessionCase, process: Process) -> Conclusion:
    settings, subject = case.settings, case.subject(_KIND)
    times = (
        case.session.last_activity,
        process.last_seen,
        process.status_since,
        process.started_at,
    )
    last = max(filter(None, times), default=None)
    if last is None or case.is_over(last, settings.session_memory):
        return NoVerdict(subject, "it crashed, but too long ago to report")
    # It may have lived until just before the sweep after the one that last saw it.
    if process.interface is Interface.DETACHED and not case.is_over(
        last, settings.sweep_interval + settings.restart_delay
    ):
        return NoVerdict(subject, "Claude Code restarts a background session by itself")
    story = f"crashed {_doing(case)}, and was last alive {span(case.now - last)} ago"
    return _verdict(case, SessionCrashed.DIED, story, process.pid)


def _left_in_mid_run(main: Thread) -> bool:
    return main.has_exited and main.is_in_mid_run and not main.continued_in


def _cut_off(case: SessionCase, main: Thread) -> Conclusion:
    """Judge an exit in mid-run. It bears no time, so the transcript's mtime stands in."""
    settings, subject, own = case.settings, case.subject(_KIND), main.written_at
    if case.is_over(own, settings.session_memory):
        return NoVerdict(subject, "it exited too long ago to report")
    exits = [other.written_at for other in case.facts.recent.values() if _left_in_mid_run(other)]

    def together_from(start: datetime) -> int:
        return sum(start <= at <= start + settings.cut_off_window for at in exits)

    starts = (at for at in exits if own - settings.cut_off_window <= at <= own)
    # Once one of them is resumed the others are too few, and are cut off all the same.
    is_reported = subject in case.memory.reported
    if not is_reported and all(together_from(at) < settings.cut_off_threshold for at in starts):
        return NoVerdict(subject, "it exited in mid-turn by itself, as when its terminal is closed")
    story = f"was cut off {_doing(case)} {span(case.now - own)} ago, together with other sessions"
    return _verdict(case, SessionCrashed.CUT_OFF, story, None)


def _doing(case: SessionCase) -> str:
    main = case.session.main
    if main and main.calls:
        return f"in {main.calls[-1].tool}"
    is_waiting = main and not main.is_in_mid_run and (main.timers or main.halt)
    return "while it waited to go on" if is_waiting else "in the middle of a turn"


def _verdict(case: SessionCase, reason: SessionCrashed, story: str, pid: int | None) -> Verdict:
    main = case.session.main
    call = main.calls[-1] if main and main.calls else None
    return case.verdict(
        _KIND,
        reason,
        story,
        {"pid": pid, "tool": call and call.tool},
        level="error",
        occasion=main.last_progress if main else None,
        detail=main and main.quote(call),
        advice=f"resume it; {RESUMING}"
        if case.resume_command
        else "it kept no transcript, so start it afresh",
        command=case.resume_command or case.pane_command,
        headline="was cut off" if reason is SessionCrashed.CUT_OFF else None,
    )


RULES = [Rule("crashes", (SessionCrashed,), _judge)]
