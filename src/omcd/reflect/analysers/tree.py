"""The checkout's files, and what a path from some session means in it."""

import math
import os
import re
from datetime import datetime
from functools import cache, cached_property
from itertools import takewhile

from omcd.base.paths import ancestors, is_within
from omcd.host.git import git_text
from omcd.host.mounts import silent_mount
from omcd.reflect.repository import Repository

_WORKTREE = re.compile(r"(?:\.\w+/)?\.?worktrees/[^/]+/")
_WINDOWS = re.compile(r"[A-Za-z]:[\\/]")


def _posix(path: str) -> str:
    return "/" + path.replace("\\", "/") if _WINDOWS.match(path) else path


class Tree:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.is_ignored = cache(self._is_ignored)
        self._gone_since = cache(self._find_removal)

    @cached_property
    def names_in(self) -> dict[str, set[str]]:
        """The files and subfolders in each folder."""
        names: dict[str, set[str]] = {"": set()}
        for file in self.repository.files:
            for folder, name in map(os.path.split, ancestors(file)):
                names.setdefault(folder, set()).add(name)
        return names

    def paths_named(self, name: str) -> list[str]:
        return [os.path.join(top, name) for top, names in self.names_in.items() if name in names]

    def exists(self, path: str) -> bool:
        place = os.path.join(self.repository.top, path)
        return not silent_mount(place) and os.path.lexists(place)

    def is_folder(self, path: str) -> bool:
        return path in self.names_in

    def _is_ignored(self, path: str) -> bool:
        if not self.repository.checkout or os.path.isabs(path) or path.startswith(".."):
            return False
        # Git matches a pattern such as `build/` to a missing path only if that ends in a slash.
        names = path, f"{path}/"
        return bool(git_text(self.repository.top, "check-ignore", "--no-index", "--", *names))

    def first_missing(self, path: str) -> str:
        """The topmost missing folder above a path, or else the path itself."""
        if os.path.isabs(path):
            return path
        missing = takewhile(lambda place: not self.exists(place), filter(None, ancestors(path)))
        return [path, *missing][-1]

    def fault_at(self, path: str, at: datetime) -> str:
        """As `first_missing`, but blame a folder only if it had been removed before `at`."""
        folder = self.first_missing(path)
        return folder if folder == path or self._gone_since(folder) < at.timestamp() else path

    def _find_removal(self, folder: str) -> float:
        """When git removed a folder: 0 if it never had it, and infinity if a branch has it."""
        top, name = self.repository.top, f":(literal){folder}"
        search = ("log", "--all", "--since=1.year", "--max-count=1", "--format=%ct %H", "--", name)
        if not (self.repository.checkout and (last := git_text(top, *search))):
            return 0
        seconds, commit = last.split()
        return math.inf if git_text(top, "ls-tree", commit, "--", name) else int(seconds)

    def path_in_repository(self, given: str, cwd: str) -> str:
        """A session's path from the top of its checkout, which may be gone; else absolute."""
        cwd = _posix(cwd)
        path = os.path.normpath(os.path.join(cwd, _posix(given)))
        inside = self.repository.relative(path)
        if os.path.isabs(inside) and os.path.isabs(cwd):
            # Guess the top: the session's folder, or one above from which that is a folder of ours.
            above = (top for top in ancestors(cwd) if self.is_folder(os.path.relpath(cwd, top)))
            tops = [cwd, *above] if cwd.strip("/") else []
            readings = [os.path.relpath(path, top) for top in tops if is_within(path, top)]
            inside = max(readings, key=self._depth_known, default=path)
        inside = inside[worktree.end() :] if (worktree := _WORKTREE.match(inside)) else inside
        # A relative path whose first folder is not where the agent stood was meant from the top.
        meant = os.path.normpath(given)
        first, has_folder, rest = meant.partition("/")
        is_nested = has_folder and first not in ("", "..") and inside.endswith(f"/{meant}")
        is_astray = is_nested and not self.is_folder(inside.removesuffix(f"/{rest}"))
        return meant if is_astray else inside

    def _depth_known(self, path: str) -> int:
        return sum(map(self.is_folder, filter(None, ancestors(path))))
