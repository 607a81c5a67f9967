"""The repository that reflect works for: its checkouts, its store and its files."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

from omcd.base.paths import is_within
from omcd.host.git import Checkout, GitFailure, find_checkout, git, git_text, worktrees
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, decode, read_bytes
from omcd.omc.roots import ROOT_NAME

MAX_INSTRUCTION_BYTES = 1 << 20
LOCAL_FILE = "CLAUDE.local.md"
_STORE_IN_GIT = "omcd/reflect"
_MAX_FILES_OUTSIDE_GIT = 50_000
_NEVER_WALKED = {".git", ".venv", "node_modules", "__pycache__"}

FindCheckout = Callable[[str], Checkout | None]


@dataclass(frozen=True)
class Repository:
    top: str
    checkout: Checkout | None

    @classmethod
    def at(cls, folder: str, checkout_of: FindCheckout = find_checkout) -> Self:
        checkout = checkout_of(folder)
        return cls(checkout.top if checkout else folder, checkout)

    @property
    def main_top(self) -> str:
        return self.checkout.main_top if self.checkout else self.top

    @property
    def store_folder(self) -> Path:
        """Where the store is now. After `git init` it stays put until the next run moves it."""
        proper = self.proper_store
        return proper if proper.exists() else self.misplaced_store() or proper

    @property
    def proper_store(self) -> Path:
        """Where the store belongs. In `.git`, worktrees share it and `git clean` spares it."""
        if self.checkout:
            return Path(self.checkout.common_dir, _STORE_IN_GIT)
        return self.store_outside_git

    @property
    def store_outside_git(self) -> Path:
        return Path(self.main_top, ROOT_NAME, "reflect")

    def misplaced_store(self) -> Path | None:
        """A store from before `git init`, or that an earlier release put in an empty `.git`."""
        folder = self.store_outside_git if self.checkout else Path(self.top, ".git", _STORE_IN_GIT)
        return folder if os.path.isdir(folder) and not self.has_tracked_store() else None

    def has_tracked_store(self) -> bool:
        """Whether git tracks `.omc/reflect`, which may then be someone else's, from a clone."""
        folder = str(self.store_outside_git)
        is_in_checkout = self.checkout and os.path.isdir(folder)
        return bool(is_in_checkout and git_text(folder, "-c", "core.fsmonitor=false", "ls-files"))

    @cached_property
    def checkouts(self) -> list[str]:
        return worktrees(self.checkout) if self.checkout else [self.top]

    def owns(self, folder: str) -> bool:
        """Whether a session in this folder belongs to this repository. The folder may be gone."""
        if silent_mount(folder):
            return False
        folder = os.path.realpath(folder)
        theirs = find_checkout(folder)
        if theirs and self.checkout and theirs.common_dir == self.checkout.common_dir:
            return True
        # A repository that is nested in one of our checkouts keeps its own sessions.
        return any(
            is_within(folder, top) and not (theirs and is_within(theirs.top, top))
            for top in self.checkouts
        )

    def relative(self, path: str) -> str:
        """The path from the top of the checkout that holds it, or unchanged if none does."""
        tops = [top for top in self.checkouts if is_within(path, top)]
        return os.path.relpath(path, max(tops, key=len)) if tops else path

    @cached_property
    def files(self) -> list[str]:
        if self.checkout:
            with suppress(GitFailure):
                which = ("--cached", "--others", "--exclude-standard")
                listed = git(self.top, "ls-files", "-z", *which)
                return sorted({os.fsdecode(name) for name in listed.split(b"\0") if name})
        return self.walk()

    def walk(self) -> list[str]:
        def each_file() -> Iterator[str]:
            for folder, subfolders, names in os.walk(self.top):
                subfolders[:] = sorted(set(subfolders) - _NEVER_WALKED)
                yield from (os.path.relpath(f"{folder}/{name}", self.top) for name in sorted(names))

        return list(islice(each_file(), _MAX_FILES_OUTSIDE_GIT))


def read_text(path: str, *, follow: bool = False) -> str | None:
    with suppress(FileNotFoundError, Unreadable):
        text = decode(path, read_bytes(path, MAX_INSTRUCTION_BYTES, follow=follow))
        return text.replace("\r\n", "\n")
    return None


def with_stores(folders: Iterable[str], checkout_of: FindCheckout) -> list[Repository]:
    """The repositories of these folders in which reflect has run, each by its main checkout."""
    repositories = (Repository.at(folder, checkout_of) for folder in folders)
    found = {repository.store_folder: repository for repository in repositories}
    present = [found[store] for store in sorted(found) if os.path.exists(store)]
    return [Repository.at(each.main_top) if each.checkout else each for each in present]
