"""The brake's hook and the quota's wrapper, as they stand in Claude Code's settings.

settings.json is all that omcd writes in Claude Code's folder for these.
"""

import math
import re
import shlex

from omcd.base.errors import Refusal
from omcd.base.wording import shell
from omcd.brake.hook_file import HookFile, own_hook
from omcd.brake.markers import brake_folder
from omcd.brake.scripts import folder_word
from omcd.claude.accounts import current_folder
from omcd.claude.policy import Policy, too_old
from omcd.config.settings import Settings
from omcd.host.mounts import same_folder
from omcd.host.reading import FileCache
from omcd.model.facts import Account, Problem, Process, Record

_EVENTS = ("PreToolUse", "PostToolBatch", "Stop")
_WRAPPED = re.compile(r"(omcd_input=\$\(cat\);.*?\| \(\n).*(\n\) # omcd's quota)", re.DOTALL)
# Claude Code drops a hook at its time limit and goes on, so the script must give up first.
_MARGIN_SECONDS = 60


def install_command(account: Account) -> str:
    is_current = same_folder(account.folder) == same_folder(current_folder())
    return shell(*(() if is_current else account.selector), "omcd", "hook", "install")


def _hook(event: str, settings: Settings) -> Record:
    seconds = math.ceil(settings.pause_time_limit.total_seconds())
    # Without a marker no script is started. Claude Code complains if its input is left unread.
    command = (
        f'd={folder_word()}; {{ [ -e "$d/$CLAUDE_PID.marker" ]'
        ' || [ -e "$d/$CLAUDE_CODE_SESSION_ID.session" ]; } && [ -r "$d/brake.sh" ]'
        f' && exec /bin/sh "$d"/brake.sh {event} {seconds}; exec cat >/dev/null'
    )
    return own_hook(command, seconds + _MARGIN_SECONDS if event == "PreToolUse" else None)


def with_hook(account: Account, settings: Settings, *, with_quota: bool = False) -> HookFile:
    """Claude Code's settings as they would be. Nothing is saved yet."""
    file = HookFile(account)
    file.set_own_hooks({event: _hook(event, settings) for event in _EVENTS})
    if with_quota:
        # The user's command runs in the same shell as before, whatever has become of omcd.
        before = (
            f'omcd_input=$(cat); (omcd_folder={folder_word()}; . "$omcd_folder/quota.sh")'
            " >/dev/null 2>&1; printf '%s\\n' \"$omcd_input\" | (\n"
        )
        file.unwrap_status_line(_WRAPPED)
        file.wrap_status_line(before, "\n) # omcd's quota")
    return file


def without_hook(account: Account) -> HookFile:
    file = HookFile(account)
    file.unwrap_status_line(_WRAPPED)
    file.set_own_hooks({})
    return file


def reads_quota(account: Account) -> bool:
    try:
        return bool(_WRAPPED.fullmatch(HookFile(account).status_command or ""))
    except Refusal:
        return False


def is_hook_outdated(account: Account) -> bool:
    """Whether the hook is an earlier release's, which loses a session that restarts."""
    return any(".session" not in command for _, command in HookFile(account).own_commands())


def hook_fault(account: Account, process: Process | None = None) -> Problem | None:
    """Why the brake would not hold an account's sessions, or one process, if it would not."""
    install = f"run {install_command(account)}"
    try:
        ours = HookFile(account).own_commands()
    except Refusal as refusal:
        return Problem(str(refusal), f"fix that file, then {install}")
    if not ours:
        return Problem("the brake's hook is not installed", install)
    spellings = (f"d={folder_word()};", shlex.quote(f"{brake_folder()}/brake.sh"))
    if {event for event, text in ours if any(each in text for each in spellings)} != set(_EVENTS):
        return Problem("the brake's hook is incomplete, or looks in another folder", install)
    policy = Policy(FileCache(), account, process)
    return too_old(process.version if process else None) or policy.why_no_hooks()
