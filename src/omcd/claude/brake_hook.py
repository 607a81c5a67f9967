"""The brake's hook and the quota's wrapper: their entries in the settings, and their scripts."""

import math
import os
import re
import shlex
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

from omcd.base.errors import Refusal
from omcd.base.paths import is_within
from omcd.base.wording import iso, shell
from omcd.claude.accounts import current_folder
from omcd.claude.brake_markers import Marker, brake_folder, write_marker
from omcd.claude.policy import Policy, too_old
from omcd.claude.user_settings import UserSettings
from omcd.config.settings import Settings
from omcd.host.mounts import same_folder
from omcd.host.processes import probe_remembered
from omcd.host.reading import FileCache, status_of
from omcd.host.writing import TEMP_MARK, make_private_folder, remove, write_atomically
from omcd.model.events import Reason, SessionPaused
from omcd.model.facts import Account, Hindrance, Probe, Process, Record
from omcd.model.verdicts import Brake

SCRIPTS = Path(__file__).parent

_EVENTS = ("PreToolUse", "PostToolBatch", "Stop")
_SIGNATURE = "# omcd's brake"
_WRAPPED = re.compile(r"(omcd_input=\$\(cat\);.*?\| \(\n).*(\n\) # omcd's quota)", re.DOTALL)
# Claude Code drops a hook at its time limit and goes on, so the script must give up first.
_MARGIN_SECONDS = 60
_START_SECONDS = 10
_LATEST_WRITE = timedelta(minutes=2)  # How late a prompt may reach its transcript.


def install_command(account: Account) -> str:
    is_current = same_folder(account.folder) == same_folder(current_folder())
    return shell(*(() if is_current else account.selector), "omcd", "hook", "install")


def _folder_word() -> str:
    """The brake's folder for a shell, by way of $HOME so that machines can share it."""
    folder, home = brake_folder(), os.path.expanduser("~").rstrip("/")
    is_at_home = home and is_within(folder, home)
    return f'"$HOME"{shlex.quote(folder.removeprefix(home))}' if is_at_home else shlex.quote(folder)


def _hook(event: str, settings: Settings) -> dict[str, object]:
    seconds = math.ceil(settings.pause_time_limit.total_seconds())
    # Without a marker no script is started. Claude Code complains if its input is left unread.
    command = (
        f'd={_folder_word()}; {{ [ -e "$d/$CLAUDE_PID.marker" ]'
        ' || [ -e "$d/$CLAUDE_CODE_SESSION_ID.session" ]; } && [ -r "$d/brake.sh" ]'
        f' && exec /bin/sh "$d"/brake.sh {event} {seconds}; exec cat >/dev/null {_SIGNATURE}'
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


def _commands(file: UserSettings) -> list[tuple[str, str]]:
    return [(route[1], str(hook["command"])) for route, hook in file.hooks() if _is_ours(hook)]


def with_hook(account: Account, settings: Settings, *, with_quota: bool = False) -> UserSettings:
    """Claude Code's settings as they would be. Nothing is saved yet."""
    file, wanted = UserSettings(account), {event: _hook(event, settings) for event in _EVENTS}
    ours = [(route[1], hook) for route, hook in file.hooks() if _is_ours(hook)]
    if dict(ours) != wanted or len(ours) != len(wanted):
        file.remove_hooks(_is_ours)
        for event, hook in wanted.items():
            file.add_hook(event, hook)
    if with_quota:
        # The user's command runs in the same shell as before, whatever has become of omcd.
        before = (
            f'omcd_input=$(cat); (omcd_folder={_folder_word()}; . "$omcd_folder/quota.sh")'
            " >/dev/null 2>&1; printf '%s\\n' \"$omcd_input\" | (\n"
        )
        file.unwrap_status_line(_WRAPPED)
        file.wrap_status_line(before, "\n) # omcd's quota")
    return file


def without_hook(account: Account) -> UserSettings:
    file = UserSettings(account)
    file.unwrap_status_line(_WRAPPED)
    file.remove_hooks(_is_ours)
    return file


def write_scripts() -> None:
    """Write the hook's scripts, and the link `omcd` without which it holds nothing."""
    folder = brake_folder()
    make_private_folder(folder)
    for name in ("brake.sh", "quota.sh"):
        write_atomically(f"{folder}/{name}", (SCRIPTS / name).read_bytes())
    remove(staged := f"{folder}/{TEMP_MARK}{os.getpid()}")
    os.symlink("brake.sh", staged)
    os.replace(staged, f"{folder}/omcd")


def renew_scripts() -> None:
    """Replace an earlier release's link, which led into a package that may have moved."""
    link = f"{brake_folder()}/omcd"
    if os.path.islink(link) and os.readlink(link) != "brake.sh":
        write_scripts()


def has_script() -> bool:
    return os.path.exists(f"{brake_folder()}/brake.sh") and os.path.exists(f"{brake_folder()}/omcd")


def may_have_hook(account: Account) -> bool:
    try:
        return bool(_commands(UserSettings(account)))
    except Refusal:
        return True


def is_hook_outdated(account: Account) -> bool:
    """Whether the hook is an earlier release's, which loses a session that restarts."""
    return any(".session" not in command for _, command in _commands(UserSettings(account)))


def hook_fault(account: Account, process: Process | None = None) -> Hindrance | None:
    """Why the brake would not hold an account's sessions, or one process, if it would not."""
    install = f"run {install_command(account)}"
    try:
        ours = _commands(UserSettings(account))
    except Refusal as refusal:
        return Hindrance(str(refusal), f"fix that file, then {install}")
    if not ours:
        return Hindrance("the brake's hook is not installed", install)
    spellings = (f"d={_folder_word()};", shlex.quote(f"{brake_folder()}/brake.sh"))
    if {event for event, text in ours if any(each in text for each in spellings)} != set(_EVENTS):
        return Hindrance("the brake's hook is incomplete, or looks in another folder", install)
    policy = Policy(FileCache(), account, process)
    return too_old(process.version if process else None) or policy.against_hooks()


def put_brake_on(
    brake: Brake, reason: Reason, action_id: str, at: datetime, settings: Settings
) -> bool:
    """Leave a marker, unless the pid has gone to another process since the look."""
    process = brake.process
    write_scripts()
    # The script tells a process from a later one in its own way.
    ask = ["/bin/sh", f"{brake_folder()}/brake.sh", "start", str(process.pid)]
    start = subprocess.check_output(ask, text=True, timeout=_START_SECONDS).strip()
    if not start or probe_remembered(process.pid, process.identity) is not Probe.RUNNING:
        return False
    marker = Marker(
        kind="pause" if isinstance(reason, SessionPaused) else "halt",
        action_id=action_id,
        at=at,
        reason=SessionPaused(reason.value),
        pid=process.pid,
        identity=process.identity,
        session_id=process.session_id,
    )
    limit = math.ceil(settings.unattended_pause_limit.total_seconds())
    unattended = 0 if marker.reason is SessionPaused.REQUESTED else limit
    status = status_of(brake.transcript) if brake.transcript else None
    place = iso(at), status.st_size if status else 0, brake.transcript or ""
    entry = f"{brake.account.registry}/{process.pid}.json", process.prompted_at or ""
    write_marker(marker, (start, unattended, *place, *entry, iso(at - _LATEST_WRITE)))
    return True
