"""Finding Claude Code's config folders. People keep one for each account."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from omcd.host.mounts import distinct, same_folder, silent_mount
from omcd.host.reading import Unreadable, list_names
from omcd.model.facts import Account

FOLDER_VARIABLE = "CLAUDE_CONFIG_DIR"


def _default_folder() -> str:
    return os.path.abspath(os.path.expanduser("~/.claude"))


def current_folder() -> str:
    """The folder that `claude` would use if it were started here."""
    given = os.environ.get(FOLDER_VARIABLE)
    return os.path.abspath(os.path.expanduser(given)) if given else _default_folder()


def skill_path(name: str) -> str:
    return f"{current_folder()}/skills/{name}/SKILL.md"


def own_instructions_path() -> str:
    return f"{current_folder()}/CLAUDE.md"


def account_in(folder: str, selector: tuple[str, ...] = ()) -> Account:
    return Account(
        folder,
        registry=f"{folder}/sessions",
        transcripts=f"{folder}/projects",
        settings=f"{folder}/settings.json",
        tasks=f"{folder}/tasks",
        selector=selector,
        resume=(*selector, "claude", "--resume"),
        attach=(*selector, "claude", "attach"),
    )


def _usual_folders() -> Iterator[str]:
    home, names = os.path.dirname(_default_folder()), []
    with suppress(Unreadable):
        names = [name for name in list_names(home) if name.startswith((".claude-", ".claude_"))]
    for folder in (f"{home}/{name}" for name in (".claude", *names, ".config/claude")):
        parts = (account_in(folder).registry, account_in(folder).transcripts)
        if any(silent_mount(part) or os.path.isdir(part) for part in parts):
            yield folder


def find_accounts(known: Iterable[str]) -> tuple[Account, ...]:
    """The accounts in the usual, `known` and current folders. Two paths to one folder are one."""
    folders = distinct((*_usual_folders(), *known, current_folder()))
    return tuple(account_in(each, _selector(each, len(folders) > 1)) for each in folders)


def _selector(folder: str, has_others: bool) -> tuple[str, ...]:
    """What to put before a `claude` command so that it uses this account."""
    # With CLAUDE_CONFIG_DIR set, Claude Code reads .claude.json from inside the folder, not from
    # the home folder. So ~/.claude needs the variable only if the file is inside it.
    if folder != _default_folder() or (has_others and os.path.exists(f"{folder}/.claude.json")):
        return "env", f"{FOLDER_VARIABLE}={folder}"
    return ("env", "-u", FOLDER_VARIABLE) if has_others else ()


def current_account(accounts: Iterable[Account]) -> Account:
    return account_at(current_folder(), accounts) or account_in(current_folder())


def account_at(folder: str, accounts: Iterable[Account]) -> Account | None:
    return next((a for a in accounts if same_folder(a.folder) == same_folder(folder)), None)
