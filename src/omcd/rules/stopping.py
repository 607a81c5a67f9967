"""Which modes stop together, and the command that stops them."""

from collections.abc import Sequence

from omcd.model.facts import Mode
from omcd.wording import shell, short, why_command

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
