"""Modes that keep a session going while it achieves nothing. Each block renews them."""

from collections.abc import Collection, Iterator

from omcd.model.events import Event
from omcd.model.facts import Baseline, Liveness, Mode
from omcd.model.verdicts import Deactivate, Verdict
from omcd.rules.case import Case
from omcd.rules.modes import describe, with_linked
from omcd.wording import shell


def baseline_of(case: Case, mode: Mode) -> Baseline | None:
    """The counter from which fruitless rises are counted."""
    if mode.counter is None or mode.owner is None:
        return None
    known = case.memory.baselines.get(mode.path)
    if known is None or mode.counter < known.counter:
        return Baseline(mode.counter, case.now)
    success = mode.progress.last_success if mode.progress else None
    return (
        Baseline(mode.counter, max(case.now, success)) if success and success > known.at else known
    )


def fruitless_rises(case: Case, mode: Mode) -> int:
    baseline = baseline_of(case, mode)
    if baseline is None or mode.counter is None or mode.progress is None:
        return 0
    # The transcript also shows the rises that came between two sweeps, or before the first.
    return max(mode.counter - baseline.counter, min(mode.progress.blocked_stops, mode.counter - 1))


def judge_loops(case: Case, leaving: Collection[str]) -> Iterator[Verdict]:
    stopping: set[str] = set()
    for mode in case.project.modes:
        if mode.owner is None or mode.path in leaving:
            continue
        if mode.progress is None:
            if mode.counter is not None and mode.counter >= case.settings.loop_threshold:
                case.undecided.add(mode.path)
            continue
        rises, liveness = fruitless_rises(case, mode), case.liveness(mode.owner)
        if rises < case.settings.loop_threshold or liveness in (Liveness.DEAD, Liveness.ENDED):
            continue
        error = mode.progress.repeated_error
        story = f"{describe(mode)} went round {rises} times with no successful tool call"
        fields = {"session_id": mode.owner, "mode": mode.name}
        since = max(case.signs_of(mode)).at if case.signs_of(mode) else None
        yield Verdict(
            event=Event.MODE_LOOPING,
            reason="no_progress",
            subject=mode.path,
            message=f"{story}; it keeps getting: {error}" if error else story,
            path=mode.path,
            fields=fields | {"rises": rises, "error": error},
            since=since,
            command=shell("omcd", "stop", mode.owner),
            needs_user=True,
        )
        # A looping mode is active by nature, so only time ends the reprieve of an undone stop.
        reprieve = case.memory.reprieves.get(mode.path)
        is_spared = reprieve and not case.is_over(reprieve.at, case.settings.debris_age)
        may_stop = case.settings.stop_loops and liveness is not Liveness.UNKNOWN
        if may_stop and not is_spared and mode.path not in stopping:
            modes = with_linked([m for m in case.project.modes if m.owner == mode.owner], mode.name)
            stopping.update(linked.path for linked in modes)
            yield Verdict(
                event=Event.MODE_STOPPED,
                reason="looping",
                subject=mode.path,
                message=story,
                path=mode.path,
                fields=fields | {"modes": [linked.name for linked in modes]},
                since=since,
                change=Deactivate(modes, cancel_for=mode.owner),
            )
