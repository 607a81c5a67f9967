"""The way to a session: its pane, its editor, or `claude attach`."""

from omcd.model.facts import Account, Process
from omcd.wording import shell


def where(process: Process | None) -> str:
    """Where a person types to it."""
    entrypoint = (process.entrypoint if process else None) or ""
    if process and process.kind == "bg":
        return "after attaching to it"
    if entrypoint.startswith("sdk"):
        return "in the program that runs it"
    if entrypoint == "claude-vscode":
        return "in its editor"
    return "in its window" if entrypoint.startswith("claude-") else "in its terminal"


def pane_command(process: Process | None, account: Account | None) -> str | None:
    if process and process.kind == "bg":
        claude = (*(account.selector if account else ()), "claude")
        return shell(*claude, "attach", process.job_id) if process.job_id else None
    pane_id = process.pane.rpartition(".")[2] if process and process.pane else ""
    if process is None or not (pane_id.startswith("%") and pane_id[1:].isdecimal()):
        return None
    # Inside tmux `attach` refuses, and outside it `switch-client` would move another terminal.
    tmux = ("tmux", "-S", process.tmux_socket) if process.tmux_socket else ("tmux",)
    attach, switch = (shell(*tmux, verb, "-t", pane_id) for verb in ("attach", "switch-client"))
    return f"{attach} 2>/dev/null || {switch}"
