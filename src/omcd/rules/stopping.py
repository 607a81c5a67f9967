"""Which modes stop together, and the command that stops them."""

from collections.abc import Sequence
from typing import NamedTuple

from omcd.base.wording import shell, short, why_command
from omcd.model.facts import Mode, Probe, StateFile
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


def plan_stop(project: Project, session_id: str, name: str | None) -> Stopping:
    live = {p.session_id for p in project.processes if p.probe is Probe.RUNNING}
    is_here = session_id in project.sessions
    takes_unowned = is_here and (name is not None or live == {session_id})
    owners = (session_id, None) if takes_unowned else (session_id,)
    own = [mode for mode in project.modes if mode.owner == session_id]
    unowned = [mode for mode in project.modes if mode.owner is None and not mode.swarm_files]
    # A name that the session has a mode of means that one, and not a stranger's.
    if live != {session_id} and any(mode.name == name for mode in own):
        takes_unowned, owners = False, (session_id,)
    candidates = [*own, *unowned] if takes_unowned else own
    chosen = with_linked(candidates, name) if name else in_stopping_order(candidates)
    # One that fails OMC's integrity check blocks even when it is off. The check hashes the
    # transcript, so omcd cannot repeat it, and takes the file away in any case.
    ends_autopilot = name in (None, "autopilot") or any(m.name == "autopilot" for m in chosen)
    workflows = tuple(f for f, owner in project.workflows if ends_autopilot and owner in owners)
    return Stopping(
        modes=tuple(mode for mode in chosen if all(mode.path != f.path for f in workflows)),
        workflows=workflows,
        left=tuple(unowned) if session_id in live and not name and not takes_unowned else (),
    )
