"""The way to a session's terminal."""

from omcd.model.facts import Process
from omcd.wording import shell


def pane_command(process: Process | None) -> str | None:
    """Inside tmux `attach` refuses, and outside it `switch-client` would move another terminal."""
    pane_id = process.pane.rpartition(".")[2] if process and process.pane else ""
    if process is None or not (pane_id.startswith("%") and pane_id[1:].isdecimal()):
        return None
    tmux = ("tmux", "-S", process.tmux_socket) if process.tmux_socket else ("tmux",)
    attach, switch = (shell(*tmux, verb, "-t", pane_id) for verb in ("attach", "switch-client"))
    return f"{attach} 2>/dev/null || {switch}"
