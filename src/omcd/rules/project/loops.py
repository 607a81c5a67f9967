"""Modes that keep a session going while it achieves nothing. Each block renews them."""

from collections.abc import Iterator
from dataclasses import replace

from omcd.base.wording import count, shell
from omcd.model.events import ModeLooping, ModeStopped, SessionRunaway
from omcd.model.facts import Baseline, Liveness, Mode
from omcd.model.subjects import Subject
from omcd.model.verdicts import Deactivate, NoVerdict, Urgency, Verdict
from omcd.rules.case import Conclusion, ProjectCase, Rule
from omcd.rules.stopping import describe, with_linked


def _baseline_of(case: ProjectCase, mode: Mode) -> Baseline | None:
    """The counter from which fruitless rises are counted."""
    if mode.counter is None:
        return None
    known = case.memory.baselines.get(mode.subject)
    if known is None or mode.counter < known.counter:
        return Baseline(mode.counter, case.now)
    success = mode.progress.last_success if mode.progress else None
    return (
        Baseline(mode.counter, max(case.now, success)) if success and success > known.at else known
    )


def _fruitless_rises(case: ProjectCase, mode: Mode) -> int:
    baseline = _baseline_of(case, mode)
    if baseline is None or mode.counter is None or mode.progress is None:
        return 0
    # The transcript also shows the rises that came between two sweeps, or before the first.
    return max(mode.counter - baseline.counter, min(mode.progress.blocked_stops, mode.counter - 1))


def _judge_all(case: ProjectCase) -> Iterator[Conclusion]:
    # A mode that was caught in the middle of a write keeps the baseline that it had.
    for subject in (Subject.file(obstacle.path) for obstacle in case.obstacles):
        if subject in case.memory.baselines:
            case.baselines[subject] = case.memory.baselines[subject]
    stopping: set[Subject] = set()
    for mode in case.project.modes:
        if baseline := _baseline_of(case, mode):
            case.baselines[mode.subject] = baseline
        session_id = mode.owner or mode.driver
        if session_id and mode.counter is not None and mode.subject not in case.leaving:
            yield from _judge(case, mode, session_id, stopping)


def _judge(
    case: ProjectCase, mode: Mode, session_id: str, stopping: set[Subject]
) -> Iterator[Conclusion]:
    threshold = case.settings.loop_threshold
    if mode.progress is None:
        if (mode.counter or 0) >= threshold:
            why = "no transcript can be seen, so omcd cannot tell whether it loops"
            yield NoVerdict(mode.subject, why, is_undecided=True)
        return
    rises, liveness = _fruitless_rises(case, mode), case.liveness(session_id)
    if rises < threshold or liveness in (Liveness.DEAD, Liveness.ENDED):
        why = f"{count(rises, 'round')} with no successful call; a loop takes {threshold}"
        yield NoVerdict(mode.subject, why)
        return
    signs, text = case.signs_of(mode), mode.progress.error_text
    is_quoted = text and case.settings.notify_details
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
        command=shell("omcd", "stop", session_id, *(() if mode.owner else ("--mode", mode.name))),
    )
    yield looping
    if _may_stop(case, mode, session_id) and mode.subject not in stopping:
        modes = with_linked([m for m in case.project.modes if m.owner == mode.owner], mode.name)
        stopping.update(linked.subject for linked in modes)
        yield replace(
            looping,
            reason=ModeStopped.LOOPING,
            message=story,
            fields=fields | {"modes": [linked.name for linked in modes]},
            command=None,
            stands_for=None,
            urgency=Urgency.LOGGED,
            detail=None,
            change=Deactivate(modes, cancel_for=session_id),
        )


def _may_stop(case: ProjectCase, mode: Mode, session_id: str) -> bool:
    is_its_own = mode.owner or case.project.live_sessions == {session_id}
    if not (case.settings.stop_loops and is_its_own):
        return False
    # A looping mode is active by nature, so only time ends the reprieve of an undone stop.
    return case.liveness(session_id) is not Liveness.UNKNOWN and not case.reprieve_end(mode.subject)


RULES = [Rule("loops", (ModeLooping, ModeStopped), _judge_all)]
