"""Runs that have ended with something left undone, which nothing will take up by itself."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from omcd.base.wording import listing, span, undo_command
from omcd.model.events import ModeLapsed, SessionUnfinished
from omcd.model.facts import Interface, Phase, ProcessStatus
from omcd.model.verdicts import NoVerdict, Verdict
from omcd.rules.case import Conclusion, Rule, cannot_tell
from omcd.rules.phases import quiet_since, timers_of
from omcd.rules.session_case import RESUMING, SessionCase
from omcd.transcripts.fold import UNDATED, Ending, Thread

_KIND = "unfinished"


def _unfinished(case: SessionCase) -> Iterator[Conclusion]:
    main, phase, subject = case.session.main, case.stage.phase, case.subject(_KIND)
    since, settings = quiet_since(case.session), case.settings
    if phase is Phase.UNKNOWN or (case.process and case.session.hidden and not main):
        yield cannot_tell(subject)
    elif main is None or since is None or case.session.stopped_at:
        return
    elif case.process and phase is Phase.ENDED and (found := _left_by_live(case, main)):
        yield _of_live(case, main, since, *found)
    elif phase is Phase.GONE and main.is_headless and (found := _left_by_headless(case, main)):
        is_stale = case.is_over(since, settings.session_memory)
        if case.is_over(since, settings.ended_threshold) and not is_stale:
            story = f"exited {span(case.now - since)} ago {found[1]}"
            yield _verdict(case, main, found[0], story, f"run it again, or resume it; {RESUMING}")


def _of_live(
    case: SessionCase, main: Thread, since: datetime, reason: SessionUnfinished, story: str
) -> Conclusion:
    threshold = case.settings.ended_threshold
    # A mode lets its session rest while a command runs in the background, which wakes it.
    is_expecting = case.process and case.process.status is ProcessStatus.IN_BACKGROUND
    if reason is SessionUnfinished.MODE and is_expecting:
        threshold = case.settings.stuck_tool_threshold
    if not case.has_lasted(_KIND, since, threshold):
        is_told = bool(main.revivals) and main.revivals[-1] > (main.last_success or UNDATED)
        return NoVerdict(case.subject(_KIND), "its turn has only just ended", is_undecided=is_told)
    story = f"stopped {span(case.now - since)} ago {story}"
    verdict = _verdict(case, main, reason, story, f"type a prompt {case.where} to let it go on")
    due = (timer.due for timer in timers_of(case, case.session) if timer.due)
    began = max([since, *due]) if reason is SessionUnfinished.WAKEUP else since
    return replace(verdict, found_at=began + threshold)


def _is_cut(main: Thread) -> bool:
    """Whether its turn was left open. A record that omcd does not know may have ended it."""
    return main.ending is Ending.CUT and not main.is_obscure


def _left_by_live(case: SessionCase, main: Thread) -> tuple[SessionUnfinished, str] | None:
    process = case.process
    if case.modes:
        names = listing([mode.name for mode in case.modes])
        return SessionUnfinished.MODE, f"with {names} still on"
    if main.goal == "paused":
        return SessionUnfinished.GOAL, "with its goal paused and not met"
    if timers_of(case, case.session):
        return SessionUnfinished.WAKEUP, "to wait for a timer, which is overdue"
    if process and _is_cut(main):
        # Whoever resumes a session is at it, but Claude Code restarts a background one by itself.
        is_restarted = not process.began_before(main.at)
        is_long = case.worked > case.settings.long_turn_threshold
        if process.interface is Interface.DETACHED if is_restarted else is_long:
            return SessionUnfinished.CUT, "in the middle of a turn"
    return None


def _left_by_headless(case: SessionCase, main: Thread) -> tuple[SessionUnfinished, str] | None:
    if main.ending is Ending.DENIAL:
        story = "after its last call was denied, with nobody there to allow it"
        return SessionUnfinished.DENIAL, story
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


def _lapsed_modes(case: SessionCase) -> Iterator[Conclusion]:
    """Sessions that are back, and would go on without the mode that omcd expired meanwhile."""
    process = case.process
    for expiry in case.facts.expiries:
        kind = f"lapsed {expiry.action_id}"
        if case.is_unknown:
            yield cannot_tell(case.subject(kind))
        # Whoever has worked a whole day without it does not miss it.
        elif process and not case.is_over(
            max(expiry.at, process.started_at or expiry.at), case.settings.session_memory
        ):
            yield case.verdict(
                kind,
                ModeLapsed.RESUMED,
                f"is back, but omcd expired its {expiry.mode} while it was down",
                {"mode": expiry.mode},
                advice="undo that to switch it on again",
                command=undo_command(expiry.action_id),
            )


RULES = [
    Rule("unfinished", (SessionUnfinished,), _unfinished),
    Rule("lapsed_modes", (ModeLapsed,), _lapsed_modes),
]
