"""Runs that have ended with something left undone, which nothing will take up by itself."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from omcd.base.wording import listing, span, undo_command
from omcd.model.events import ModeLapsed, SessionUnfinished
from omcd.model.facts import Interface, Phase, ProcessStatus
from omcd.model.verdicts import Skipped, Verdict
from omcd.rules.context import Conclusion, Rule, cannot_tell
from omcd.rules.failed_jobs import as_failed_job, is_red, why_nothing_was_done
from omcd.rules.phases import quiet_since, timers_of
from omcd.rules.session_context import RESUMING, SessionContext
from omcd.transcripts.checks import CheckResult
from omcd.transcripts.parts import UNDATED
from omcd.transcripts.thread import Ending, Thread

_KIND = "unfinished"
_STOPPED_GOALS = {
    "paused": "with its goal paused and not met",
    "blocked": "with its goal blocked",
    "limited": "with its goal at its budget or the usage limit",
}


def _unfinished(ctx: SessionContext) -> Iterator[Conclusion]:
    main, phase, subject = ctx.session.main, ctx.stage.phase, ctx.subject(_KIND)
    since, settings = quiet_since(ctx.session), ctx.settings
    if phase is Phase.UNKNOWN or (ctx.process and ctx.session.hidden and not main):
        yield cannot_tell(subject)
    elif main is None or since is None or ctx.session.stopped_at:
        return
    elif ctx.process and phase is Phase.ENDED and (found := _left_by_live(ctx, main)):
        yield _of_live(ctx, main, since, *found)
    elif phase is Phase.GONE and (found := _left_by_gone(ctx, main)):
        reason, how = found
        story = f"{'exited' if main.is_headless else 'stopped'} {span(ctx.now - since)} ago {how}"
        steps = "run it again, or resume it" if main.is_headless else "resume it"
        verdict = _verdict(ctx, main, reason, story, f"{steps}; {RESUMING}")
        if ctx.is_over(since, settings.ended_threshold):
            yield as_failed_job(ctx, main, verdict, lambda run: _shape(run) == _shape(main))


def _shape(main: Thread) -> tuple[object, ...]:
    """What two runs share if they were left unfinished in the same way."""
    how = main.ending, main.ended_by, main.goal, main.is_in_mid_run, main.has_exited
    return *how, is_red(main), bool(why_nothing_was_done(main))


def _of_live(
    ctx: SessionContext, main: Thread, since: datetime, reason: SessionUnfinished, story: str
) -> Conclusion:
    threshold = ctx.settings.ended_threshold
    # Under a mode, a session may rest until a background command ends and wakes it.
    is_expecting = ctx.process and ctx.process.status is ProcessStatus.IN_BACKGROUND
    if reason is SessionUnfinished.MODE and is_expecting:
        threshold = ctx.settings.stuck_tool_threshold
    if not ctx.has_lasted(_KIND, since, threshold):
        last_success = main.setbacks.last_success or UNDATED
        was_revived = bool(main.revivals) and main.revivals[-1] > last_success
        return Skipped(ctx.subject(_KIND), "its turn has only just ended", is_undecided=was_revived)
    story = f"stopped {span(ctx.now - since)} ago {story}"
    advice = f"type a prompt {ctx.where} to let it go on"
    if main.goal in ("blocked", "limited"):  # A prompt does not resume such a goal.
        advice = f"type /goal {ctx.where} to see the goal, and resume or clear it"
    verdict = _verdict(ctx, main, reason, story, advice)
    due = (timer.due for timer in timers_of(ctx, ctx.session) if timer.due)
    began = max([since, *due]) if reason is SessionUnfinished.WAKEUP else since
    return replace(verdict, found_at=began + threshold)


def _is_cut(main: Thread) -> bool:
    """Whether a thread's turn was left open. A record that omcd does not know may have ended it."""
    return main.ending is Ending.CUT and main.ended_by != "refusal" and not main.has_unknown_end


def _left_by_live(ctx: SessionContext, main: Thread) -> tuple[SessionUnfinished, str] | None:
    process = ctx.process
    if ctx.modes:
        names = listing([mode.name for mode in ctx.modes])
        return SessionUnfinished.MODE, f"with {names} still on"
    if main.goal in _STOPPED_GOALS:
        return SessionUnfinished.GOAL, _STOPPED_GOALS[main.goal]
    if timers_of(ctx, ctx.session):
        return SessionUnfinished.WAKEUP, "to wait for a timer, which is overdue"
    if process and _is_cut(main):
        # A resumed session has a person at it, unless Claude Code restarted it in the background.
        is_restarted = not process.began_before(main.at)
        is_long = ctx.worked > ctx.settings.long_turn_threshold
        if process.interface is Interface.DETACHED if is_restarted else is_long:
            return SessionUnfinished.CUT, "in the middle of a turn"
    return None


def _left_by_gone(ctx: SessionContext, main: Thread) -> tuple[SessionUnfinished, str] | None:
    """What a session left undone, if no person may have seen it end."""
    is_unseen = main.is_headless or ctx.session.may_have_ended_unseen
    # An API error that has stopped a goal is reported as a halt.
    if is_unseen and main.goal in ("blocked", "limited") and not main.halt:
        return SessionUnfinished.GOAL, _STOPPED_GOALS[main.goal]
    if not main.is_headless:
        return None
    if main.ending is Ending.DENIAL:
        story = "after its last call was denied, with nobody there to allow it"
        return SessionUnfinished.DENIAL, story
    if main.goal == "paused":
        return SessionUnfinished.GOAL, "with its goal not met"
    if main.ended_by == "limit":
        return SessionUnfinished.CUT, "at its limit of turns"
    if _has_killed_an_agent(ctx, main):
        return SessionUnfinished.CUT, "and killed an agent that was still at work"
    if _is_cut(main) and ctx.worked > ctx.settings.long_turn_threshold:
        return SessionUnfinished.CUT, "in the middle of a turn"
    has_replied = main.ending in (Ending.REPLY, Ending.QUESTION)
    if has_replied and ctx.outcome.check is CheckResult.FAILED:
        return SessionUnfinished.CHECK, f"after working for {span(ctx.worked)}"
    if why := why_nothing_was_done(main):
        return SessionUnfinished.NOTHING_DONE, why
    return None


def _has_killed_an_agent(ctx: SessionContext, main: Thread) -> bool:
    """Whether a run gave up waiting for a background agent, as `claude -p` does in time."""
    is_by_itself = main.has_exited and main.ending in (Ending.REPLY, Ending.QUESTION)
    awaited = main.in_background("agent") if is_by_itself and not main.continued_in else ()
    return any(
        agent.agent_id in awaited and agent.ending in (Ending.INTERRUPT, Ending.CUT)
        for agent in ctx.session.agents
    )


def _verdict(
    ctx: SessionContext, main: Thread, reason: SessionUnfinished, story: str, advice: str
) -> Verdict:
    is_check = reason is SessionUnfinished.CHECK
    return ctx.ending(
        _KIND,
        reason,
        story,
        {
            "modes": [mode.name for mode in ctx.modes] or None,
            "worked_seconds": int(ctx.worked.total_seconds()) if is_check else None,
        },
        advice=advice,
        headline=f"ended, but {ctx.outcome.words[0]}" if is_check else None,
        detail=main.quote(main.last_words),
    )


def _lapsed_modes(ctx: SessionContext) -> Iterator[Conclusion]:
    """Sessions that are back, and would go on without the mode that omcd expired meanwhile."""
    process = ctx.process
    for expiry in ctx.facts.expiries:
        kind = f"lapsed {expiry.action_id}"
        if ctx.is_unknown:
            yield cannot_tell(ctx.subject(kind))
        # After a day's work without the mode, the user evidently does not miss it.
        elif process and not ctx.is_over(
            max(expiry.at, process.started_at or expiry.at), ctx.settings.session_memory
        ):
            yield ctx.verdict(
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
