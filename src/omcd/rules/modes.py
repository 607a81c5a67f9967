"""Active modes and swarms: those left behind, and those that exclude each other."""

from collections.abc import Collection, Iterator, Sequence

from omcd.model.events import Event
from omcd.model.facts import Liveness, Mode
from omcd.model.verdicts import Deactivate, Quarantine, Verdict
from omcd.rules.case import Case
from omcd.wording import listing, shell, short, span

_EXCLUSIVE_GROUPS = (
    frozenset({"autopilot", "ultrapilot", "swarm", "pipeline"}),
    frozenset({"autopilot", "autoresearch"}),
)
# Modes that another starts for itself without always saying so in its file.
_COMPANIONS = {"autopilot": {"ralph", "ultraqa", "ultrawork"}, "ralph": {"ultrawork"}}


def describe(mode: Mode) -> str:
    return f"{mode.name} of session {short(mode.owner)}" if mode.owner else mode.name


def next_command(mode: Mode) -> str:
    if mode.owner is None:
        return shell("omcd", "why", mode.name)
    return shell("omcd", "stop", mode.owner, "--mode", mode.name)


def with_linked(modes: Sequence[Mode], name: str) -> tuple[Mode, ...]:
    """Of one session's modes, the named one and all that must stop with it, leaders first."""
    wanted: set[str] = set()
    grown = {mode.name for mode in modes} & {name}
    while grown != wanted:
        wanted = set(grown)
        for mode in modes:
            if mode.name in wanted:
                grown |= mode.linked | _COMPANIONS.get(mode.name, set())
            elif mode.linked & wanted:
                grown.add(mode.name)
    return in_stopping_order([mode for mode in modes if mode.name in wanted])


def in_stopping_order(modes: Sequence[Mode]) -> tuple[Mode, ...]:
    return tuple(sorted(modes, key=lambda mode: (mode.name != "autopilot", mode.name != "team")))


def judge_modes(case: Case) -> Iterator[Verdict]:
    return filter(None, (judge_mode(case, mode) for mode in case.project.modes))


def judge_mode(case: Case, mode: Mode) -> Verdict | None:
    settings, signs = case.settings, case.signs_of(mode)
    liveness = case.liveness(mode.owner)
    if liveness is Liveness.UNKNOWN or not signs:
        case.undecided.add(mode.path)
        return None
    last = max(signs).at
    is_stale = case.is_over(last, settings.stale_marker_threshold)

    def verdict(reason: str, story: str, **more: object) -> Verdict:
        expires = reason != "idle"
        change = Quarantine(mode.swarm_files) if mode.swarm_files else Deactivate((mode,))
        silent_seconds = int((case.now - last).total_seconds())
        return Verdict(
            event=Event.MODE_EXPIRED if expires else Event.MODE_STALE,
            reason=reason,
            subject=mode.path,
            message=f"{describe(mode)} {story}",
            path=mode.path,
            fields={"session_id": mode.owner, "mode": mode.name, "silent_seconds": silent_seconds}
            | more,
            since=last,
            signs=signs,
            change=change if expires else None,
            command=None if expires else next_command(mode),
            rests_on_silence=True,
        )

    if liveness is Liveness.ALIVE or (mode.owner is None and case.could_have_acted(None, last)):
        if not is_stale:
            return None
        return verdict("idle", f"has been idle for {span(case.now - last)} in a live session")
    ended_at = (
        case.project.sessions[mode.owner or ""].ended_at if liveness is Liveness.ENDED else None
    )
    if ended_at and case.is_over(ended_at, settings.session_end_delay):
        return verdict("session_ended", f"outlived its session by {span(case.now - ended_at)}")
    if is_stale:
        intervention = {"type": "timeout", "suggested_action": "kill", "auto_execute": True}
        story = f"was silent for {span(case.now - last)}"
        return verdict("timeout", story, intervention=intervention)
    return None


def judge_conflicts(case: Case, leaving: Collection[str]) -> Iterator[Verdict]:
    """Report modes that exclude each other and stay active. `leaving` has the others' paths."""
    staying = [mode for mode in case.project.modes if mode.path not in leaving]
    for group in _EXCLUSIVE_GROUPS:
        rivals = [mode for mode in staying if mode.name in group]
        names = sorted({mode.name for mode in rivals})
        if len(names) < 2:
            continue
        activity = {mode.path: max(case.signs_of(mode), default=None) for mode in rivals}
        times = {path: sign.at if sign else case.now for path, sign in activity.items()}
        rivals.sort(key=lambda mode: times[mode.path])
        yield Verdict(
            event=Event.MODE_CONFLICT,
            reason="exclusive",
            subject="+".join(names),
            message=f"{listing([describe(mode) for mode in rivals])} exclude each other",
            path=rivals[0].path,
            fields={
                "modes": names,
                "sessions": sorted({mode.owner for mode in rivals if mode.owner}),
                "paths": sorted(mode.path for mode in rivals),
            },
            since=times[rivals[-1].path],
            command=next_command(rivals[0]),
            needs_user=True,
        )
