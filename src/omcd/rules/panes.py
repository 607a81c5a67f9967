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
    """Where a person types to a process, such as "in tmux pane %7 (work)"."""
    interface = process.interface if process else Interface.TERMINAL
    if process and interface is Interface.TERMINAL:
        if pane_id := _pane_id(process):
            tmux_session = (process.pane or "").rpartition(":")[0]
            return f"in tmux pane {pane_id}" + (f" ({tmux_session})" if tmux_session else "")
        if process.tty:
            return f"in its terminal, {process.tty.removeprefix('/dev/')}"
    return _PLACES[interface]


def _pane_id(process: Process) -> str | None:
    pane_id = (process.pane or "").rpartition(".")[2]
    return pane_id if pane_id.startswith("%") and pane_id[1:].isdecimal() else None


def pane_command(process: Process | None, account: Account | None) -> str | None:
    """The command that takes a person to a live process, if there is one."""
    if process and process.interface in (Interface.DETACHED, Interface.SERVED):
        attach = account.attach if account else ()
        return shell(*attach, process.job_id) if attach and process.job_id else None
    if process is None or not (pane_id := _pane_id(process)):
        return None
    # Inside tmux `attach` refuses, and outside it `switch-client` would move another terminal.
    socket = process.tmux and process.tmux.socket
    tmux = ("tmux", "-S", socket) if socket else ("tmux",)
    enter, switch = (shell(*tmux, verb, "-t", pane_id) for verb in ("attach", "switch-client"))
    return f"{enter} 2>/dev/null || {switch}"
