"""What the user's Claude Code settings allow: hooks, and messages from outside a session."""

import os
import plistlib
import pwd
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from omcd.brake.hook_file import MAX_SETTINGS_BYTES
from omcd.claude.bad_values import CHECKED_VERSION, first_bad_key
from omcd.host.git import find_checkout
from omcd.host.mounts import silent_mount
from omcd.host.reading import FileCache, Unreadable, list_names, read_bytes, read_object, status_of
from omcd.host.values import as_record
from omcd.model.events import StateUnreadable
from omcd.model.facts import Account, Problem, Process

# The first version of Claude Code to give a hook the pid of its session.
OLDEST_FOR_HOOK = "2.1.214"
MANAGED_FOLDER = (
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)
# Where device management puts its profiles on macOS. No other system has this folder.
PREFERENCES_FOLDER = "/Library/Managed Preferences"

_PLIST = "com.anthropic.claudecode.plist"
_MERGE_SETTING = "managedSourcesBehavior"
_NON_POLICY_KEYS = frozenset({_MERGE_SETTING, "wslInheritsWindowsSettings", "$schema"})
_INBOUND = "crossSessionInbound"
_MODES_WITHOUT_HOOKS = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")


class _File(NamedTuple):
    path: str
    values: dict[str, object]  # Only the settings that omcd needs, since others may hold secrets.
    bad_key: str | None
    sets_policy: bool


def _read_settings(path: str) -> dict[str, Any]:
    if not path.endswith(".plist"):
        return read_object(path, MAX_SETTINGS_BYTES, follow=True)
    content = read_bytes(path, MAX_SETTINGS_BYTES, follow=True)
    try:
        return dict(plistlib.loads(content))
    except Exception:  # noqa: BLE001 - plistlib raises errors of many kinds for a damaged file.
        raise Unreadable(path, StateUnreadable.UNPARSABLE, "is not a property list") from None


def _read(path: str, is_newer: bool) -> _File:
    settings = _read_settings(path)
    variables = as_record(settings.get("env"))
    asked = ("disableAllHooks", "allowManagedHooksOnly", _INBOUND, _MERGE_SETTING)
    values = {key: settings[key] for key in asked if key in settings}
    values |= {"statusLine": True} if "statusLine" in settings else {}
    values |= {name: variables.get(name) for name in _MODES_WITHOUT_HOOKS}
    bad_key = first_bad_key(settings, is_newer=is_newer)
    return _File(path, values, bad_key, sets_policy=not _NON_POLICY_KEYS.issuperset(settings))


def _managed_sources(account: Account) -> list[list[str]]:
    """The files of each source of managed settings: the server's, macOS's, and the local ones."""
    plists = [f"{PREFERENCES_FOLDER}/{_PLIST}"]
    with suppress(KeyError):  # In a container, the user may have no name.
        plists.insert(0, f"{PREFERENCES_FOLDER}/{pwd.getpwuid(os.getuid()).pw_name}/{_PLIST}")
    drop_ins, names = f"{MANAGED_FOLDER}/managed-settings.d", []
    with suppress(Unreadable):
        names = [name for name in reversed(list_names(drop_ins)) if name.endswith(".json")]
    local = [*(f"{drop_ins}/{name}" for name in names), f"{MANAGED_FOLDER}/managed-settings.json"]
    return [[f"{account.folder}/remote-settings.json"], *([plist] for plist in plists), local]


def _in_force(sources: Sequence[list[_File]]) -> list[_File]:
    """The managed files that Claude Code obeys.

    The first source that sets any policy applies alone, unless the sources are to be merged.
    """
    files = [file for source in sources for file in source]
    for source in sources:
        if any(file.values.get(_MERGE_SETTING) == "merge" for file in source):
            return files
        if any(file.sets_policy for file in source):
            return source
    return []


def _is_on(variable: object) -> bool:
    return str(variable).strip().lower() in ("1", "true", "yes", "on")


def _local_folders(folder: str) -> list[str]:
    """Where a session's settings.local.json may lie. The main checkout's comes first."""
    checkout = None if silent_mount(folder) else find_checkout(folder)
    is_shared = checkout and checkout.main_top != os.path.expanduser("~")
    return [checkout.main_top, folder] if checkout and is_shared else [folder]


def version_of(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", text)[:3]))


def too_old(version: str | None) -> Problem | None:
    if version and () < version_of(version) < version_of(OLDEST_FOR_HOOK):
        cause = f"Claude Code {version} is too old for the brake, which needs {OLDEST_FOR_HOOK}"
        return Problem(cause, "update Claude Code, and start it once")
    return None


class Policy:
    """What the settings files allow an account, or one process. Command-line flags are not seen."""

    def __init__(self, cache: FileCache, account: Account, process: Process | None = None) -> None:
        self._cache = cache
        self._account = account
        folder, version = (process.cwd, process.version) if process else (None, None)
        self._is_newer = version_of(version or "") > version_of(CHECKED_VERSION)
        local = _local_folders(folder) if folder else []
        # In each list, the first file that has a value wins.
        self._managed = _in_force([self._files(paths) for paths in _managed_sources(account)])
        self._local = self._files(f"{each}/.claude/settings.local.json" for each in local)
        self._project = self._files([f"{folder}/.claude/settings.json"] if folder else [])
        self._user = self._files([account.settings])

    def _files(self, paths: Iterable[str]) -> list[_File]:
        files = []
        for path in paths:
            with suppress(FileNotFoundError, Unreadable):  # Claude Code skips such a file too.
                if not silent_mount(path) and (status := status_of(path)):
                    files.append(self._cache.load(path, status, _read, self._is_newer))
        return files

    def why_no_hooks(self) -> Problem | None:
        for path, _, bad_key, _ in self._user:
            if bad_key:
                cause = f"Claude Code ignores all of {path}, since `{bad_key}` has a bad value"
                return Problem(cause, "correct that value")
        for path, values, *_ in self._managed:
            if values.get("allowManagedHooksOnly") is True:
                cause = f"allowManagedHooksOnly is set in {path}"
                return Problem(cause, "ask your administrator")
        # Claude Code ignores these variables in a project's settings, so those are not searched.
        for path, values, *_ in (*self._managed, *self._user):
            for name in _MODES_WITHOUT_HOOKS:
                if _is_on(values[name]):
                    cause = f"{name} turns Claude Code's hooks off"
                    return Problem(cause, f"take it out of `env` in {path}")
        if file := self._file_that_disables_hooks():
            return Problem("Claude Code's hooks are off", f"take disableAllHooks out of {file}")
        return None

    def _file_that_disables_hooks(self) -> str | None:
        # A project's shared file can turn hooks off, but not back on.
        project = [file for file in self._project if file.values.get("disableAllHooks")]
        for path, values, bad_key, _ in (*self._managed, *self._local, *project, *self._user):
            if "disableAllHooks" in values and not bad_key:
                return path if values["disableAllHooks"] else None
        return None

    @property
    def other_status_line(self) -> str | None:
        """The file whose status line takes the place of the user's, if one does."""
        files = (*self._managed, *self._local, *self._project)
        found = (f.path for f in files if "statusLine" in f.values and not f.bad_key)
        return next((path for path in found if path != self._account.settings), None)

    def why_no_messages(self, *, may_bypass: bool) -> Problem | None:
        """Why omcd may not message a session, or None. Project settings can forbid, never allow."""
        given = [file for file in (*self._managed, *self._user) if _INBOUND in file.values][:1]
        for path, values, *_ in (*given, *self._local, *self._project):
            if (value := values.get(_INBOUND, "accept")) != "accept":
                said = f'"{value}"' if value in ("hold", "refuse") else 'not "accept"'
                return Problem(f"{_INBOUND} is {said} in {path}", 'set it to "accept" there')
        if may_bypass and not (given and not given[0].bad_key):
            cause = f"it may be bypassing permissions, and {_INBOUND} is not set"
            return Problem(cause, f'set it to "accept" in {self._account.settings}')
        return None
