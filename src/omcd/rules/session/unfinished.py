"""Runs that have ended with something left undone, which nothing will take up by itself."""

from collections.abc import Iterator
from dataclasses import replace

from omcd.base.wording import listing, span
from omcd.model.events import SessionUnfinished
from omcd.model.facts import Interface, Phase, ProcessStatus
from omcd.model.verdicts import NoVerdict, Verdict
from omcd.rules.phases import quiet_since, timers_of
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.rules.session_case import RESUMING, SessionCase
from omcd.transcripts.fold import UNDATED, Ending, Thread

_KIND = "unfinished"


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    main, phase, subject = case.session.main, case.stage.phase, case.subject(_KIND)
    since, settings = quiet_since(case.session), case.settings
    if phase is Phase.UNKNOWN or (case.process and case.session.hidden and not main):
        yield cannot_tell(subject)
    elif main is None or since is None or case.session.stopped_at:
        return
    elif case.process and phase is Phase.ENDED and (found := _left_by_live(case, main)):
        # A mode lets its session rest while a command runs in the background, which wakes it.
        is_expecting = (
            found[0] is SessionUnfinished.MODE
            and case.process.status is ProcessStatus.IN_BACKGROUND
        )
        threshold = settings.stuck_tool_threshold if is_expecting else settings.ended_threshold
        is_told = bool(main.revivals) and main.revivals[-1] > (main.last_success or UNDATED)
        if case.has_lasted(_KIND, since, threshold):
            reason, story = found
            advice = f"type a prompt {case.where} to let it go on"
            verdict = _verdict(
                case, main, reason, f"stopped {span(case.now - since)} ago {story}", advice
            )
            due = (timer.due for timer in timers_of(case, case.session) if timer.due)
            began = max([since, *due]) if reason is SessionUnfinished.WAKEUP else since
            yield replace(verdict, found_at=began + threshold)
        else:
            yield NoVerdict(subject, "its turn has only just ended", is_undecided=is_told)
    elif phase is Phase.GONE and main.is_headless and (found := _left_by_headless(case, main)):
        is_stale = case.is_over(since, settings.session_memory)
        if case.is_over(since, settings.ended_threshold) and not is_stale:
            reason, story = found
            advice = f"run it again, or resume it; {RESUMING}"
            yield _verdict(
                case, main, reason, f"exited {span(case.now - since)} ago {story}", advice
            )


def _is_cut(main: Thread) -> bool:
    """Whether its turn was left open. A record that omcd does not know may have ended it."""
    return main.ending is Ending.CUT and not main.is_obscure


def _left_by_live(case: SessionCase, main: Thread) -> tuple[SessionUnfinished, str] | None:
    process = case.process
    if case.modes:
        return (
            SessionUnfinished.MODE,
            f"with {listing([mode.name for mode in case.modes])} still on",
        )
    if main.goal == "paused":
        return SessionUnfinished.GOAL, "with its goal paused and not met"
    if timers_of(case, case.session):
        return SessionUnfinished.WAKEUP, "to wait for a timer, which is overdue"
    if process and _is_cut(main):
        # Whoever resumes a session is at it, but Claude Code restarts a background one by itself.
        is_restarted = not process.began_before(main.at)
        if (
            process.interface is Interface.DETACHED
            if is_restarted
            else case.worked > case.settings.long_turn_threshold
        ):
            return SessionUnfinished.CUT, "in the middle of a turn"
    return None


def _left_by_headless(case: SessionCase, main: Thread) -> tuple[SessionUnfinished, str] | None:
    if main.ending is Ending.DENIAL:
        return (
            SessionUnfinished.DENIAL,
            "after its last call was denied, with nobody there to allow it",
        )
    if main.goal == "paused":
        return SessionUnfinished.GOAL, "with its goal not met"
    if _is_cut(main) and case.worked > case.settings.long_turn_threshold:
        return SessionUnfinished.CUT, "in the middle of a turn"
    return None


def _verdict(
    case: SessionCase, main: Thread, reason: SessionUnfinished, story: str, advice: str
) -> Verdict:
    return case.verdict(
        _KIND,
        reason,
        story,
        {"modes": [mode.name for mode in case.modes] or None},
        advice=advice,
        occasion=main.last_progress,
        detail=main.quote(main.last_words),
        command=case.pane_command if case.process else case.resume_command,
    )


RULE = Rule("unfinished", (SessionUnfinished,), _judge)
