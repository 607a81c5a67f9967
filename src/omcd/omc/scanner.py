"""Walks a state folder without following links, and notes what it cannot read."""

import os
import stat
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from omcd.host.reading import IS_LINK, FileCache, Unreadable, list_names, modified_at, status_of
from omcd.model.events import Reason, StateUnreadable
from omcd.model.facts import ReadError, Secret, StateFile
from omcd.omc.records import ReadFile, as_nothing, read_state_file

T = TypeVar("T")
Child = tuple[str, str, os.stat_result]  # The name, path and status of something in a folder.


class Scanner:
    def __init__(self, cache: FileCache, size_limit: int) -> None:
        self._cache = cache
        self._size_limit = size_limit
        self.read_errors: list[ReadError] = []
        self.secrets: list[Secret] = []

    def note(self, path: str, reason: Reason, detail: str, status: os.stat_result | None) -> None:
        self.read_errors.append(Unreadable(path, reason, detail).read_error(status))

    def status(self, path: str) -> os.stat_result | None:
        try:
            return status_of(path, follow=False)
        except Unreadable as problem:
            self.read_errors.append(problem.read_error())
            return None

    def is_regular(self, path: str, status: os.stat_result) -> bool:
        if not stat.S_ISREG(status.st_mode):
            detail = IS_LINK if stat.S_ISLNK(status.st_mode) else "is not a regular file"
            self.note(path, StateUnreadable.NOT_REGULAR, detail, status)
        return stat.S_ISREG(status.st_mode)

    def names(self, folder: str) -> list[str]:
        try:
            status = status_of(folder)
            return self._cache.load(folder, status, list_names) if status else []
        except Unreadable as problem:
            self.read_errors.append(problem.read_error())
            return []

    def children(
        self,
        folder: str,
        status: os.stat_result | None,
        is_wanted: Callable[[str], bool] | None = None,
    ) -> list[Child]:
        """Everything in a folder that is not hidden."""
        if status is None:
            return []
        if stat.S_ISLNK(status.st_mode):
            self.is_regular(folder, status)
            return []
        found = []
        try:
            for name in filter(is_wanted, self._cache.load(folder, status, list_names)):
                path = f"{folder}/{name}"
                if name[0] != "." and (child := status_of(path, follow=False)):
                    found.append((name, path, child))
        except Unreadable as problem:
            self.note(folder, problem.reason, problem.detail, status)
        return found

    def walk(
        self, folder: str, status: os.stat_result | None, depth: int
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Every file in a folder, and in its subfolders down to `depth`."""
        for _, path, child in self.children(folder, status):
            if not stat.S_ISDIR(child.st_mode):
                yield path, child
            elif depth:
                yield from self.walk(path, child, depth - 1)

    def load(
        self,
        path: str,
        status: os.stat_result,
        interpret: Callable[[Any], T],
        *,
        needed: bool = True,
    ) -> T | None:
        """Read a JSON file through `interpret`. A failure is noted only if it is `needed`."""
        if not stat.S_ISREG(status.st_mode):
            if needed:
                self.is_regular(path, status)
            return None
        try:
            document = self._cache.load(path, status, read_state_file, self._size_limit, interpret)
        except FileNotFoundError:
            return None
        except Unreadable as problem:
            document = ReadFile(problem=(problem.reason, problem.detail))
        for key, kind in document.secrets:
            self.secrets.append(Secret(StateFile(path, modified_at(status)), key, kind))
        if document.problem and needed:
            self.note(path, *document.problem, status)
        value: T | None = document.value
        return value

    def check_for_secrets(self, path: str, status: os.stat_result) -> None:
        if path.endswith(".json"):
            self.load(path, status, as_nothing, needed=False)
