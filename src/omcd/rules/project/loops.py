"""Reports a mode that keeps its session going while no tool call succeeds.

Each time OMC's Stop hook sends the model back to work, it raises a counter in the mode's file. So a
looping mode always looks fresh, and `stale_modes.py` never finds it.
"""

from collections.abc import Iterator
from dataclasses import replace

from omcd.base.wording import count, shell
from omcd.model.events import ModeLooping, ModeStopped, SessionRunaway
from omcd.model.facts import Baseline, Liveness, Mode
from omcd.model.subjects import Subject
from omcd.model.verdicts import Deactivate, Skipped, Urgency, Verdict
from omcd.rules.context import Conclusion, ProjectContext, Rule
from omcd.rules.linked_modes import describe, with_linked


def _baseline_of(ctx: ProjectContext, mode: Mode, counter: int) -> Baseline:
    """The mode's counter when omcd first saw it, or when a tool call last succeeded."""
    known = ctx.memory.baselines.get(mode.subject)
    if known is None or counter < known.counter:
        return Baseline(counter, ctx.now)
    success = mode.progress.last_success if mode.progress else None
    if success and success > known.at:
        return Baseline(counter, max(ctx.now, success))
    return known


def _judge_all(ctx: ProjectContext) -> Iterator[Conclusion]:
    # A mode file that is being rewritten is unreadable for a moment. Do not lose its baseline.
    for subject in (Subject.file(read_error.path) for read_error in ctx.read_errors):
        if subject in ctx.memory.baselines:
            ctx.baselines[subject] = ctx.memory.baselines[subject]
    stopping: set[Subject] = set()
    for mode in ctx.project.modes:
        if mode.counter is None:
            continue
        ctx.baselines[mode.subject] = _baseline_of(ctx, mode, mode.counter)
        session_id = mode.owner or mode.driver
        if session_id and mode.subject not in ctx.leaving:
            yield from _judge(ctx, mode, mode.counter, session_id, stopping)


def _judge(
    ctx: ProjectContext, mode: Mode, counter: int, session_id: str, stopping: set[Subject]
) -> Iterator[Conclusion]:
    threshold = ctx.settings.loop_threshold
    if mode.progress is None:
        if counter >= threshold:
            why = "no transcript can be seen, so omcd cannot tell whether it loops"
            yield Skipped(mode.subject, why, is_undecided=True)
        return
    # The baseline misses rounds from before the sweep that set it. The transcript has those.
    in_transcript = min(mode.progress.blocked_stops, counter - 1)
    rises = max(counter - ctx.baselines[mode.subject].counter, in_transcript)
    liveness = ctx.liveness(session_id)
    if rises < threshold or liveness in (Liveness.DEAD, Liveness.ENDED):
        why = f"{count(rises, 'round')} with no successful call; a loop takes {threshold}"
        yield Skipped(mode.subject, why)
        return
    signs, text = ctx.signs_of(mode), mode.progress.error_text
    is_quoted = text and ctx.settings.notify_details
    error = text if is_quoted else mode.progress.repeated_error
    story = f"{describe(mode)} went round {rises} times with no successful tool call"
    fields = {"session_id": session_id, "mode": mode.name}
    looping = Verdict(
        reason=ModeLooping.NO_PROGRESS,
        subject=mode.subject,
        message=f"{story}; again and again: {error}" if error else story,
        path=mode.path,
        fields=fields | {"rises": rises, "error": error},
        target=mode.name,
        detail=None if is_quoted else text,
        sessions=(session_id,),
        stands_for=Subject.trouble(session_id, SessionRunaway.REPEATING),
        since=max(signs).at if signs else None,
        advice="stop it if that is not meant",
        command=shell("omcd", "stop", session_id, *(() if mode.owner else ("--mode", mode.name))),
    )
    yield looping
    if _may_stop(ctx, mode, session_id) and mode.subject not in stopping:
        modes = with_linked([m for m in ctx.project.modes if m.owner == mode.owner], mode.name)
        stopping.update(linked.subject for linked in modes)
        yield replace(
            looping,
            reason=ModeStopped.LOOPING,
            message=story,
            fields=fields | {"modes": [linked.name for linked in modes]},
            advice=None,
            command=None,
            stands_for=None,
            urgency=Urgency.LOGGED,
            detail=None,
            change=Deactivate(modes, cancel_for=session_id),
        )


def _may_stop(ctx: ProjectContext, mode: Mode, session_id: str) -> bool:
    is_sessions_own = mode.owner or ctx.project.live_sessions == {session_id}
    if not (ctx.settings.stop_loops and is_sessions_own):
        return False
    # After the user undoes a stop, wait out the whole grace time, since a loop is always active.
    return ctx.liveness(session_id) is not Liveness.UNKNOWN and not ctx.undo_grace_end(mode.subject)


RULES = [Rule("loops", (ModeLooping, ModeStopped), _judge_all)]
