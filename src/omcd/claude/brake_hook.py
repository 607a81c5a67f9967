"""The brake's hook and the quota's wrapper, in the user's settings and as scripts.

settings.json is all that omcd writes in Claude Code's folder for these.
"""

import codecs
import errno
import json
import math
import os
import re
import shlex
import subprocess
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

from omcd.base.errors import Refusal
from omcd.base.paths import is_within
from omcd.base.wording import iso, shell
from omcd.claude.accounts import current_folder
from omcd.claude.brake_markers import Marker, brake_folder, write_marker
from omcd.claude.policy import MAX_SETTINGS_BYTES, Policy, too_old
from omcd.config.settings import Settings
from omcd.host import json_text
from omcd.host.mounts import same_folder
from omcd.host.processes import probe_remembered
from omcd.host.reading import FileCache, Unreadable, decode, parse_object, read_bytes, status_of
from omcd.host.values import as_list, as_record, as_text
from omcd.host.writing import TEMP_MARK, make_private_folder, remove, write_atomically
from omcd.model.events import Reason, SessionPaused
from omcd.model.facts import Account, Probe, Problem, Process, Record
from omcd.model.verdicts import Brake

SCRIPTS = Path(__file__).parent

_EVENTS = ("PreToolUse", "PostToolBatch", "Stop")
_SIGNATURE = "# omcd's brake"
_WRAPPED = re.compile(r"(omcd_input=\$\(cat\);.*?\| \(\n).*(\n\) # omcd's quota)", re.DOTALL)
# Claude Code drops a hook at its time limit and goes on, so the script must give up first.
_MARGIN_SECONDS = 60
_START_SECONDS = 10
_LATEST_WRITE = timedelta(minutes=2)  # How late a prompt may reach its transcript.
_STATUS_COMMAND = ("statusLine", "command")
_EMPTY_STATUS_LINE = {"type": "command", "command": "cat >/dev/null # Added by omcd."}


class UserSettings:
    """An account's settings.json. Raises Refusal if the file cannot be understood."""

    def __init__(self, account: Account) -> None:
        self.path = account.settings
        try:
            self._original = self._read()
            self.text = decode(self.path, self._original)
            self.text = self.text if self.text.strip() else "{}\n"
            parse_object(self.path, self.text)
        except Unreadable as problem:
            raise Refusal(f"{problem}; it is left as it is") from None
        self._unchanged = self.text
        hooks = json.loads(self.text).get("hooks", {})
        if not isinstance(hooks, dict):
            raise Refusal(f"{self.path}: `hooks` is not an object; it is left as it is")

    def _read(self) -> bytes:
        try:
            return read_bytes(self.path, MAX_SETTINGS_BYTES, follow=True)
        except FileNotFoundError:
            return b""

    def hooks(self) -> list[tuple[tuple[str, str, int, str, int], Record]]:
        """Each hook, with the route to it."""
        return [
            (("hooks", event, group_number, "hooks", number), as_record(hook))
            for event, groups in json.loads(self.text).get("hooks", {}).items()
            for group_number, group in enumerate(as_list(groups))
            for number, hook in enumerate(as_list(as_record(group).get("hooks")))
        ]

    def add_hook(self, event: str, hook: Record) -> None:
        hooks, group = json.loads(self.text).get("hooks"), {"hooks": [hook]}
        if hooks is None:
            self.text = json_text.append(self.text, (), "hooks", {event: [group]})
        elif event not in hooks:
            self.text = json_text.append(self.text, ("hooks",), event, [group])
        elif isinstance(hooks[event], list):
            self.text = json_text.append(self.text, ("hooks", event), None, group)
        else:
            raise Refusal(f"{self.path}: `hooks.{event}` is not a list; it is left as it is")

    def remove_hooks(self, is_ours: Callable[[Record], bool]) -> None:
        hooks = self.hooks()
        group_sizes = Counter(route[:3] for route, _ in hooks)
        for route in reversed([route for route, hook in hooks if is_ours(hook)]):
            group_sizes[route[:3]] -= 1
            self.text = json_text.remove(self.text, route if group_sizes[route[:3]] else route[:3])
            for container in (route[:2], route[:1]):
                if json_text.has_been_emptied(self.text, container):
                    self.text = json_text.remove(self.text, container)

    def wrap_status_line(self, before: str, after: str) -> None:
        """Put text around the status line's command. Without one, an empty one is made."""
        if "statusLine" not in json.loads(self.text):
            self.text = json_text.append(self.text, (), "statusLine", _EMPTY_STATUS_LINE)
        if (command := self.status_command) is None:
            raise Refusal(f"{self.path}: `statusLine` has no command; it is left as it is")
        if not command.startswith(before):
            self.text = json_text.surround(self.text, _STATUS_COMMAND, before, after)

    def unwrap_status_line(self, wrapped: re.Pattern[str]) -> None:
        """Take off what `wrap_status_line` put there, which is the pattern's two groups."""
        if found := wrapped.fullmatch(self.status_command or ""):
            self.text = json_text.trim(self.text, _STATUS_COMMAND, *found.groups())
            if json.loads(self.text)["statusLine"] == _EMPTY_STATUS_LINE:
                self.text = json_text.remove(self.text, ("statusLine",))

    @property
    def status_command(self) -> str | None:
        return as_text(as_record(json.loads(self.text).get("statusLine")).get("command"))

    def save(self) -> bool:
        """Write the file if it has changed, and say whether it had. A link stays a link."""
        if self.text == self._unchanged:
            return False
        if self._read() != self._original:
            raise Refusal(f"{self.path} changed just now; try again")
        target = os.path.realpath(self.path)
        make_private_folder(os.path.dirname(target))
        mark = codecs.BOM_UTF8 if self._original.startswith(codecs.BOM_UTF8) else b""
        by_hand = "which omcd would have to replace; edit it by hand, as --print shows"
        if os.path.exists(target) and os.stat(target).st_nlink > 1:
            raise Refusal(f"{self.path} is a hard link, {by_hand}")
        try:
            write_atomically(target, mark + self.text.encode())
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            raise Refusal(f"{self.path} is a mounted file, {by_hand}") from None
        return True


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


def reads_quota(account: Account) -> bool:
    try:
        return bool(_WRAPPED.fullmatch(UserSettings(account).status_command or ""))
    except Refusal:
        return False


def is_hook_outdated(account: Account) -> bool:
    """Whether the hook is an earlier release's, which loses a session that restarts."""
    return any(".session" not in command for _, command in _commands(UserSettings(account)))


def hook_fault(account: Account, process: Process | None = None) -> Problem | None:
    """Why the brake would not hold an account's sessions, or one process, if it would not."""
    install = f"run {install_command(account)}"
    try:
        ours = _commands(UserSettings(account))
    except Refusal as refusal:
        return Problem(str(refusal), f"fix that file, then {install}")
    if not ours:
        return Problem("the brake's hook is not installed", install)
    spellings = (f"d={_folder_word()};", shlex.quote(f"{brake_folder()}/brake.sh"))
    if {event for event, text in ours if any(each in text for each in spellings)} != set(_EVENTS):
        return Problem("the brake's hook is incomplete, or looks in another folder", install)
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
