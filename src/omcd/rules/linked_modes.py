"""Which modes stop together, and the command that stops them."""

from collections.abc import Sequence
from typing import NamedTuple

from omcd.base.wording import shell, short, why_command
from omcd.model.facts import Mode, StateFile
from omcd.rules.facts import Project

# The modes that each of these starts as helpers. Its file does not always list them as linked.
_COMPANIONS = {"autopilot": {"ralph", "ultraqa", "ultrawork"}, "ralph": {"ultrawork"}}


def describe(mode: Mode) -> str:
    return f"{mode.name} of session {short(mode.owner)}" if mode.owner else mode.name


def suggested_command(mode: Mode) -> str:
    if mode.owner is None:
        return why_command(mode.name)
    return shell("omcd", "stop", mode.owner, "--mode", mode.name)


def with_linked(modes: Sequence[Mode], name: str) -> tuple[Mode, ...]:
    """The named mode and those of `modes` that are linked to it, in the order for stopping."""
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
    left: tuple[Mode, ...]  # Modes with no owner, left on since another session may use them.


def _takes_unowned(project: Project, session_id: str, name: str | None) -> bool:
    """Whether stopping this session also stops the project's modes that name no session."""
    if session_id not in project.sessions:
        return False
    # If the session has its own mode of that name, the user means that one, not an unowned one.
    own_names = {mode.name for mode in project.modes if mode.owner == session_id}
    return project.live_sessions == {session_id} or (name is not None and name not in own_names)


def plan_stop(project: Project, session_id: str, name: str | None) -> Stopping:
    takes_unowned = _takes_unowned(project, session_id, name)
    own = [mode for mode in project.modes if mode.owner == session_id]
    unowned = [mode for mode in project.modes if mode.owner is None and not mode.swarm_files]
    candidates = own + unowned if takes_unowned else own
    owners = [session_id, None] if takes_unowned else [session_id]
    chosen = with_linked(candidates, name) if name else in_stopping_order(candidates)
    # A named workflow is an autopilot file with an integrity hash. If that check fails, OMC blocks
    # the session's stop even with `active` off. omcd cannot repeat the check, so it removes the
    # file.
    ends_autopilot = name in (None, "autopilot") or "autopilot" in (m.name for m in chosen)
    workflows = tuple(f for f, owner in project.workflows if ends_autopilot and owner in owners)
    leaves = session_id in project.live_sessions and not (name or takes_unowned)
    return Stopping(
        modes=tuple(mode for mode in chosen if mode.path not in dict(workflows)),
        workflows=workflows,
        left=tuple(unowned) if leaves else (),
    )
