"""What the user's Claude Code settings allow: hooks, and lines from outside a session."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from omcd.claude.bad_values import CHECKED_VERSION, first_bad_key
from omcd.host.git import find_checkout
from omcd.host.mounts import silent_mount
from omcd.host.reading import FileCache, Unreadable, list_names, read_object, status_of
from omcd.host.values import as_record
from omcd.model.facts import Account, Problem, Process

MAX_SETTINGS_BYTES = 8 << 20
# The first to give a hook the pid of its session.
OLDEST_FOR_HOOK = "2.1.214"
MANAGED_FOLDER = (
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)

_INBOUND = "crossSessionInbound"
_WATCHDOG = "CLAUDE_CODE_RETRY_WATCHDOG"
_MODES_WITHOUT_HOOKS = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")


class _File(NamedTuple):
    path: str
    values: dict[str, object]  # Only those that this module asks about, since others hold keys.
    bad_key: str | None


def _read(path: str, is_newer: bool) -> _File:
    settings = read_object(path, MAX_SETTINGS_BYTES, follow=True)
    variables = as_record(settings.get("env"))
    asked = ("disableAllHooks", "allowManagedHooksOnly", _INBOUND)
    values = {key: settings[key] for key in asked if key in settings}
    values |= {"statusLine": True} if "statusLine" in settings else {}
    values |= {name: variables.get(name) for name in (_WATCHDOG, *_MODES_WITHOUT_HOOKS)}
    return _File(path, values, first_bad_key(settings, is_newer=is_newer))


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
    """The settings files of an account, or of one process. Its command line is not known."""

    def __init__(self, cache: FileCache, account: Account, process: Process | None = None) -> None:
        self._cache = cache
        self._account = account
        folder, version = (process.cwd, process.version) if process else (None, None)
        self._is_newer = version_of(version or "") > version_of(CHECKED_VERSION)
        extra: list[str] = []
        with suppress(Unreadable):
            extra = [
                f"managed-settings.d/{name}"
                for name in list_names(f"{MANAGED_FOLDER}/managed-settings.d")
            ]
        managed = (
            f"{MANAGED_FOLDER}/{name}" for name in (*reversed(extra), "managed-settings.json")
        )
        local = _local_folders(folder) if folder else []
        # In each list, the first that has a value wins.
        self._managed = self._files(path for path in managed if path.endswith(".json"))
        self._local = self._files(f"{each}/.claude/settings.local.json" for each in local)
        self._project = self._files([f"{folder}/.claude/settings.json"] if folder else [])
        self._user = self._files([account.settings])

    def _files(self, paths: Iterable[str]) -> list[_File]:
        files = []
        for path in paths:
            with suppress(FileNotFoundError, Unreadable):  # Claude Code cannot read it either.
                if not silent_mount(path) and (status := status_of(path)):
                    files.append(self._cache.load(path, status, _read, self._is_newer))
        return files

    def against_hooks(self) -> Problem | None:
        for path, _, bad_key in self._user:
            if bad_key:
                cause = f"Claude Code ignores all of {path}, since `{bad_key}` has a bad value"
                return Problem(cause, "correct that value")
        for path, values, _ in self._managed:
            if values.get("allowManagedHooksOnly") is True:
                cause = f"allowManagedHooksOnly is set in {path}"
                return Problem(cause, "ask your administrator")
        # A project cannot set these variables.
        for path, values, _ in (*self._managed, *self._user):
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
        for path, values, bad_key in (*self._managed, *self._local, *project, *self._user):
            if "disableAllHooks" in values and not bad_key:
                return path if values["disableAllHooks"] else None
        return None

    @property
    def other_status_line(self) -> str | None:
        """The file whose status line takes the place of the user's, if one does."""
        files = (*self._managed, *self._local, *self._project)
        found = (f.path for f in files if "statusLine" in f.values and not f.bad_key)
        return next((path for path in found if path != self._account.settings), None)

    @property
    def has_retry_watchdog(self) -> bool:
        given = (file.values.get(_WATCHDOG) for file in (*self._managed, *self._user))
        return any(map(_is_on, (*given, os.environ.get(_WATCHDOG))))

    def against_lines(self, *, may_bypass: bool) -> Problem | None:
        """Why no line may be sent, if none may. A project can only tighten the setting."""
        given = [file for file in (*self._managed, *self._user) if _INBOUND in file.values][:1]
        for path, values, _ in (*given, *self._local, *self._project):
            if (value := values.get(_INBOUND, "accept")) != "accept":
                said = f'"{value}"' if value in ("hold", "refuse") else 'not "accept"'
                return Problem(f"{_INBOUND} is {said} in {path}", 'set it to "accept" there')
        if may_bypass and not (given and not given[0].bad_key):
            cause = f"it may be bypassing permissions, and {_INBOUND} is not set"
            return Problem(cause, f'set it to "accept" in {self._account.settings}')
        return None
