"""Which modes stop together, and the command that stops them."""

from collections.abc import Sequence
from typing import NamedTuple

from omcd.base.wording import shell, short, why_command
from omcd.model.facts import Mode, StateFile
from omcd.rules.facts import Project

# Modes that another starts for itself without always saying so in its file.
_COMPANIONS = {"autopilot": {"ralph", "ultraqa", "ultrawork"}, "ralph": {"ultrawork"}}


def describe(mode: Mode) -> str:
    return f"{mode.name} of session {short(mode.owner)}" if mode.owner else mode.name


def next_command(mode: Mode) -> str:
    if mode.owner is None:
        return why_command(mode.name)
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


class Stopping(NamedTuple):
    """What `omcd stop` does in one project."""

    modes: tuple[Mode, ...]
    workflows: tuple[StateFile, ...]
    left: tuple[Mode, ...]  # These have no owner, and another live session may be using them.


def _takes_unowned(project: Project, session_id: str, name: str | None) -> bool:
    if session_id not in project.sessions:
        return False
    # A name that the session has a mode of means that one, and not another's.
    own_names = {mode.name for mode in project.modes if mode.owner == session_id}
    return project.live_sessions == {session_id} or (name is not None and name not in own_names)


def plan_stop(project: Project, session_id: str, name: str | None) -> Stopping:
    takes_unowned = _takes_unowned(project, session_id, name)
    own = [mode for mode in project.modes if mode.owner == session_id]
    unowned = [mode for mode in project.modes if mode.owner is None and not mode.swarm_files]
    candidates, owners = (
        (own + unowned, [session_id, None]) if takes_unowned else (own, [session_id])
    )
    chosen = with_linked(candidates, name) if name else in_stopping_order(candidates)
    # One that fails OMC's integrity check blocks even when it is off. The check hashes the
    # transcript, so omcd cannot repeat it, and takes the file away in any case.
    ends_autopilot = name in (None, "autopilot") or "autopilot" in (m.name for m in chosen)
    workflows = tuple(f for f, owner in project.workflows if ends_autopilot and owner in owners)
    leaves = session_id in project.live_sessions and not (name or takes_unowned)
    return Stopping(
        modes=tuple(mode for mode in chosen if mode.path not in dict(workflows)),
        workflows=workflows,
        left=tuple(unowned) if leaves else (),
    )
