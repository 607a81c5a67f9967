"""The brake's hook, as it stands in Codex's hooks.json, the one file that omcd writes there.

Codex runs a hook only once its user has trusted it. omcd never marks it as trusted.
"""

from omcd.base.errors import Refusal
from omcd.base.wording import shell
from omcd.brake.hook_file import HookFile, own_hook
from omcd.brake.scripts import folder_word
from omcd.model.facts import Account, Problem, Record

# A held tool call would not stop the spending: its script yields, and the model is asked again.
_EVENT = "PreModelRequest"
# Codex lets a request through once its hook times out, so the limit is one that no pause reaches.
_TIME_LIMIT_SECONDS = 365 * 24 * 3600


def install_command(account: Account) -> str:
    return shell(*account.selector, "omcd", "hook", "install", "--codex")


def _hook() -> Record:
    """The hook's entry. It calls /bin/sh, since Codex runs it in the user's shell, whichever it is.

    With `exec`, the script's parent is Codex itself. The script needs that pid to leave its
    receipt, the file that tells omcd that the session is held.
    """
    run = f'[ -r "$0" ] && exec /bin/sh "$0" {_EVENT}; exec cat >/dev/null'
    return own_hook(f"exec /bin/sh -c '{run}' {folder_word()}/brake.sh", _TIME_LIMIT_SECONDS)


def with_hook(account: Account) -> HookFile:
    """Codex's hooks with the brake among them. Nothing is saved yet."""
    file = HookFile(account)
    file.set_own_hooks({_EVENT: _hook()})
    return file


def without_hook(account: Account) -> HookFile:
    file = HookFile(account)
    file.set_own_hooks({})
    return file


def hook_fault(account: Account) -> Problem | None:
    """Why the brake would not hold an account's sessions, as far as hooks.json shows."""
    install = f"run {install_command(account)}"
    try:
        ours = HookFile(account).own_commands()
    except Refusal as refusal:
        return Problem(str(refusal), f"fix that file, then {install}")
    if not ours:
        return Problem("the brake's hook is not installed in Codex", install)
    if (_EVENT, _hook()["command"]) not in ours:
        return Problem("the brake's hook was changed, or looks in another folder", install)
    return None
