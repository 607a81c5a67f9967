"""Finding Claude Code's config folders. People keep one for each account."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, folder_key, list_names
from omcd.model.facts import Account

_VARIABLE = "CLAUDE_CONFIG_DIR"


def _default_folder() -> str:
    return os.path.abspath(os.path.expanduser("~/.claude"))


def chosen_folder() -> str | None:
    """The folder that this shell names, if it names one."""
    given = os.environ.get(_VARIABLE)
    return os.path.abspath(os.path.expanduser(given)) if given else None


def current_folder() -> str:
    """The folder that `claude` would use if it were started here."""
    return chosen_folder() or _default_folder()


def same_folder(folder: str) -> object:
    """A key that two names of one folder share. A silent mount is not touched."""
    return folder if silent_mount(folder) else folder_key(folder)


def _usual_folders() -> Iterator[str]:
    home, names = os.path.dirname(_default_folder()), []
    with suppress(Unreadable):
        names = [name for name in list_names(home) if name.startswith((".claude-", ".claude_"))]
    for folder in (f"{home}/{name}" for name in (".claude", *names, ".config/claude")):
        parts = (Account(folder).registry, Account(folder).transcripts)
        if any(silent_mount(part) or os.path.isdir(part) for part in parts):
            yield folder


def find_accounts(known: Iterable[str]) -> tuple[Account, ...]:
    """The usual folders, the known ones and the current one, each under its first name."""
    folders = distinct((*_usual_folders(), *known, current_folder()))
    return tuple(Account(each, _selector(each, len(folders) > 1)) for each in folders)


def _selector(folder: str, has_others: bool) -> tuple[str, ...]:
    # With the variable set, Claude Code looks for .claude.json inside the folder, not beside it.
    if folder != _default_folder() or (has_others and os.path.exists(f"{folder}/.claude.json")):
        return "env", f"{_VARIABLE}={folder}"
    return ("env", "-u", _VARIABLE) if has_others else ()


def account_at(folder: str, accounts: Iterable[Account]) -> Account | None:
    return next((a for a in accounts if same_folder(a.folder) == same_folder(folder)), None)


def distinct(folders: Iterable[str]) -> list[str]:
    """One name for each folder. Accounts may also share a part, such as their transcripts."""
    found: dict[object, str] = {}
    for folder in folders:
        found.setdefault(same_folder(folder), folder)
    return list(found.values())
