"""The way to a session: its pane, its editor, or the command that attaches to it."""

from omcd.base.wording import shell
from omcd.model.facts import Account, Interface, Process

_PLACES = {
    Interface.TERMINAL: "in its terminal",
    Interface.DETACHED: "after attaching to it",
    Interface.SERVED: "in its terminal, or after attaching to it",
    Interface.PROGRAM: "in the program that runs it",
    Interface.EDITOR: "in its editor",
    Interface.WINDOW: "in its window",
}


def where(process: Process | None) -> str:
    """Where a person types to it."""
    return _PLACES[process.interface if process else Interface.TERMINAL]


def pane_command(process: Process | None, account: Account | None) -> str | None:
    if process and process.interface in (Interface.DETACHED, Interface.SERVED):
        attach = account.attach if account else ()
        return shell(*attach, process.job_id) if attach and process.job_id else None
    pane_id = process.pane.rpartition(".")[2] if process and process.pane else ""
    if process is None or not (pane_id.startswith("%") and pane_id[1:].isdecimal()):
        return None
    # Inside tmux `attach` refuses, and outside it `switch-client` would move another terminal.
    socket = process.tmux and process.tmux.socket
    tmux = ("tmux", "-S", socket) if socket else ("tmux",)
    enter, switch = (shell(*tmux, verb, "-t", pane_id) for verb in ("attach", "switch-client"))
    return f"{enter} 2>/dev/null || {switch}"
