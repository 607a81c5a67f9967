"""What the user's Claude Code settings allow: hooks, and lines from outside a session."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from omcd.host.caching import FileCache
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, list_names, read_object
from omcd.host.values import as_record
from omcd.model.facts import Account, Hindrance

MAX_SETTINGS_BYTES = 8 << 20
# The first to give a hook the pid of its session.
OLDEST_FOR_HOOK = "2.1.214"
MANAGED_FOLDER = (
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)

_INBOUND = "crossSessionInbound"


class _Permissions(Struct):
    allow: list[object] = []


class _Typed(Struct, rename="camel"):
    """Common settings. For a wrong type in any one, Claude Code drops the whole file."""

    always_thinking_enabled: bool = False
    api_key_helper: str = ""
    cleanup_period_days: float = 0
    disable_all_hooks: bool = False
    enable_all_project_mcp_servers: bool = False
    enabled_plugins: dict[str, object] = {}
    env: dict[str, object] = {}
    include_co_authored_by: bool = False
    language: str = ""
    model: str = ""
    output_style: str = ""
    permissions: _Permissions = field(default_factory=_Permissions)
    respect_gitignore: bool = False
    sandbox: dict[str, object] = {}
    spinner_tips_enabled: bool = False
    status_line: dict[str, object] = {}


_WATCHDOG = "CLAUDE_CODE_RETRY_WATCHDOG"


class _File(NamedTuple):
    path: str
    values: dict[str, object]  # Only those that this module asks about.
    wrong_key: str | None


def _read(path: str) -> _File:
    values, wrong_key = read_object(path, MAX_SETTINGS_BYTES, follow=True), None
    try:
        msgspec.convert(values, _Typed)
    except msgspec.ValidationError as error:
        wrong_key = str(error).rpartition("`$.")[2].rstrip("`")
    variables = as_record(values.get("env"))
    values |= {_WATCHDOG: variables[_WATCHDOG]} if _WATCHDOG in variables else {}
    asked = (_WATCHDOG, "disableAllHooks", "allowManagedHooksOnly", _INBOUND)
    return _File(path, {key: values[key] for key in asked if key in values}, wrong_key)


def version_of(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", text)[:3]))


def too_old(version: str | None) -> Hindrance | None:
    if version and () < version_of(version) < version_of(OLDEST_FOR_HOOK):
        cause = f"Claude Code {version} is too old for the brake, which needs {OLDEST_FOR_HOOK}"
        return Hindrance(cause, "update Claude Code, and start it once")
    return None


class Policy:
    """The settings files of a session that began in a folder. Its command line is not known."""

    def __init__(self, cache: FileCache, account: Account, folder: str | None = None) -> None:
        self._cache = cache
        self._account = account
        extra: list[str] = []
        with suppress(Unreadable):
            extra = [
                f"managed-settings.d/{name}"
                for name in list_names(f"{MANAGED_FOLDER}/managed-settings.d")
            ]
        managed = (
            f"{MANAGED_FOLDER}/{name}" for name in (*reversed(extra), "managed-settings.json")
        )
        names = ("settings.local.json", "settings.json") if folder else ()
        # In each list, the first that has a value wins.
        self._managed = list(self._files(*(path for path in managed if path.endswith(".json"))))
        self._project = list(self._files(*(f"{folder}/.claude/{name}" for name in names)))
        self._user = list(self._files(account.settings))

    def _files(self, *paths: str) -> Iterator[_File]:
        for path in paths:
            with suppress(FileNotFoundError, Unreadable):  # Claude Code cannot read it either.
                if not silent_mount(path) and (status := self._cache.status(path)):
                    yield self._cache.load(path, status, _read)

    def against_hooks(self) -> Hindrance | None:
        for path, _, wrong_key in self._user:
            if wrong_key:
                cause = f"Claude Code ignores all of {path}, since `{wrong_key}` has the wrong type"
                return Hindrance(cause, "correct that value")
        for path, values, _ in self._managed:
            if values.get("allowManagedHooksOnly") is True:
                return Hindrance(
                    f"allowManagedHooksOnly is set in {path}", "ask your administrator"
                )
        for path, values, wrong_key in (*self._managed, *self._project, *self._user):
            if "disableAllHooks" in values and not wrong_key:
                off = Hindrance(
                    "Claude Code's hooks are off", f"take disableAllHooks out of {path}"
                )
                return off if values["disableAllHooks"] else None
        return None

    @property
    def has_retry_watchdog(self) -> bool:
        given = (file.values.get(_WATCHDOG) for file in (*self._managed, *self._user))
        return any(
            str(each).lower() in ("1", "true") for each in (*given, os.environ.get(_WATCHDOG))
        )

    def against_lines(self, *, may_bypass: bool) -> Hindrance | None:
        """Why no line may be sent, if none may. A project can only tighten the setting."""
        given = [file for file in (*self._managed, *self._user) if _INBOUND in file.values][:1]
        for path, values, _ in (*given, *self._project):
            if (value := values.get(_INBOUND, "accept")) != "accept":
                said = f'"{value}"' if value in ("hold", "refuse") else 'not "accept"'
                return Hindrance(f"{_INBOUND} is {said} in {path}", 'set it to "accept" there')
        if may_bypass and not (given and not given[0].wrong_key):
            cause = f"it may be bypassing permissions, and {_INBOUND} is not set"
            return Hindrance(cause, f'set it to "accept" in {self._account.settings}')
        return None
