"""Edits the JSON file in which a program keeps its user's hooks, and leaves the rest as it is."""

import codecs
import errno
import json
import os
import re
from collections import Counter
from collections.abc import Mapping

from omcd.base.errors import Refusal
from omcd.host import json_text
from omcd.host.reading import Unreadable, decode, parse_object, read_bytes
from omcd.host.values import as_list, as_record, as_text
from omcd.host.writing import make_private_folder, write_atomically
from omcd.model.facts import Account, Record

MAX_SETTINGS_BYTES = 8 << 20
_SIGNATURE = "# omcd's brake"  # Ends the command of each hook that omcd has added.
_STATUS_MESSAGE = "omcd's brake; if this stays, see omcd status"
_STATUS_COMMAND = ("statusLine", "command")
_EMPTY_STATUS_LINE = {"type": "command", "command": "cat >/dev/null # Added by omcd."}


def own_hook(command: str, seconds_held: int | None = None) -> Record:
    """A hook with omcd's signature. One that may hold a session says so, and has a time limit."""
    hook = {"type": "command", "command": f"{command} {_SIGNATURE}"}
    while_held = {"timeout": seconds_held, "statusMessage": _STATUS_MESSAGE}
    return hook if seconds_held is None else hook | while_held


def _is_ours(hook: Record) -> bool:
    return str(hook.get("command")).endswith(_SIGNATURE)


def may_have_hook(account: Account) -> bool:
    """Whether an account has the brake's hook, or a file of hooks that cannot be understood."""
    try:
        return bool(HookFile(account).own_commands())
    except Refusal:
        return True


class HookFile:
    """An account's file of hooks. Raises Refusal if the file cannot be understood."""

    def __init__(self, account: Account) -> None:
        self.path = account.settings
        try:
            self._original = self._read()
            text = decode(self.path, self._original)
            self.text = self._unchanged = text if text.strip() else "{}\n"
            hooks = parse_object(self.path, self.text).get("hooks", {})
        except Unreadable as problem:
            raise Refusal(f"{problem}; it is left as it is") from None
        if not isinstance(hooks, dict):
            raise Refusal(f"{self.path}: `hooks` is not an object; it is left as it is")

    def _read(self) -> bytes:
        try:
            return read_bytes(self.path, MAX_SETTINGS_BYTES, follow=True)
        except FileNotFoundError:
            return b""

    def _hooks(self) -> list[tuple[tuple[str, str, int, str, int], Record]]:
        """Each hook, with the route to it."""
        return [
            (("hooks", event, group_number, "hooks", number), as_record(hook))
            for event, groups in json.loads(self.text).get("hooks", {}).items()
            for group_number, group in enumerate(as_list(groups))
            for number, hook in enumerate(as_list(as_record(group).get("hooks")))
        ]

    def own_commands(self) -> list[tuple[str, str]]:
        """The event and the command of each of omcd's hooks."""
        return [(route[1], str(hook["command"])) for route, hook in self._hooks() if _is_ours(hook)]

    def set_own_hooks(self, wanted: Mapping[str, Record]) -> None:
        """Make omcd's hooks exactly these, one for each event."""
        ours = [(route[1], hook) for route, hook in self._hooks() if _is_ours(hook)]
        if dict(ours) != wanted or len(ours) != len(wanted):
            self._remove_own_hooks()
            for event, hook in wanted.items():
                self._add_hook(event, hook)

    def _add_hook(self, event: str, hook: Record) -> None:
        hooks, group = json.loads(self.text).get("hooks"), {"hooks": [hook]}
        if hooks is None:
            self.text = json_text.append(self.text, (), "hooks", {event: [group]})
        elif event not in hooks:
            self.text = json_text.append(self.text, ("hooks",), event, [group])
        elif isinstance(hooks[event], list):
            self.text = json_text.append(self.text, ("hooks", event), None, group)
        else:
            raise Refusal(f"{self.path}: `hooks.{event}` is not a list; it is left as it is")

    def _remove_own_hooks(self) -> None:
        hooks = self._hooks()
        group_sizes = Counter(route[:3] for route, _ in hooks)
        for route in reversed([route for route, hook in hooks if _is_ours(hook)]):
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
