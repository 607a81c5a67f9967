"""The brake: its hook in Claude Code's settings, its script, and putting it on."""

import math
import os
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from omcd.brake.markers import brake_folder
from omcd.config.settings import Settings
from omcd.errors import Refusal
from omcd.host.writing import TEMP_MARK, make_private_folder, remove, write_atomically
from omcd.model.facts import Account, Record
from omcd.sessions.claude.accounts import current_folder, same_folder
from omcd.sessions.claude.user_settings import UserSettings
from omcd.wording import shell

_EVENTS = ("PreToolUse", "PostToolBatch", "Stop")
_SIGNATURE = "# omcd's brake"
# Claude Code drops a hook at its time limit and goes on, so the script must give up first.
_MARGIN_SECONDS = 60
_START_SECONDS = 10


def install_command(account: Account) -> str:
    selector = (
        () if same_folder(account.folder) == same_folder(current_folder()) else account.selector
    )
    return shell(*selector, "omcd", "hook", "install")


def _script_path() -> str:
    return f"{brake_folder()}/brake.sh"


def _hook(event: str, settings: Settings) -> dict[str, object]:
    folder, script = shlex.quote(brake_folder()), shlex.quote(_script_path())
    seconds = math.ceil(settings.pause_time_limit.total_seconds())
    # Without a marker no script is started. Claude Code complains if its input is left unread.
    command = (
        f'[ -e {folder}/"$CLAUDE_PID".marker ] && [ -r {script} ]'
        f" && exec /bin/sh {script} {event} {seconds}; exec cat >/dev/null {_SIGNATURE}"
    )
    if event != "PreToolUse":
        return {"type": "command", "command": command}
    return {
        "type": "command",
        "command": command,
        "timeout": seconds + _MARGIN_SECONDS,
        "statusMessage": "omcd's brake; if this stays, see omcd status",
    }


def _is_ours(hook: Record) -> bool:
    return str(hook.get("command")).endswith(_SIGNATURE)


def with_hook(account: Account, settings: Settings) -> UserSettings:
    """Claude Code's settings as they would be. Nothing is saved yet."""
    file, wanted = UserSettings(account), {event: _hook(event, settings) for event in _EVENTS}
    ours = [(route[1], hook) for route, hook in file.hooks() if _is_ours(hook)]
    if dict(ours) != wanted or len(ours) != len(wanted):
        file.remove_hooks(_is_ours)
        for event, hook in wanted.items():
            file.add_hook(event, hook)
    return file


def without_hook(account: Account) -> UserSettings:
    file = UserSettings(account)
    file.remove_hooks(_is_ours)
    return file


def write_script() -> None:
    """The link beside it leads nowhere once omcd is uninstalled, and the hook then does nothing."""
    make_private_folder(brake_folder())
    script = Path(__file__).with_name("brake.sh")
    write_atomically(_script_path(), script.read_bytes())
    link, staged = f"{brake_folder()}/omcd", f"{brake_folder()}/{TEMP_MARK}{os.getpid()}"
    remove(staged)
    os.symlink(script.resolve(), staged)
    os.replace(staged, link)


def has_script() -> bool:
    return os.path.exists(_script_path()) and os.path.exists(f"{brake_folder()}/omcd")


class HookFault(NamedTuple):
    is_absent: bool
    cause: str
    cure: str


def hook_fault(account: Account) -> HookFault | None:
    """Why the brake would not hold a session, if it would not."""
    install = install_command(account)
    try:
        file = UserSettings(account)
    except Refusal as refusal:
        return HookFault(False, str(refusal), f"fix that file, then run {install}")
    ours = [(route[1], str(hook["command"])) for route, hook in file.hooks() if _is_ours(hook)]
    if not ours:
        return HookFault(True, "the brake's hook is not installed", install)
    if {event for event, text in ours if shlex.quote(_script_path()) in text} != set(_EVENTS):
        return HookFault(
            False, "the brake's hook is incomplete, or looks in another folder", install
        )
    if file.are_hooks_off:
        return HookFault(
            False, "Claude Code's hooks are off", f"take disableAllHooks out of {file.path}"
        )
    return None


def may_have_hook(account: Account) -> bool:
    fault = hook_fault(account)
    return fault is None or not fault.is_absent


def check_hook(account: Account) -> None:
    if fault := hook_fault(account):
        raise Refusal(
            f"{fault.cause}; {'run ' if fault.cure == install_command(account) else ''}{fault.cure}"
        )


def start_for_hook(pid: int) -> str:
    """What the script goes by to tell this process from a later one. Empty if it has gone."""
    ask = ["/bin/sh", _script_path(), "start", str(pid)]
    return subprocess.check_output(ask, text=True, timeout=_START_SECONDS).strip()
